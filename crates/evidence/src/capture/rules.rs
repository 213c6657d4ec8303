//! The settings that say which values of each tool are private.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pattern;

/// Capture rules by tool name or pattern. `"*"` covers every tool that no other rule matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Rules(pub BTreeMap<String, Rule>);

/// What the receipts of one tool show. Once any side is private, a side left unset is withheld whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The call's arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Side>,
    /// The tool's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Side>,
    /// The facts that the policy read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Side>,
}

/// How one side of a call is recorded: its arguments, its result or its facts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Side {
    /// How the fields outside `clear` are recorded.
    pub mode: Mode,
    /// Top-level fields that stay readable, each whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clear: Vec<String>,
}

/// How a value is recorded.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// As it was.
    Clear,
    /// As a salted hash; the salt stays in the gateway's store.
    Digest,
    /// As a salted hash, with value and salt encrypted under the capture key.
    Encrypted,
}

/// A rule with nothing left unset.
#[derive(Clone, Debug)]
pub(super) struct Resolved {
    pub args: Side,
    pub result: Side,
    pub facts: Side,
}

impl Rules {
    /// Rules under which a receipt shows none of any call's values.
    pub fn withholding_all() -> Self {
        let args = Some(Side { mode: Mode::Digest, clear: Vec::new() });
        Self([(pattern::ALL.to_owned(), Rule { args, ..Rule::default() })].into())
    }

    /// Whether any side is `encrypted`, and so needs a capture key.
    pub fn needs_key(&self) -> bool {
        self.0.values().any(|rule| rule.mode() == Mode::Encrypted)
    }

    /// Whether the holder of the capture key can read the argument `name` in a receipt of `tool`.
    pub fn keeps_argument(&self, tool: &str, name: &str) -> bool {
        self.resolve(tool, true).is_none_or(|rule| rule.args.keeps(name))
    }

    /// As [`Self::keeps_argument`], for the content of the result.
    pub fn keeps_result(&self, tool: &str) -> bool {
        self.resolve(tool, true).is_none_or(|rule| rule.result.keeps("content"))
    }

    /// The rule for a call, or `None` if nothing is private. It shows only what every matching rule
    /// shows. If no upstream offers the tool, the agent chose its name freely, so the default rule
    /// applies as well.
    pub(super) fn resolve(&self, tool: &str, offered: bool) -> Option<Resolved> {
        let rules = self.0.iter().map(|(pattern, rule)| (pattern.as_str(), rule));
        let default = self.0.get(pattern::ALL).filter(|_| !offered);
        let matching = pattern::select(rules, tool).into_iter().chain(default);
        let resolved = matching.map(Rule::resolve).reduce(Resolved::stricter)?;
        (resolved.mode() != Mode::Clear).then_some(resolved)
    }
}

impl Rule {
    fn mode(&self) -> Mode {
        let sides = [&self.args, &self.result, &self.facts];
        sides.into_iter().flatten().map(|side| side.mode).max().unwrap_or(Mode::Clear)
    }

    fn resolve(&self) -> Resolved {
        let side = |side: &Option<Side>| {
            side.clone().unwrap_or(Side { mode: self.mode(), clear: Vec::new() })
        };
        Resolved { args: side(&self.args), result: side(&self.result), facts: side(&self.facts) }
    }
}

impl Resolved {
    /// The mode of everything outside the three sides.
    pub fn mode(&self) -> Mode {
        self.args.mode.max(self.result.mode).max(self.facts.mode)
    }

    /// The mode of a value that is derived from `side`, and is withheld even if `side` is in clear.
    pub fn mode_beside(&self, side: &Side) -> Mode {
        if side.is_private() { side.mode } else { self.mode() }
    }

    fn stricter(self, other: Self) -> Self {
        Self {
            args: self.args.stricter(&other.args),
            result: self.result.stricter(&other.result),
            facts: self.facts.stricter(&other.facts),
        }
    }
}

impl Side {
    pub(super) fn is_private(&self) -> bool {
        self.mode != Mode::Clear
    }

    /// Whether the top-level `field` stays readable.
    pub(super) fn shows(&self, field: &str) -> bool {
        !self.is_private() || (field != super::REST && self.clear.iter().any(|name| name == field))
    }

    fn keeps(&self, field: &str) -> bool {
        self.mode == Mode::Encrypted || self.shows(field)
    }

    fn stricter(&self, other: &Self) -> Self {
        let listed = self.clear.iter().chain(&other.clear);
        let clear = listed.filter(|field| self.shows(field) && other.shows(field));
        Self { mode: self.mode.max(other.mode), clear: clear.cloned().collect() }
    }
}
