//! What the receipt of a refused call keeps. Such a call costs its sender nothing, so a value that
//! is large is withheld like a private one, and cannot fill the store.

use super::rules::Resolved;
use super::{Mode, Side};
use crate::{Json, Object};

/// The most bytes that one part of the receipt keeps.
const PART_BYTES: usize = 16 << 10;
/// Of large arguments, the small fields stay readable: up to this many bytes in all.
const CLEAR_BYTES: usize = 4 << 10;

/// The parts beside arguments and facts whose size an agent or an upstream chooses.
pub(super) const OTHER_PARTS: [&[&str]; 7] = [
    &["approval", "envelope"],
    &["approval", "reason"],
    &["consumed", "factIds"],
    &["execution", "reason"],
    &["model", "id"],
    &["policy", "errors"],
    &["round", "responses"],
];

pub(super) fn is_large(value: &Json) -> bool {
    value.size().bytes > PART_BYTES
}

/// Makes `rule` withhold the arguments and facts of `predicate` if they are large.
pub(super) fn restrict(rule: &mut Resolved, predicate: &Object) {
    let args = &predicate["request"]["args"];
    if is_large(args) {
        let clear = small_fields(args, &rule.args);
        rule.args = Side { mode: rule.args.mode.max(Mode::Digest), clear };
    }
    if is_large(&predicate["facts"]) {
        rule.facts = Side { mode: rule.facts.mode.max(Mode::Digest), clear: Vec::new() };
    }
}

fn small_fields(args: &Json, side: &Side) -> Vec<String> {
    /// Each field is looked up in the list, so it has to be short.
    const MOST: usize = 32;
    let mut room = CLEAR_BYTES;
    let fields = args.as_object().into_iter().flat_map(Object::iter);
    let fits = |(key, value): &(&_, &Json)| {
        let left = room.checked_sub(str::len(key) + value.size().bytes);
        room = left.unwrap_or(room);
        left.is_some()
    };
    let shown = fields.map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| side.shows(key));
    shown.filter(fits).take(MOST).map(|(key, _)| key.to_owned()).collect()
}
