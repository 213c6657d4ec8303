//! Finds guards that match no tool. A guard is a setting that protects tools by name, such as an
//! approval rule, so a misspelled one leaves the real tool unprotected.

use std::collections::BTreeSet;
use std::fmt;

use custody_evidence::pattern;

use crate::{History, Settings};

/// Below this Jaro-Winkler similarity, a name is more likely to mislead than to help.
const MIN_SIMILARITY: f64 = 0.7;

/// A tool's name or a pattern, in a setting that protects the tools that it matches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Guard {
    /// The setting that holds it.
    pub field: &'static str,
    /// The name or pattern.
    pub tool: String,
}

/// A guard that matches no tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownTool {
    guard: Guard,
    nearest: Option<String>,
}

impl Settings {
    /// Every guard except `"*"`, which always matches.
    pub fn guards(&self) -> BTreeSet<Guard> {
        let for_tools = self.facts.iter().flat_map(|fact| &fact.for_tools);
        let approvals = self.approvals.iter().flat_map(|approvals| &approvals.tools);
        let operations = self.operations.iter().flat_map(|operations| &operations.tools);
        let operations = operations.flat_map(|rule| [&rule.tool, &rule.reconcile.tool]);
        let history = self.history.iter().flat_map(History::entries);
        (for_tools.map(|tool| ("facts.forTools", tool)))
            .chain(history.flat_map(|(part, _, tools, _)| tools.iter().map(move |it| (part, it))))
            .chain(self.precommit.iter().map(|tool| ("precommit", tool)))
            .chain(self.pins.keys().map(|tool| ("pins", tool)))
            .chain(self.capture.0.keys().map(|tool| ("capture", tool)))
            .chain(approvals.map(|rule| ("approvals", &rule.tool)))
            .chain(operations.map(|tool| ("operations", tool)))
            .filter(|(_, tool)| *tool != pattern::ALL)
            .map(|(field, tool)| Guard { field, tool: tool.clone() })
            .collect()
    }

    /// The guards that match none of `tools`.
    pub fn unknown_tools(&self, tools: &[impl AsRef<str>]) -> Vec<UnknownTool> {
        self.guards().into_iter().filter_map(|guard| guard.missing_from(tools)).collect()
    }

    /// Whether `other` has the same guards and the same tool names, so that the guards match the
    /// same tools.
    pub fn has_guards_of(&self, other: &Self) -> bool {
        self.guards() == other.guards()
            && self.upstreams.iter().all(|upstream| upstream.is_named_as_in(&other.upstreams))
    }
}

impl Guard {
    /// Returns an error for this guard unless it matches one of `tools`.
    pub fn missing_from(self, tools: &[impl AsRef<str>]) -> Option<UnknownTool> {
        let names = || tools.iter().map(AsRef::as_ref);
        if names().any(|name| pattern::matches(&self.tool, name)) {
            return None;
        }
        let nearest = nearest(&self.tool.replace('*', ""), names()).map(str::to_owned);
        Some(UnknownTool { guard: self, nearest })
    }
}

/// The name that is most similar to `wanted`. A name that differs only by a prefix is preferred.
pub fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let score = |name: &str| {
        let name = name.to_lowercase();
        let differs_by_prefix = name.ends_with(&wanted) || wanted.ends_with(&name);
        strsim::jaro_winkler(&wanted, &name) + if differs_by_prefix { 1.0 } else { 0.0 }
    };
    let scored = names.map(|name| (score(name), name));
    let (score, name) = scored.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (score >= MIN_SIMILARITY).then_some(name)
}

impl fmt::Display for UnknownTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Guard { field, tool } = &self.guard;
        if pattern::has_wildcard(tool) {
            write!(f, "{field} has the pattern {tool:?}, which matches no tool on offer")?;
        } else {
            write!(f, "{field} names the tool {tool:?}, which no upstream offers")?;
        }
        self.nearest.iter().try_for_each(|name| write!(f, " (the nearest is {name:?})"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(guard: &str) -> Vec<String> {
        let settings = Settings { precommit: vec![guard.into()], ..Settings::default() };
        let unknown = settings.unknown_tools(&["refund.status", "stripe.refund", "write_file"]);
        unknown.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_guard_that_matches_nothing_is_named_with_the_nearest_tool() {
        for fine in ["stripe.refund", "write_*", "*"] {
            assert_eq!(messages(fine), [""; 0]);
        }
        for (guard, nearest) in [
            ("stripe.refnud", "stripe.refund"),
            ("Stripe_Refund", "stripe.refund"),
            ("refund", "stripe.refund"),
            ("wirte_*", "write_file"),
        ] {
            let message = &messages(guard)[0];
            assert!(message.ends_with(&format!("(the nearest is {nearest:?})")), "{message}");
        }
        assert_eq!(
            messages("xyz"),
            [r#"precommit names the tool "xyz", which no upstream offers"#]
        );
    }
}
