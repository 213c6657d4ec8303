//! The Cedar conditions under which a call needs an approval.

use std::collections::HashMap;

use custody_policy::{Condition, Query};
use custody_settings::{ApprovalRule, FieldError, Settings};

/// The compiled `when` of each rule that has one, by the rule's `tool`.
pub struct Conditions(HashMap<String, Condition>);

impl Conditions {
    pub fn compile(settings: &Settings) -> Result<Self, FieldError> {
        custody_policy::approval_conditions(settings).map(Self)
    }

    pub fn of(&self, rule: &ApprovalRule) -> Option<&Condition> {
        self.0.get(&rule.tool)
    }

    /// Whether `rule` covers this call. A condition that cannot be evaluated does, so that no odd
    /// argument slips past a human.
    pub fn require_approval(&self, rule: &ApprovalRule, query: &Query<'_>) -> bool {
        self.of(rule).is_none_or(|condition| condition.holds(query) != Ok(false))
    }
}
