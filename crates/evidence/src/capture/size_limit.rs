//! Limits the size of the receipt of a refused call.
//!
//! Such a call costs its sender nothing. Large values are therefore withheld as if they were private,
//! so that they cannot fill the store.

use super::rules::Resolved;
use super::{Mode, Side};
use crate::Json;
use crate::receipt::Predicate;
use crate::receipt::field::*;

/// The most bytes that one part of the receipt keeps.
const MAX_PART_BYTES: usize = 16 << 10;
/// When the arguments are large, small fields stay readable up to this many bytes in all.
const MAX_CLEAR_BYTES: usize = 4 << 10;

/// The parts beside arguments and facts whose size an agent or an upstream chooses.
pub(super) const OTHER_PARTS: [&[&str]; 7] = [
    APPROVAL_ENVELOPE.path(),
    APPROVAL_REASON.path(),
    CONSUMED_FACT_IDS.path(),
    EXECUTION_REASON.path(),
    MODEL_ID.path(),
    POLICY_ERRORS.path(),
    ROUND_RESPONSES.path(),
];

pub(super) fn is_large(value: &Json) -> bool {
    value.size().bytes > MAX_PART_BYTES
}

/// Makes `rule` withhold the arguments and facts of `predicate` if they are large.
pub(super) fn restrict(rule: &mut Resolved, predicate: Predicate<'_>) {
    let args = predicate.json(ARGS);
    if is_large(args) {
        let clear = small_fields(args, &rule.args);
        rule.args = Side { mode: rule.args.mode.max(Mode::Digest), clear };
    }
    if is_large(predicate.json(FACTS)) {
        rule.facts = Side { mode: rule.facts.mode.max(Mode::Digest), clear: Vec::new() };
    }
}

fn small_fields(args: &Json, side: &Side) -> Vec<String> {
    /// Each field is looked up in the list, so it has to be short.
    const MAX_FIELDS: usize = 32;
    let mut remaining = MAX_CLEAR_BYTES;
    let fields = args.members();
    let fits = |(key, value): &(&_, &Json)| {
        let left = remaining.checked_sub(str::len(key) + value.size().bytes);
        remaining = left.unwrap_or(remaining);
        left.is_some()
    };
    let shown = fields.map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| side.shows(key));
    shown.filter(fits).take(MAX_FIELDS).map(|(key, _)| key.to_owned()).collect()
}
