//! The settings of history, which is what the rules remember of a caller's earlier calls.

use std::collections::BTreeMap;
use std::time::Duration;

use custody_evidence::pattern;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{FieldError, Interval};

/// How many labels, sets of values and counters there may be of each.
const MAX_ENTRIES: usize = 32;
const MAX_NAME_BYTES: usize = 64;
const LONGEST: Duration = Duration::from_hours(366 * 24);

/// What the gateway remembers of each caller's calls. Rules read it as `context.history`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct History {
    /// With `caller`, a history belongs to a grant and its caller. With `session`, each MCP session has
    /// its own labels and values, so an agent that can open a session can shed them. Counters always
    /// belong to the caller. Defaults to `caller`.
    #[serde(default)]
    #[schemars(with = "Option<HistoryScope>", !default)]
    pub scope: HistoryScope,
    /// The marks that calls leave, by name. Rules read them as `context.history.labels`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = MAX_ENTRIES))]
    pub labels: BTreeMap<String, Label>,
    /// The sets of values that are taken from results, by name. Rules read each as
    /// `context.history.values.<name>`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = MAX_ENTRIES))]
    pub values: BTreeMap<String, ValueSet>,
    /// The counts of recent calls, by name. Rules read each as `context.history.counters.<name>`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = MAX_ENTRIES))]
    pub counters: BTreeMap<String, Counter>,
}

/// Whose history a call belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HistoryScope {
    /// That of the grant and its caller.
    #[default]
    Caller,
    /// That of the caller's MCP session.
    Session,
}

/// A mark that the calls of some tools leave.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Label {
    /// The tools whose calls set the label, by name or by a pattern such as `mail_read*`.
    pub tools: Vec<String>,
    /// How long the label stays after the last such call. Defaults to `30d`.
    #[serde(rename = "for", default = "History::default_lifetime")]
    #[schemars(with = "Option<Interval>", !default)]
    pub lifetime: Duration,
}

/// Values that are remembered from the results of some tools.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct ValueSet {
    /// The tools whose results are trusted to give the values, by name or by a pattern.
    pub tools: Vec<String>,
    /// Where a result has the values, such as `contacts[].email`. `[]` stands for each item of a
    /// list, and `*` for each member of an object. An empty path is the whole result.
    pub path: String,
    /// How long a value stays after a result has last given it. Defaults to `30d`.
    #[serde(rename = "for", default = "History::default_lifetime")]
    #[schemars(with = "Option<Interval>", !default)]
    pub lifetime: Duration,
}

/// A count of the recent calls of some tools.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Counter {
    /// The tools whose calls count, by name or by a pattern such as `write_*`.
    pub tools: Vec<String>,
    /// The argument to add up, such as `amount` or `payment.amount`. The call that is being decided
    /// then counts too. Without this, the counter is the number of earlier calls.
    pub sum: Option<String>,
    /// How long a call counts.
    #[schemars(with = "Interval")]
    pub window: Duration,
}

/// One step of a [`ValueSet::path`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathStep<'a> {
    /// The member with this key.
    Member(&'a str),
    /// Each member of an object.
    EachMember,
    /// Each item of a list.
    EachItem,
}

/// Whether any of the `patterns` matches `tool`.
pub fn matches_any(patterns: &[String], tool: &str) -> bool {
    patterns.iter().any(|name| pattern::matches(name, tool))
}

impl ValueSet {
    /// The steps of its path. `None` if that is malformed.
    pub fn steps(&self) -> Option<Vec<PathStep<'_>>> {
        let mut steps = Vec::new();
        for part in self.path.split('.').filter(|_| !self.path.is_empty()) {
            let key = part.trim_end_matches("[]");
            match key {
                _ if part.is_empty() || key.contains(['[', ']', '$']) => return None,
                "" => {}
                "*" => steps.push(PathStep::EachMember),
                key => steps.push(PathStep::Member(key)),
            }
            steps.extend(std::iter::repeat_n(PathStep::EachItem, (part.len() - key.len()) / 2));
        }
        Some(steps)
    }
}

impl History {
    /// How long a label, a value or the name of a called tool stays, unless a setting says.
    pub const fn default_lifetime() -> Duration {
        Duration::from_hours(30 * 24)
    }

    /// Each label, set of values and counter: its part of the settings, its name, its tools and its time.
    pub(crate) fn entries(
        &self,
    ) -> impl Iterator<Item = (&'static str, &str, &[String], Duration)> {
        let labels = self
            .labels
            .iter()
            .map(|(name, it)| ("history.labels", &**name, &*it.tools, it.lifetime));
        let values = self
            .values
            .iter()
            .map(|(name, it)| ("history.values", &**name, &*it.tools, it.lifetime));
        let counters = self
            .counters
            .iter()
            .map(|(name, it)| ("history.counters", &**name, &*it.tools, it.window));
        labels.chain(values).chain(counters)
    }

    /// Finds the first entry that is wrong.
    pub fn check(&self) -> Result<(), FieldError> {
        for (part, name, tools, time) in self.entries() {
            let problem = if self.entries().filter(|other| other.0 == part).count() > MAX_ENTRIES {
                return Err(FieldError::new(
                    part,
                    format!("may have at most {MAX_ENTRIES} entries"),
                ));
            } else if !is_name(name) {
                "a name has up to 64 letters, digits, dashes and underscores; rename it"
            } else if tools.is_empty() {
                "name at least one tool in `tools`"
            } else if !(Duration::from_secs(1)..=LONGEST).contains(&time) {
                "its time must be between 1s and 366d"
            } else {
                continue;
            };
            return Err(FieldError::new(format!("{part}.{name}"), problem));
        }
        if let Some((name, _)) = self.values.iter().find(|(_, it)| it.steps().is_none()) {
            let problem = "write keys with dots, and [] for each item, as in contacts[].email";
            return Err(FieldError::new(format!("history.values.{name}.path"), problem));
        }
        let is_malformed = |sum: &String| sum.starts_with('$') || sum.split('.').any(str::is_empty);
        match self.counters.iter().find(|(_, it)| it.sum.as_ref().is_some_and(is_malformed)) {
            Some((name, _)) => Err(FieldError::new(
                format!("history.counters.{name}.sum"),
                "give the name of an argument, such as amount",
            )),
            None => Ok(()),
        }
    }
}

/// Whether `name` is fit to stand in receipts and messages.
pub(crate) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
