//! What rules can read of a call beside its arguments: `context.tool`, `context.time` and
//! `context.history`. Only what some rule [`Needs`] is worked out, and the receipt records that.

use std::collections::{BTreeMap, BTreeSet};

use custody_evidence::receipt::field::{
    CONTEXT_HISTORY, CONTEXT_TIME, CONTEXT_TOOL, NOT_IN_VALUES,
};
use custody_evidence::{Json, Object, Time, object};
use custody_settings::{FieldError, Settings};
use jiff::tz::TimeZone;
use smol_str::SmolStr;

pub(crate) const TOOL: &str = CONTEXT_TOOL.key();
pub(crate) const TIME: &str = CONTEXT_TIME.key();
pub(crate) const HISTORY: &str = CONTEXT_HISTORY.key();

/// Each of the circumstances, and its members.
pub(crate) const MEMBERS: [(&str, &[&str]); 3] = [
    (TOOL, &["upstream", "readOnly", "destructive", "openWorld"]),
    (TIME, &["now", "hour", "weekday"]),
    (HISTORY, &["labels", "called", "values", "counters"]),
];

/// The circumstances that the rules for one call read.
#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    pub(crate) tool: bool,
    pub(crate) time: bool,
    pub(crate) labels: bool,
    pub(crate) called: bool,
    /// The names of the counters. An empty name stands for all.
    pub(crate) counters: BTreeSet<SmolStr>,
    /// What the rules look for in each remembered set. Only that is looked up and recorded, so that no
    /// receipt holds a whole set. `None` if a rule does something else with the set.
    pub(crate) values: BTreeMap<SmolStr, Option<Vec<Json>>>,
}

impl Needs {
    /// Whether any rule reads the history.
    pub fn history(&self) -> bool {
        self.labels || self.called || !self.counters.is_empty() || !self.values.is_empty()
    }

    /// The name of a set, and the text of a value that the rules look for in it.
    pub fn lookups(&self) -> impl Iterator<Item = (&str, String)> {
        let sets = self.values.iter().filter_map(|(name, values)| Some((name, values.as_ref()?)));
        sets.flat_map(|(name, values)| values.iter().map(|it| (name.as_str(), it.to_plain_text())))
    }

    /// The circumstances that are needed, for [`Query::circumstances`](crate::Query::circumstances).
    pub fn meet(
        &self,
        tool: impl FnOnce() -> Object,
        time: impl FnOnce() -> Object,
        history: impl FnOnce() -> Object,
    ) -> Json {
        let all = Object::new().with_some(HISTORY, self.history().then(history));
        let all = all.with_some(TIME, self.time.then(time)).with_some(TOOL, self.tool.then(tool));
        if all.is_empty() { Json::Null } else { all.into() }
    }

    /// Something that is needed and is not among the `recorded` circumstances of a receipt.
    pub fn missing_from(&self, recorded: &Json) -> Option<String> {
        let parts: [(_, &[_]); 4] = [
            (self.tool, &[TOOL]),
            (self.time, &[TIME]),
            (self.labels, &[HISTORY, "labels"]),
            (self.called, &[HISTORY, "called"]),
        ];
        let part =
            parts.into_iter().find(|(is_needed, path)| *is_needed && recorded.at(*path).is_none());
        let lacks_lookup = |(name, values): &(&SmolStr, &Option<Vec<Json>>)| {
            let lists = ["values", NOT_IN_VALUES.key()]
                .map(|it| recorded[HISTORY][it][name.as_str()].items());
            values.iter().flatten().any(|value| !lists.iter().any(|list| list.contains(value)))
        };
        let set = || {
            self.values.iter().find(lacks_lookup).map(|(name, _)| format!("history.values.{name}"))
        };
        let counter =
            self.counters.iter().find(|name| recorded[HISTORY]["counters"].get(name).is_none());
        let counter = counter.map(|name| format!("history.counters.{name}"));
        part.map(|(_, path)| path.join("."))
            .or(counter)
            .or_else(set)
            .map(|path| format!("context.{path}"))
    }
}

/// What a tool says of itself, with MCP's cautious defaults.
#[derive(Clone, Copy, Debug)]
pub struct Hints {
    /// Whether it changes nothing.
    pub read_only: bool,
    /// Whether it may destroy something.
    pub destructive: bool,
    /// Whether it may reach others than the team's own systems.
    pub open_world: bool,
}

impl Hints {
    /// Those of a tool with these MCP `annotations`. A GET, a resource and a prompt are known to read.
    pub fn of(annotations: &Json, is_known_to_read: bool) -> Self {
        let unless_denied = |hint| annotations[hint].as_bool() != Some(false);
        let read_only = is_known_to_read || annotations["readOnlyHint"].is_true();
        let destructive = !read_only && unless_denied("destructiveHint");
        Self { read_only, destructive, open_world: unless_denied("openWorldHint") }
    }

    /// `context.tool`
    pub fn context(self, upstream: &str) -> Object {
        object! {
            "destructive": self.destructive,
            "openWorld": self.open_world,
            "readOnly": self.read_only,
            "upstream": upstream,
        }
    }
}

/// The setting `timeZone`.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    /// The zone that `settings` name.
    pub fn of(settings: &Settings) -> Result<Self, FieldError> {
        let Some(name) = &settings.time_zone else { return Ok(Self(TimeZone::UTC)) };
        let problem = || format!("{name:?} is not a time zone; give a name such as Europe/Berlin");
        TimeZone::get(name).map(Self).map_err(|_| FieldError::new("timeZone", problem()))
    }

    /// `context.time`
    pub fn context(&self, now: Time) -> Object {
        let local = self.0.to_datetime(now.timestamp());
        let weekday = local.weekday().to_monday_one_offset();
        object! { "hour": i64::from(local.hour()), "now": now, "weekday": i64::from(weekday) }
    }
}
