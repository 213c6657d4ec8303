use std::collections::HashSet;

use custody_evidence::capture;

use super::{Mode, Settings};

/// The deepest value that still fits inside a receipt that verifiers will read.
const MAX_DEPTH: u8 = 200;

/// Settings that contradict each other.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SettingsError {
    /// The field at fault.
    pub field: String,
    /// What is wrong, and how to mend it.
    pub problem: String,
}

impl SettingsError {
    /// An error about `field`.
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

impl Settings {
    /// Whether a call of `tool` waits for the log before it is forwarded.
    pub fn precommits(&self, tool: &str) -> bool {
        self.strict
            || self.precommit.iter().any(|name| name == tool || name == "*")
            || self.is_financial(tool)
    }

    /// Finds the first contradiction.
    pub fn check(&self) -> Result<(), SettingsError> {
        self.check_upstreams()?;
        self.check_facts()?;
        if self.mode == Mode::Observe && self.operations.is_some() {
            return Err(SettingsError::new(
                "mode",
                "observe cannot be combined with operations; use enforce",
            ));
        }
        if !(1..=MAX_DEPTH).contains(&self.limits.max_depth) {
            return Err(SettingsError::new(
                "limits.maxDepth",
                format!("must be between 1 and {MAX_DEPTH}"),
            ));
        }
        self.check_capture()
    }

    fn check_upstreams(&self) -> Result<(), SettingsError> {
        if self.upstreams.is_empty() {
            return Err(SettingsError::new("upstreams", "name at least one"));
        }
        match repeated(self.upstreams.iter().map(|upstream| upstream.name.as_str())) {
            Some(name) => {
                Err(SettingsError::new("upstreams", format!("two are named {name:?}; rename one")))
            }
            None => Ok(()),
        }
    }

    fn check_facts(&self) -> Result<(), SettingsError> {
        for (position, fact) in self.facts.iter().enumerate() {
            let error = |field, problem| {
                Err(SettingsError::new(format!("facts[{position}].{field}"), problem))
            };
            if fact.for_tools.is_empty() {
                return error("forTools", "name at least one tool".into());
            }
            let earlier = self.facts[..position].iter().filter(|other| other.name == fact.name);
            if let Some(tool) = earlier
                .flat_map(|other| &other.for_tools)
                .find(|tool| fact.for_tools.contains(tool))
            {
                return error(
                    "name",
                    format!("{tool} already has a fact named {:?}; rename one", fact.name),
                );
            }
            if let Some(list) = self.marks_as_consequential(&fact.tool) {
                let problem = format!(
                    "{} is listed in {list}, but a lookup runs before the policy decides",
                    fact.tool
                );
                return error("tool", format!("{problem}; use a tool that only reads"));
            }
        }
        Ok(())
    }

    fn check_capture(&self) -> Result<(), SettingsError> {
        let encrypts = |rule: &capture::Rule| {
            [&rule.args, &rule.result, &rule.facts]
                .into_iter()
                .flatten()
                .any(|side| side.mode == capture::Mode::Encrypted)
        };
        match self.capture.0.iter().find(|(_, rule)| self.capture_key.is_none() && encrypts(rule)) {
            Some((tool, _)) => Err(SettingsError::new(
                format!("capture.{tool}"),
                "mode encrypted needs a capture key",
            )),
            None => Ok(()),
        }
    }

    fn is_financial(&self, tool: &str) -> bool {
        self.operations
            .iter()
            .flat_map(|operations| &operations.tools)
            .any(|rule| rule.tool == tool)
    }

    fn marks_as_consequential(&self, tool: &str) -> Option<&'static str> {
        if self.precommit.iter().any(|name| name == tool) {
            Some("precommit")
        } else if self
            .approvals
            .iter()
            .flat_map(|approvals| &approvals.tools)
            .any(|rule| rule.tool == tool)
        {
            Some("approvals")
        } else {
            self.is_financial(tool).then_some("operations")
        }
    }
}

/// The first name that occurs twice.
pub(super) fn repeated<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name))
}
