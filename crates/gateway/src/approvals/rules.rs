use std::collections::HashMap;

use custody_policy::settings::{ApprovalRule, Approvals, Settings, SettingsError};
use custody_policy::{Condition, Query};

/// The compiled `when` of each rule that has one, by the rule's `tool`.
pub struct Conditions(HashMap<String, Condition>);

impl Conditions {
    pub fn compile(settings: &Settings) -> Result<Self, SettingsError> {
        let compiled = settings.approvals.as_ref().map(Approvals::conditions);
        Ok(Self(compiled.transpose()?.unwrap_or_default()))
    }

    /// Whether `rule` covers this call. A condition that cannot be evaluated does, so that no odd
    /// argument slips past a human.
    pub fn demand_approval(&self, rule: &ApprovalRule, query: &Query<'_>) -> bool {
        self.0.get(&rule.tool).is_none_or(|condition| condition.holds(query) != Ok(false))
    }
}
