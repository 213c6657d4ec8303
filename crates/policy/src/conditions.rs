//! Compiles the Cedar conditions that a gateway's settings contain.

use std::collections::HashMap;

use custody_settings::{AtField, FieldError, Settings};

use crate::Condition;

/// Compiles the `when` of each approval rule that has one. The key is the rule's `tool`.
pub fn approval_conditions(settings: &Settings) -> Result<HashMap<String, Condition>, FieldError> {
    let rules = settings.approvals.iter().flat_map(|approvals| &approvals.tools);
    let mut conditions = HashMap::new();
    for (position, rule) in rules.enumerate() {
        let Some(text) = &rule.when else { continue };
        let condition = Condition::compile(text).at(format!("approvals.tools[{position}].when"))?;
        conditions.insert(rule.tool.clone(), condition);
    }
    Ok(conditions)
}

/// Checks that the settings do not contradict each other, and that their conditions compile.
pub fn check_settings(settings: &Settings) -> Result<(), FieldError> {
    settings.check()?;
    approval_conditions(settings).map(drop)
}
