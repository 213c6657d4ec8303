use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use custody_evidence::{Digest, Json};
use custody_policy::Rules;
use custody_policy::settings::Settings;
use custody_protocol::upstream::{Health, Tool, Upstreams};

/// How a gateway's settings and policy fit the tools that its upstreams really offer.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// The settings that the upstreams have been brought in line with.
    pub settings: Arc<Settings>,
    /// Each upstream, and what is wrong with it.
    pub upstreams: Vec<Health>,
    /// Tools that two upstreams offer, each with the remedy.
    pub conflicts: Vec<String>,
    /// Pinned tools that are withheld.
    pub changed_tools: Vec<ChangedTool>,
    /// Rules that can never match, and settings that name no tool on offer.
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
    /// Compares. `reviewed` holds the pinned definitions that are still known.
    pub(crate) fn survey(
        upstreams: &Upstreams,
        settings: &Arc<Settings>,
        rules: &Rules,
        reviewed: &HashMap<String, Json>,
    ) -> Self {
        let (health, tools) = (upstreams.status(), upstreams.tools());
        let change = |tool: &Arc<Tool>| {
            let pin = settings.pins.get(tool.name.as_str()).filter(|pin| **pin != tool.digest)?;
            Some(describe_change(tool, pin, reviewed.get(tool.name.as_str())))
        };
        // While an upstream is down, or after all were closed, nobody knows which tools exist.
        let up = health.upstreams.iter().filter(|upstream| upstream.problem.is_none());
        let knows_all_tools = up.count() == settings.upstreams.len();
        Self {
            settings: settings.clone(),
            conflicts: health.conflicts.iter().map(ToString::to_string).collect(),
            changed_tools: tools.iter().filter_map(change).collect(),
            warnings: warnings(settings, rules, knows_all_tools.then_some(&tools)),
            upstreams: health.upstreams,
            stuck_operations: Vec::new(),
        }
    }

    /// Everything that keeps a tool from being served, a sentence each.
    pub fn faults(&self) -> Vec<String> {
        let down = |upstream: &Health| {
            Some(format!("upstream {} is down: {}", upstream.name, upstream.problem.as_ref()?))
        };
        let others = self
            .conflicts
            .iter()
            .cloned()
            .chain(self.changed_tools.iter().map(ToString::to_string));
        self.upstreams.iter().filter_map(down).chain(others).collect()
    }
}

/// Connects to the upstreams of `settings` for as long as it takes to `look` at them.
pub async fn ask_upstreams<T>(settings: &Settings, look: impl FnOnce(&Upstreams) -> T) -> T {
    let upstreams = Upstreams::default();
    upstreams.configure(&settings.upstreams, settings.limits).await;
    let seen = look(&upstreams);
    upstreams.close().await;
    seen
}

fn warnings(settings: &Settings, rules: &Rules, tools: Option<&[Arc<Tool>]>) -> Vec<String> {
    let Some(tools) = tools else {
        return rules.enforced.warnings().iter().map(ToString::to_string).collect();
    };
    let schemas: Vec<_> =
        tools.iter().map(|tool| (tool.name.as_str(), &tool.definition["inputSchema"])).collect();
    let of_policy = rules
        .enforced
        .warnings_for(&schemas, &settings.facts)
        .into_iter()
        .map(|warning| warning.to_string());
    let of_candidate = rules
        .candidate
        .iter()
        .flat_map(|candidate| candidate.warnings_for(&schemas, &settings.facts));
    let unoffered =
        settings.named_tools().filter(|(_, name)| schemas.iter().all(|(tool, _)| tool != name));
    of_policy
        .chain(of_candidate.map(|warning| format!("candidate: {warning}")))
        .chain(unoffered.map(|(field, name)| {
            format!("{field} names the tool {name:?}, which no upstream offers")
        }))
        .collect()
}

fn describe_change(tool: &Tool, pin: &Digest, reviewed: Option<&Json>) -> ChangedTool {
    /// Enough to recognise a change by, in a condition's message.
    const SHOWN: usize = 200;
    let show = |value: &Json| value.to_compact().chars().take(SHOWN).collect::<String>();
    let now = &tool.definition;
    let difference = match reviewed.filter(|reviewed| reviewed.digest() == *pin) {
        Some(was) => {
            let fields: BTreeSet<_> =
                [was, now].into_iter().filter_map(Json::as_object).flat_map(|o| o.keys()).collect();
            let changed = fields.into_iter().filter(|field| was[*field] != now[*field]);
            changed
                .map(|field| {
                    format!("{field} was {} and is {}", show(&was[field]), show(&now[field]))
                })
                .collect::<Vec<_>>()
                .join("; ")
        }
        None => format!("it is now {}", show(now)),
    };
    ChangedTool { name: tool.name.to_string(), pinned: *pin, found: tool.digest, difference }
}
