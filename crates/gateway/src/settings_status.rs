//! Reports how a gateway's settings and policy fit the tools that its upstreams offer.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use custody_evidence::{Digest, Json};
use custody_policy::Rules;
use custody_protocol::Profile;
use custody_protocol::upstream::{Health, Tool, Upstreams};
use custody_settings::{Guard, Settings};

use crate::guards::{Pin, Pins};
use crate::{UnknownTools, tool_names_warning};

/// How a gateway's settings and policy fit the tools that its upstreams really offer.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// The settings that the upstreams have been brought in line with.
    pub settings: Arc<Settings>,
    /// The settings that the source had asked for. They are the same unless there is a `refusal`.
    pub requested: Arc<Settings>,
    /// Why those are not in force.
    pub refusal: Option<UnknownTools>,
    /// Each upstream, and what is wrong with it.
    pub upstreams: Vec<Health>,
    /// Tools that two upstreams offer, each with the remedy.
    pub conflicts: Vec<String>,
    /// Pinned tools that are withheld.
    pub changed_tools: Vec<ChangedTool>,
    /// Rules that can never match, settings that name no tool on offer, and names that hosts refuse.
    pub warnings: Vec<String>,
    /// The first receipts of the financial operations that have stayed open for too long.
    pub stuck_operations: Vec<uuid::Uuid>,
}

/// A pinned tool whose definition is no longer the reviewed one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name} is withheld: its definition is not the pinned {}: {difference}. To accept it, pin {found}", pinned.short())]
pub struct ChangedTool {
    /// The tool's name.
    pub name: String,
    /// The digest of the reviewed definition.
    pub pinned: Digest,
    /// The digest of the one on offer.
    pub found: Digest,
    /// What changed, as far as is known.
    pub difference: String,
}

impl Status {
    /// Compares the settings with the tools on offer. `reviewed` holds the pinned definitions that are still known.
    pub fn of(
        upstreams: &Upstreams,
        settings: &Arc<Settings>,
        rules: &Rules,
        reviewed: &HashMap<String, Json>,
    ) -> Self {
        let (health, tools) = (upstreams.status(), upstreams.every_tool());
        let pins = Pins::new(settings, upstreams);
        let change = |tool: &Arc<Tool>| {
            Some(describe_change(tool, pins.mismatch(tool)?, reviewed.get(tool.name.as_str())))
        };
        let unpinned = tools.iter().filter(|tool| pins.lacks_own_pin(tool)).map(|tool| {
            let (name, digest) = (&tool.name, tool.digest);
            format!("{name} is withheld, since a pattern's pin does not cover it. To accept it, pin {digest} under its own name")
        });
        // While an upstream is down, or after all were closed, nobody knows which tools exist.
        let up = health.upstreams.iter().filter(|upstream| upstream.problem.is_none());
        let knows_all_tools = up.count() == settings.upstreams.len();
        let mut warnings = warnings(settings, rules, knows_all_tools.then_some(&tools));
        warnings.extend(unpinned.chain(tool_names_warning(settings, &tools)));
        Self {
            settings: settings.clone(),
            requested: settings.clone(),
            refusal: None,
            conflicts: health.conflicts.iter().map(ToString::to_string).collect(),
            changed_tools: tools.iter().filter_map(change).collect(),
            warnings,
            upstreams: health.upstreams,
            stuck_operations: Vec::new(),
        }
    }

    /// What the upstreams that are serving skip or cannot do, a sentence each.
    pub fn upstream_warnings(&self) -> Vec<String> {
        self.upstreams.iter().flat_map(Health::named_warnings).collect()
    }

    /// Everything that keeps a tool from being served, a sentence each.
    pub fn faults(&self) -> Vec<String> {
        let down = |upstream: &Health| {
            Some(format!("upstream {} is down: {}", upstream.name, upstream.problem.as_ref()?))
        };
        let changed = self.changed_tools.iter().map(ToString::to_string);
        self.upstreams
            .iter()
            .filter_map(down)
            .chain(self.conflicts.clone())
            .chain(changed)
            .collect()
    }
}

/// Connects to the upstreams of `settings` for as long as it takes to `look` at them.
pub async fn ask_upstreams<T>(settings: &Settings, look: impl FnOnce(&Upstreams) -> T) -> T {
    let upstreams = Upstreams::default();
    upstreams.configure(&settings.upstreams, settings.limits).await;
    upstreams.list_variants(Profile::MOST_CAPABLE, |_| true).await;
    let seen = look(&upstreams);
    upstreams.close().await;
    seen
}

fn warnings(settings: &Settings, rules: &Rules, tools: Option<&[Arc<Tool>]>) -> Vec<String> {
    let Some(tools) = tools else {
        return rules.enforced.warnings(settings).iter().map(ToString::to_string).collect();
    };
    let schemas: Vec<_> =
        tools.iter().map(|tool| (tool.name.as_str(), tool.schema_for_rules())).collect();
    let of_policy = rules.enforced.warnings_for(&schemas, settings);
    let of_candidate = rules.candidate.iter().flat_map(|it| it.warnings_for(&schemas, settings));
    let names: Vec<_> = schemas.iter().map(|(name, _)| name).collect();
    // A lookup that cannot be made denies the call, so it need not be refused as a guard is.
    let lookups = settings.facts.iter().map(|it| Guard { field: "facts", tool: it.tool.clone() });
    let named = settings.guards().into_iter().chain(lookups);
    of_policy
        .iter()
        .map(ToString::to_string)
        .chain(of_candidate.map(|warning| format!("candidate: {warning}")))
        .chain(custody_policy::settings_warnings(&schemas, settings))
        .chain(named.filter_map(|guard| Some(guard.missing_from(&names)?.to_string())))
        .collect()
}

fn describe_change(tool: &Tool, pin: Pin<'_>, reviewed: Option<&Json>) -> ChangedTool {
    /// Enough to recognise a change by, in a condition's message.
    const SHOWN: usize = 200;
    let show = |value: &Json| value.to_compact().chars().take(SHOWN).collect::<String>();
    let (now, Pin { key, pinned, found }) = (&tool.definition, pin);
    let difference = match reviewed.filter(|reviewed| reviewed.digest() == pinned) {
        _ if key != tool.name => {
            format!("one of the tools that match {key:?} was changed, added or removed")
        }
        Some(was) => {
            let fields: BTreeSet<_> =
                [was, now].into_iter().filter_map(Json::as_object).flat_map(|o| o.keys()).collect();
            let changed = fields.into_iter().filter(|field| was[*field] != now[*field]);
            let describe =
                |field| format!("{field} was {} and is {}", show(&was[field]), show(&now[field]));
            changed.map(describe).collect::<Vec<_>>().join("; ")
        }
        None => format!("it is now {}", show(now)),
    };
    ChangedTool { name: tool.name.to_string(), pinned, found, difference }
}
