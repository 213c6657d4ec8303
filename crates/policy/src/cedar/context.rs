//! Converts JSON to Cedar values. They are built directly, because Cedar's own JSON reader gives an
//! argument named `__entity` or `__extn` a special meaning.

use std::ops::Range;

use cedar_policy::{Context, RestrictedExpression};
use custody_evidence::{Json, Time};

use super::Query;
use super::reads::Selection;
use crate::circumstances::{HISTORY, TIME, TOOL};
use crate::parsed::Kind;

/// The most values that a rule may read as one list or object. Cedar needs about 300 bytes for each.
pub const MAX_VALUES: usize = 65_536;

const DISTINCT: &str = "the keys of an object are distinct";

/// The times that Cedar's `datetime` can be given as text: the years 1970 to 9999.
const MILLIS: Range<i64> = 0..253_402_300_800_000;

/// Builds the context from the parts of it that `selection` reads.
pub fn build(query: &Query<'_>, selection: &Selection) -> Context {
    let given = query.parts().into_iter().filter_map(|(name, part)| {
        let value =
            if selection.whole { whole(part) } else { select(part, selection.members.get(name)?) };
        Some((name.to_owned(), value))
    });
    let derived = selection.members.iter().filter_map(|(name, selection)| {
        let value = match (Kind::named(name), name.as_str()) {
            (Some(kind), _) => parsed(kind, query.args, selection),
            (None, TIME) => time(query.circumstances.get(name)?),
            (None, TOOL | HISTORY) => select(query.circumstances.get(name)?, selection),
            (None, _) => return None,
        };
        Some((name.to_string(), value))
    });
    Context::from_pairs(given.chain(derived)).expect(DISTINCT)
}

/// The context of any call that the caller of `query` may make of its tool.
pub fn of_any_call(query: &Query<'_>) -> Context {
    let known =
        [("grant", query.grant), ("caller", query.caller), (TOOL, &query.circumstances[TOOL])];
    let open = Kind::ALL.map(Kind::name).into_iter().chain(["args", "facts", TIME, HISTORY]);
    let known = known.into_iter().map(|(name, part)| (name.to_owned(), whole(part)));
    Context::from_pairs(known.chain(open.map(|name| (name.to_owned(), unknown())))).expect(DISTINCT)
}

/// An unknown fails exactly the rules that use it.
fn unknown() -> RestrictedExpression {
    RestrictedExpression::new_unknown("value")
}

fn parsed(kind: Kind, args: &Json, selection: &Selection) -> RestrictedExpression {
    let arguments = selection.members.iter().filter_map(|(name, selection)| {
        let value = match (kind, kind.parse(&args[name.as_str()])) {
            (Kind::Decimal, _) if args[name.as_str()].is_null() => return None,
            (Kind::Decimal, Ok(text)) => RestrictedExpression::new_decimal(text.to_plain_text()),
            (_, Ok(members)) => select(&members, selection),
            (_, Err(_)) => unknown(),
        };
        Some((name.to_string(), value))
    });
    RestrictedExpression::new_record(arguments).expect(DISTINCT)
}

fn time(time: &Json) -> RestrictedExpression {
    let member =
        |value: &Json| match value.parse_str::<Time>().filter(|it| MILLIS.contains(&it.millis())) {
            Some(now) => RestrictedExpression::new_datetime(now.to_string()),
            None => whole(value),
        };
    RestrictedExpression::new_record(time.members().map(|(key, it)| (key.to_string(), member(it))))
        .expect(DISTINCT)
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
    if is_too_large(json) { unknown() } else { convert(json) }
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
        // the value out would make `has` false.
        _ => json.as_i64().map_or_else(unknown, RestrictedExpression::new_long),
    }
}
