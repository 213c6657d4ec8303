//! Finds settings that contradict each other.

use std::collections::HashSet;

use custody_evidence::pattern;

use crate::{AtField, FieldError, History, Mode, OpenApi, Redact, Settings};

/// The deepest value that still fits inside a receipt that verifiers will read.
const MAX_DEPTH: u8 = 200;
/// A smaller memory budget would admit hardly any calls at once.
const MIN_BYTES_IN_FLIGHT: u64 = 16 << 20;

impl Settings {
    /// Whether a call of `tool` waits for the log before it is forwarded.
    pub fn precommits(&self, tool: &str) -> bool {
        self.strict
            || self.precommit.iter().any(|name| pattern::matches(name, tool))
            || self.operations.as_ref().is_some_and(|operations| operations.rule(tool).is_some())
    }

    /// Whether receipts of `tool` withhold anything.
    pub fn is_private(&self, tool: &str) -> bool {
        custody_evidence::capture::Capture::new(&self.capture, None, tool, true).is_some()
    }

    /// Whether the upstream of this name is a plain HTTP API.
    pub fn is_rest(&self, upstream: &str) -> bool {
        self.upstreams
            .iter()
            .any(|it| it.name == upstream && matches!(it.transport, crate::Transport::Rest(_)))
    }

    /// Finds the first contradiction. `custody_policy::check_settings` also checks the Cedar in them.
    pub fn check(&self) -> Result<(), FieldError> {
        self.check_upstreams()?;
        self.check_facts()?;
        self.allowed_origins.check()?;
        self.history.iter().try_for_each(History::check)?;
        self.redact.iter().try_for_each(Redact::check)?;
        self.approvals.iter().try_for_each(|approvals| approvals.check())?;
        self.operations.iter().try_for_each(|operations| operations.check(self))?;
        // In observe mode, both would log an authorization for a denied call, which verifiers reject.
        if self.mode == Mode::Observe && (self.operations.is_some() || self.strict) {
            let problem = "observe cannot be combined with operations or strict; try a new policy as cedar.candidate";
            return Err(FieldError::new("mode", problem));
        }
        if !(1..=MAX_DEPTH).contains(&self.limits.max_depth) {
            return Err(FieldError::new(
                "limits.maxDepth",
                format!("must be between 1 and {MAX_DEPTH}"),
            ));
        }
        if self.limits.max_bytes_in_flight.is_some_and(|bytes| bytes < MIN_BYTES_IN_FLIGHT) {
            return Err(FieldError::new(
                "limits.maxBytesInFlight",
                format!(
                    "is a number of bytes, and must be at least {MIN_BYTES_IN_FLIGHT} (16 MiB)"
                ),
            ));
        }
        if self.capture.needs_key() && self.capture_key.is_none() {
            return Err(FieldError::new(
                "capture",
                "the mode encrypted needs a capture key; name one",
            ));
        }
        Ok(())
    }

    fn check_upstreams(&self) -> Result<(), FieldError> {
        if self.upstreams.is_empty() {
            return Err(FieldError::new("upstreams", "name at least one"));
        }
        for (position, upstream) in self.upstreams.iter().enumerate() {
            let at = format!("upstreams[{position}]");
            upstream.openapi().map_or(Ok(()), OpenApi::check).at(format!("{at}.rest.openapi"))?;
            upstream.check_fixed_args(self, &at)?;
        }
        match repeated(self.upstreams.iter().map(|upstream| upstream.name.as_str())) {
            Some(name) => {
                Err(FieldError::new("upstreams", format!("two are named {name:?}; rename one")))
            }
            None => Ok(()),
        }
    }

    fn check_facts(&self) -> Result<(), FieldError> {
        for (position, fact) in self.facts.iter().enumerate() {
            let error = |field, problem| {
                Err(FieldError::new(format!("facts[{position}].{field}"), problem))
            };
            if fact.for_tools.is_empty() {
                return error("forTools", "name at least one tool".into());
            }
            let earlier = self.facts[..position].iter().filter(|other| other.name == fact.name);
            if let Some(tool) = earlier
                .flat_map(|other| &other.for_tools)
                .find(|tool| fact.for_tools.iter().any(|own| pattern::overlap(own, tool)))
            {
                return error(
                    "name",
                    format!("{tool} already has a fact named {:?}; rename one", fact.name),
                );
            }
            if let Some(list) = self.listed_as_write(&fact.tool) {
                let problem = format!(
                    "{} is listed in {list}, but a lookup runs before the policy decides",
                    fact.tool
                );
                return error("tool", format!("{problem}; use a tool that only reads"));
            }
        }
        Ok(())
    }

    /// The name of the list that marks `tool` as one with side effects. The pattern `"*"` marks none.
    pub(crate) fn listed_as_write(&self, tool: &str) -> Option<&'static str> {
        let approvals = self.approvals.iter().flat_map(|approvals| &approvals.tools);
        let operations = self.operations.iter().flat_map(|operations| &operations.tools);
        (self.precommit.iter().map(|name| ("precommit", name)))
            .chain(approvals.map(|rule| ("approvals", &rule.tool)))
            .chain(operations.map(|rule| ("operations", &rule.tool)))
            .find(|(_, name)| *name != pattern::ALL && pattern::matches(name, tool))
            .map(|(list, _)| list)
    }
}

/// The first name that occurs twice.
pub(crate) fn repeated<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name))
}
