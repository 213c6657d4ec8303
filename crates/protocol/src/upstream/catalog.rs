//! The tools of all upstreams, under the names that agents use.

use std::collections::BTreeMap;
use std::sync::Arc;

use custody_evidence::{Digest, Json, Object};
use custody_settings::Upstream;
use http::Method;
use smol_str::SmolStr;
use tokio::time::timeout;

use super::backend::{Backend, Listing};
use super::portable::PortableNames;
use super::rest::Api;
use super::rest::route::Route;
use super::{ArgumentError, CallError, Kind, Lookalikes, Offered, Request};
use crate::wire::a2a;
use crate::{Features, Mirrors, Ownership, Profile};

/// A tool that can be called.
pub struct Tool {
    /// The name that agents, grants and the policy use.
    pub name: SmolStr,
    /// Its MCP definition, under that name and with every other field as the upstream gave it.
    pub definition: Json,
    /// The digest of [`definition`](Self::definition).
    pub digest: Digest,
    /// The name of its upstream.
    pub upstream: SmolStr,
    /// Whether it is a REST tool with the method GET.
    pub is_rest_get: bool,
    /// The arguments that travel in headers too.
    pub mirrors: Mirrors,
    /// The name that its upstream gave it.
    pub own_name: SmolStr,
    /// Whether it is a real tool, or stands for something else that its upstream offers.
    pub kind: Kind,
    /// Whether only some kinds of client are offered it in this form.
    pub is_variant: bool,
    /// Whether its upstream runs it only as a legacy task.
    pub(super) needs_task: bool,
    pub(super) backend: Arc<Backend>,
    /// A call is checked and sent with the same route, even if a document is loaded in between.
    pub(super) route: Option<Arc<Route>>,
}

impl Tool {
    /// Exposes a definition that `backend` listed. One without a name is no tool.
    pub(super) fn new(backend: &Arc<Backend>, listed: &Json) -> Option<Self> {
        let own_name = listed["name"].as_str()?;
        let name = backend.exposed_name(own_name);
        let mut definition = listed.as_object()?.clone().with("name", &name);
        // Clients reject the whole list, every upstream's tools, over one schema that lacks this.
        definition.child("inputSchema").insert("type", "object");
        let definition = Json::from(definition);
        Some(Self::with_definition(backend, Kind::Tool, own_name, definition))
    }

    pub(super) fn with_definition(
        backend: &Arc<Backend>,
        kind: Kind,
        own_name: &str,
        definition: Json,
    ) -> Self {
        let route = backend.api().and_then(|api| api.route(own_name)).cloned();
        Self {
            name: definition["name"].to_plain_text().into(),
            kind,
            is_variant: false,
            needs_task: definition["execution"]["taskSupport"] == "required",
            digest: definition.digest(),
            upstream: backend.settings.name.as_str().into(),
            is_rest_get: route.as_ref().is_some_and(|route| route.method == Method::GET),
            mirrors: Mirrors::of(&definition),
            definition,
            own_name: own_name.into(),
            backend: backend.clone(),
            route,
        }
    }

    /// What the upstream of a built-in tool calls the URI or the prompt that agents know as `key`.
    /// `None` if the prompt cannot be one of its own.
    pub fn own_key<'a>(&self, key: &'a str) -> Option<&'a str> {
        match (self.kind, &self.backend.settings.prefix) {
            (Kind::Prompts, Some(prefix)) => key.strip_prefix(prefix.as_str()),
            _ => Some(key),
        }
    }

    /// What the arguments and the result must pass through, if it is the `<prefix>.send` of an A2A
    /// agent. `hash` is the caller's [`owner_hash`](crate::AgentServer::owner_hash).
    pub fn ownership<'a>(
        &self,
        hash: impl Fn(&str) -> Digest + Send + Sync + 'a,
    ) -> Option<Ownership<'a>> {
        let delegates = self.backend.agent().is_some() && !self.own_name.ends_with(".card");
        delegates.then(|| Ownership::new(&self.backend.settings, hash))
    }

    /// Gives arguments that are listed under another name the names that the API and the rules use.
    pub fn restore_argument_names(&self, arguments: &mut Object) {
        self.route.iter().for_each(|route| route.names.restore(arguments));
    }

    /// Whether the gateway sets some of its arguments.
    pub fn has_fixed_arguments(&self) -> bool {
        self.route.as_ref().is_some_and(|route| !route.fixed.0.is_empty())
    }

    /// Adds the arguments that the gateway sets, with templates filled from `values`. After an error,
    /// the tool must not be called.
    pub fn add_fixed_arguments(
        &self,
        arguments: &mut Object,
        values: Object,
    ) -> Result<(), ArgumentError> {
        self.route.as_ref().map_or(Ok(()), |route| route.fixed.add_to(arguments, values))
    }

    /// The schema of the arguments as the rules see them.
    pub fn schema_for_rules(&self) -> &Json {
        self.route.as_ref().map_or(&self.definition["inputSchema"], |route| &route.schema)
    }

    /// The other values that a REST upstream may read in `arguments`, at each place that `matters`.
    /// A value there that is not of the type in the OpenAPI document is an error.
    pub fn lookalikes(
        &self,
        arguments: &Object,
        matters: &dyn Fn(&[SmolStr]) -> bool,
    ) -> Result<Lookalikes, ArgumentError> {
        let route = self.route.as_ref();
        route.map_or(Ok(Lookalikes::default()), |route| route.lookalikes(arguments, matters))
    }

    /// Whether `arguments` send an A2A agent data or files, which their `text` does not show.
    pub fn sends_parts_beside_text(&self, arguments: &Object) -> bool {
        self.backend.agent().is_some() && a2a::has_parts_beside_text(&arguments["message"])
    }

    /// Whether it has the name that `upstreams` give it. After an edit, it takes a moment until it has.
    pub fn is_named_as_in(&self, upstreams: &[Upstream]) -> bool {
        self.backend.settings.is_named_as_in(upstreams)
    }

    /// Whether its upstream is still starting, so that this is only how the tool was described before.
    pub fn is_provisional(&self) -> bool {
        !self.backend.first_listing_done.is_cancelled()
    }

    /// Waits until its upstream has started or has failed to, for no longer than a call may take.
    pub async fn wait_for_upstream(&self) {
        let listed = self.backend.first_listing_done.cancelled();
        timeout(self.backend.settings.call_timeout(), listed).await.ok();
    }

    /// Calls the tool, within its upstream's timeout. A call that may have run is never sent again.
    ///
    /// The result is the upstream's own, less what MCP adds to every result.
    pub async fn call(&self, request: Request<'_>) -> Result<Object, CallError> {
        self.backend.call(self, request).await
    }
}

/// How the upstreams are doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// Each upstream, in the order of the settings.
    pub upstreams: Vec<Health>,
    /// The names that are offered more than once.
    pub conflicts: Vec<Conflict>,
}

/// How one upstream is doing.
#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    /// Its name.
    pub name: String,
    /// Why it is not serving, if it is not.
    pub problem: Option<String>,
    /// How many tools it has listed last to this process.
    pub tools: usize,
    /// What it skips or cannot do although it is serving, each with the remedy.
    pub warnings: Vec<String>,
}

impl Health {
    /// Its warnings, each after its name.
    pub fn named_warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| format!("upstream {}: {warning}", self.name))
    }
}

/// Two tools under one name. The upstream that comes first in the settings keeps it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "upstreams {kept:?} and {hidden:?} both offer the tool {tool:?}; give {hidden:?} a prefix, or that tool an alias"
)]
pub struct Conflict {
    /// The name.
    pub tool: String,
    /// The upstream that serves it.
    pub kept: String,
    /// The upstream whose tool is left out.
    pub hidden: String,
}

#[derive(Default)]
pub struct Catalog {
    pub tools: BTreeMap<SmolStr, Arc<Tool>>,
    /// The tools that only some kinds of client get in this form, by name.
    variants: BTreeMap<SmolStr, Vec<(Profile, Arc<Tool>)>>,
    /// In the order of the settings.
    pub built_in: Vec<Arc<Tool>>,
    /// What each upstream offers beside tools, by its name.
    pub features: Vec<(SmolStr, Features)>,
    pub status: Status,
    pub portable_names: PortableNames,
    /// The names of tools that an upstream is known to offer and has not listed, each with that upstream.
    reserved: BTreeMap<SmolStr, String>,
}

impl Catalog {
    /// `known` has the names of the tools that each upstream has offered before. They are kept for it
    /// while it is down, or else its calls would go to a later upstream with a tool of the same name.
    pub fn merge<'a>(
        backends: impl Iterator<Item = &'a Arc<Backend>>,
        known: &[(String, String)],
    ) -> Self {
        let mut catalog = Self::default();
        let listings: Vec<_> = backends.map(|backend| (backend, backend.listing())).collect();
        for (backend, listing) in &listings {
            catalog.add_built_in(backend, &listing.offered);
        }
        for (backend, Listing { offered: Offered { tools, .. }, problem, is_remembered }) in
            &listings
        {
            for tool in tools.iter().filter_map(|listed| Tool::new(backend, listed)) {
                catalog.add(tool);
            }
            let name = backend.settings.name.clone();
            if problem.is_some() && tools.is_empty() {
                for (_, tool) in known.iter().filter(|(upstream, _)| *upstream == name) {
                    catalog.reserved.entry(backend.exposed_name(tool)).or_insert(name.clone());
                }
            }
            let warnings =
                backend.api().filter(|_| problem.is_none()).map(Api::warnings).unwrap_or_default();
            let (problem, tools) = (problem.clone(), if *is_remembered { 0 } else { tools.len() });
            catalog.status.upstreams.push(Health { name, problem, tools, warnings });
        }
        for (backend, listing) in &listings {
            catalog.add_variants(backend, &listing.offered);
        }
        let names = catalog.tools.keys().chain(catalog.variants.keys());
        catalog.portable_names = PortableNames::of(names.chain(catalog.reserved.keys()));
        catalog
    }

    /// The tool `name`, if `client` gets it in another form than a client without capabilities.
    pub fn variant(&self, name: &str, client: Profile) -> Option<&Arc<Tool>> {
        let fits = |(profile, tool): &&(Profile, Arc<Tool>)| {
            tool.backend.sessions().is_some_and(|sessions| sessions.terms(client) == *profile)
        };
        self.variants.get(name)?.iter().find(fits).map(|(_, tool)| tool)
    }

    pub fn variants(&self, client: Profile) -> impl Iterator<Item = &Arc<Tool>> {
        self.variants.keys().filter_map(move |name| self.variant(name, client))
    }

    /// One form of each tool that a client without capabilities is not offered at all.
    pub fn only_as_variants(&self) -> impl Iterator<Item = &Arc<Tool>> {
        let added = self.variants.iter().filter(|(name, _)| !self.tools.contains_key(*name));
        added.filter_map(|(_, forms)| forms.first()).map(|(_, tool)| tool)
    }

    /// No real tool can have the name of a built-in one, or a grant's scope would cover both.
    fn add_built_in(&mut self, backend: &Arc<Backend>, offered: &Offered) {
        let upstream = &backend.settings.name;
        self.reserved.extend(Kind::BUILT_IN.map(|kind| (kind.name_at(upstream), upstream.clone())));
        let tools = Kind::BUILT_IN.into_iter().filter_map(|kind| kind.tool(backend, offered));
        self.built_in.extend(tools.map(Arc::new));
        self.features.push((upstream.into(), offered.features));
    }

    /// A variant never takes a name from another upstream.
    fn add_variants(&mut self, backend: &Arc<Backend>, offered: &Offered) {
        for (profile, tools) in &offered.variants {
            for tool in tools.iter().filter_map(|listed| Tool::new(backend, listed)) {
                let variants = self.variants.entry(tool.name.clone()).or_default();
                let first = self.tools.get(&tool.name).or(variants.first().map(|(_, first)| first));
                if first.is_none_or(|first| first.upstream == tool.upstream)
                    && !self.reserved.contains_key(&tool.name)
                {
                    variants.push((*profile, Arc::new(Tool { is_variant: true, ..tool })));
                }
            }
        }
    }

    fn add(&mut self, tool: Tool) {
        let listed = self.tools.get(&tool.name).map(|first| first.upstream.to_string());
        match listed.or_else(|| self.reserved.get(&tool.name).cloned()) {
            Some(kept) => {
                let (tool, hidden) = (tool.name.into(), tool.upstream.into());
                self.status.conflicts.push(Conflict { tool, kept, hidden });
            }
            None => drop(self.tools.insert(tool.name.clone(), Arc::new(tool))),
        }
    }
}
