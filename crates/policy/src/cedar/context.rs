//! Converts JSON to Cedar values. They are built directly, because Cedar's own JSON reader gives an
//! argument named `__entity` or `__extn` a special meaning.

use cedar_policy::{Context, RestrictedExpression};
use custody_evidence::Json;

use super::reads::Selection;

/// The most values that a rule may read as one list or object. Cedar needs about 300 bytes for each.
pub const MAX_VALUES: usize = 65_536;

const DISTINCT: &str = "the keys of an object are distinct";

/// Builds the context from the parts of it that `selection` reads.
pub fn build(parts: [(&str, &Json); 4], selection: &Selection) -> Context {
    let selected = parts.into_iter().filter_map(|(name, part)| {
        let value =
            if selection.whole { whole(part) } else { select(part, selection.members.get(name)?) };
        Some((name.to_owned(), value))
    });
    Context::from_pairs(selected).expect(DISTINCT)
}

/// Whether Cedar can represent all of `json`.
pub fn fits(json: &Json) -> bool {
    match json {
        Json::Bool(_) | Json::String(_) => true,
        Json::Array(items) => items.iter().all(fits),
        Json::Object(object) => object.iter().all(|(_, member)| fits(member)),
        _ => json.as_i64().is_some(),
    }
}

/// Whether `json` holds more than [`MAX_VALUES`].
pub fn is_too_large(json: &Json) -> bool {
    fn remaining_after(json: &Json, budget: usize) -> Option<usize> {
        let count = |budget: usize, inner| remaining_after(inner, budget.checked_sub(1)?);
        match json {
            Json::Object(object) => object.iter().map(|(_, it)| it).try_fold(budget, count),
            _ => json.items().iter().try_fold(budget, count),
        }
    }
    remaining_after(json, MAX_VALUES).is_none()
}

fn select(json: &Json, selection: &Selection) -> RestrictedExpression {
    match json {
        // Rules only ask whether this is there, so any value will do.
        _ if !selection.whole && selection.members.is_empty() => {
            RestrictedExpression::new_bool(true)
        }
        Json::Object(object) if !selection.whole => {
            let members = selection.members.iter();
            let present = members.filter_map(|(key, inner)| {
                Some((key.to_string(), select(object.get(key)?, inner)))
            });
            RestrictedExpression::new_record(present).expect(DISTINCT)
        }
        _ => whole(json),
    }
}

fn whole(json: &Json) -> RestrictedExpression {
    if is_too_large(json) { RestrictedExpression::new_unknown("value") } else { convert(json) }
}

fn convert(json: &Json) -> RestrictedExpression {
    match json {
        Json::Bool(value) => RestrictedExpression::new_bool(*value),
        Json::String(text) => RestrictedExpression::new_string(text.to_string()),
        Json::Array(items) => RestrictedExpression::new_set(items.iter().map(convert)),
        Json::Object(object) => {
            let members = object.iter().map(|(key, member)| (key.to_string(), convert(member)));
            RestrictedExpression::new_record(members).expect(DISTINCT)
        }
        // Cedar has no null and no fraction. Any substitute value would make `!=` true, and leaving
        // the value out would make `has` false. An unknown fails exactly the rules that use it.
        _ => json.as_i64().map_or_else(
            || RestrictedExpression::new_unknown("value"),
            RestrictedExpression::new_long,
        ),
    }
}
