//! What one caller is offered: the tools, the features and the instructions that its grants cover.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use custody_evidence::{Json, Object, object};
use custody_policy::Query;
use custody_policy::circumstances::Hints;
use custody_protocol::upstream::{Kind, Tool};
use custody_protocol::{Description, Features, Profile};
use custody_settings::{Mode, Settings};
use smol_str::SmolStr;

use crate::active_config::ActiveConfig;
use crate::grants::VerifiedGrant;
use crate::{Caller, Gateway, pipeline};

impl Gateway {
    /// The definitions of the tools that `caller` may see through this kind of `client`.
    pub(crate) fn definitions(&self, caller: &Caller, client: Option<Profile>) -> Vec<Json> {
        let config = self.config();
        let variants = client.into_iter().flat_map(|client| self.upstreams.variants(client));
        let (tools, pins) =
            (self.upstreams.tools().into_iter().chain(variants), self.pins(&config));
        let visible = tools.filter(|tool| {
            caller.is_granted(&tool.name) && pins.accept(tool) && !is_hidden(tool, caller, &config)
        });
        // A variant comes later, so it takes the place of the plain tool.
        let by_name: BTreeMap<_, _> = visible.map(|tool| (tool.name.clone(), tool)).collect();
        let settings = config.settings();
        let list = |tool| with_task_support(self.listed_definition(tool, settings), tool, settings);
        by_name.values().map(Arc::as_ref).map(list).collect()
    }

    /// The tool that a call of `name` through this kind of `client` goes to.
    pub(crate) fn find_tool(
        &self,
        name: &str,
        client: Profile,
        config: &ActiveConfig,
    ) -> Option<Arc<Tool>> {
        match self.upstreams.variant(name, client) {
            Some(variant) if self.pins(config).accept(&variant) => Some(variant),
            variant => self.upstreams.tool(name).or(variant),
        }
    }

    /// Has the upstreams list what they offer this kind of `client`, if `caller` may be granted any of it.
    pub(crate) async fn list_variants(&self, caller: &Caller, client: Profile) {
        if client == Profile::default() {
            return;
        }
        let tools = self.upstreams.every_tool();
        let known: BTreeSet<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
        let mut scopes = caller.grants.iter().flat_map(|grant| &grant.claims().scopes);
        let has_unknown_scope = scopes.any(|scope| !known.contains(scope.as_str()));
        let used = upstreams_of(caller, &tools);
        self.upstreams.list_variants(client, |name| has_unknown_scope || used.contains(name)).await;
    }

    pub(crate) fn describe(&self, caller: &Caller) -> Description {
        let (config, tools) = (self.config(), self.upstreams.every_tool());
        let (used, pins) = (upstreams_of(caller, &tools), self.pins(&config));
        let built_in = tools.iter().filter(|tool| tool.kind != Kind::Tool && pins.accept(tool));
        let (instructions, sources): (Vec<_>, Vec<_>) = built_in
            .filter(|tool| used.contains(&tool.upstream))
            .partition(|tool| tool.kind == Kind::Instructions);
        let sources = sources.into_iter().map(|tool| tool.name.clone());
        Description {
            features: self.features(caller, config.settings(), &used),
            instructions: joined(&instructions),
            sources: sources.filter(|name| caller.is_granted(name)).collect(),
        }
    }

    /// A client reads these once, so resources and prompts follow from the grant alone: their
    /// upstream may just be starting.
    fn features(&self, caller: &Caller, settings: &Settings, used: &BTreeSet<SmolStr>) -> Features {
        let has = |kind: Kind, upstream: &str| caller.is_granted(&kind.name_at(upstream));
        let has_any = |kind| settings.upstreams.iter().any(|upstream| has(kind, &upstream.name));
        let of_resources = self.upstreams.features(|name| has(Kind::Resources, name));
        let of_prompts = self.upstreams.features(|name| has(Kind::Prompts, name));
        let of_used = self.upstreams.features(|name| used.contains(name));
        Features {
            resources: has_any(Kind::Resources),
            prompts: has_any(Kind::Prompts),
            completions: of_resources.completions || of_prompts.completions,
            logging: of_used.logging,
            tasks: of_used.tasks && !settings.strict,
            ..of_resources
        }
    }
}

/// What `tool` says of itself.
pub fn hints(tool: &Tool) -> Hints {
    Hints::of(&tool.definition["annotations"], tool.is_rest_get || tool.kind != Kind::Tool)
}

/// `context.tool`, also for a tool that no upstream offers.
pub(crate) fn tool_context(tool: Option<&Tool>) -> Object {
    tool.map_or_else(
        || Hints::of(&Json::Null, false).context(""),
        |it| hints(it).context(&it.upstream),
    )
}

/// Whether the settings leave `tool` out of the list, because no rule could let `caller` call it.
fn is_hidden(tool: &Tool, caller: &Caller, config: &ActiveConfig) -> bool {
    let may_call = |grant: &Arc<VerifiedGrant>| {
        config.snapshot.rules.enforced.may_allow(&Query {
            agent: &grant.claims().agent,
            tool: &tool.name,
            args: &Json::Null,
            facts: &Json::Null,
            grant: &grant.context,
            caller: &caller.context(),
            circumstances: &object! {"tool": tool_context(Some(tool))}.into(),
        })
    };
    let Settings { hide_denied_tools, mode, .. } = config.settings();
    *hide_denied_tools
        && *mode == Mode::Enforce
        && !caller.grants.iter().filter(|it| it.allows(&tool.name)).any(may_call)
}

/// The upstreams at which `caller` is granted any of `tools`.
fn upstreams_of(caller: &Caller, tools: &[Arc<Tool>]) -> BTreeSet<SmolStr> {
    let granted = tools.iter().filter(|tool| caller.is_granted(&tool.name));
    granted.map(|tool| tool.upstream.clone()).collect()
}

/// A tool that may not run as a task does not say that it can.
fn with_task_support(mut definition: Json, tool: &Tool, settings: &Settings) -> Json {
    if definition["execution"].get("taskSupport").is_some()
        && !pipeline::allows_task(settings, &tool.name)
    {
        definition
            .at_mut(["execution", "taskSupport"])
            .into_iter()
            .for_each(|it| *it = "forbidden".into());
    }
    definition
}

/// The instructions of one upstream as they are, or those of several under a heading each.
fn joined(instructions: &[&Arc<Tool>]) -> Option<String> {
    let text = |tool: &Tool| tool.definition["description"].to_plain_text();
    let section = |tool: &&Arc<Tool>| format!("# {}\n\n{}", tool.upstream, text(tool).trim_end());
    match instructions {
        [] => None,
        [only] => Some(text(only)),
        several => Some(several.iter().map(section).collect::<Vec<_>>().join("\n\n")),
    }
}
