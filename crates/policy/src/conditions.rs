//! Compiles the Cedar conditions that a gateway's settings contain.

use std::collections::HashMap;
use std::slice;

use custody_evidence::Json;
use custody_settings::{AtField, FieldError, Settings, matches_any};

use crate::cedar::undeclared_argument;
use crate::circumstances::Zone;
use crate::redact::Redactor;
use crate::{Condition, Query};

/// The compiled `when` of each approval rule that has one, by the rule's `tool`.
#[derive(Debug)]
pub struct ApprovalConditions(HashMap<String, Condition>);

impl ApprovalConditions {
    /// Compiles those of `settings`. One that names an unknown label would never ask, so it is refused.
    pub fn compile(settings: &Settings) -> Result<Self, FieldError> {
        let rules = settings.approvals.iter().flat_map(|approvals| &approvals.tools);
        let mut conditions = HashMap::new();
        for (position, rule) in rules.enumerate() {
            let Some(text) = &rule.when else { continue };
            let field = format!("approvals.tools[{position}].when");
            let condition = Condition::compile(text).at(&field)?;
            condition.unknown_history(settings).map_or(Ok(()), Err).at(&field)?;
            conditions.insert(rule.tool.clone(), condition);
        }
        Ok(Self(conditions))
    }

    /// Every condition.
    pub fn all(&self) -> impl Iterator<Item = &Condition> {
        self.0.values()
    }

    /// The conditions under which a call of `tool` needs an approval.
    pub fn of_tool(&self, settings: &Settings, tool: &str) -> Vec<&Condition> {
        let rules = settings.approvals.iter().flat_map(|it| it.rules(tool));
        rules.filter_map(|rule| self.0.get(&rule.tool)).collect()
    }

    /// Whether the call needs an approval. A condition that cannot be evaluated covers the call, so
    /// that no odd argument slips past a human.
    pub fn cover(&self, settings: &Settings, query: &Query<'_>) -> bool {
        let mut rules = settings.approvals.iter().flat_map(|it| it.rules(query.tool));
        rules.any(|rule| self.0.get(&rule.tool).is_none_or(|when| when.holds(query) != Ok(false)))
    }
}

/// The warnings about what approvals' conditions and counters read, given the name and the input
/// schema of each tool that the upstreams offer.
pub fn settings_warnings(tools: &[(&str, &Json)], settings: &Settings) -> Vec<String> {
    let matching = |patterns: &[String]| {
        Vec::from_iter(tools.iter().copied().filter(|(name, _)| matches_any(patterns, name)))
    };
    let mut warnings = Vec::new();
    for (position, rule) in settings.approvals.iter().flat_map(|it| &it.tools).enumerate() {
        let Some(Ok(condition)) = rule.when.as_deref().map(Condition::compile) else { continue };
        let found =
            condition.as_policy().warnings_for(&matching(slice::from_ref(&rule.tool)), settings);
        warnings.extend(
            found.iter().map(|it| format!("approvals.tools[{position}].when {}", it.problem)),
        );
    }
    for (name, counter) in settings.history.iter().flat_map(|it| &it.counters) {
        let Some(sum) = &counter.sum else { continue };
        for (tool, schema) in matching(&counter.tools) {
            let problem = undeclared_argument(&Vec::from_iter(sum.split('.')), schema);
            warnings.extend(
                problem.map(|it| format!("history.counters.{name} adds up {sum}, but {tool} {it}")),
            );
        }
    }
    warnings
}

/// Checks that the settings do not contradict each other, and that their conditions and patterns compile.
pub fn check_settings(settings: &Settings) -> Result<(), FieldError> {
    settings.check()?;
    Zone::of(settings)?;
    settings.redact.as_ref().map(Redactor::new).transpose()?;
    ApprovalConditions::compile(settings).map(drop)
}
