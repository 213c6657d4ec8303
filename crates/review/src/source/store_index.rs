//! Compares a store's index with the signed statements.
//!
//! A store keeps each call's id, time, names and status beside its statement, to search by. That copy
//! is not signed, so it is never shown, and it must agree with the statement.

use custody_evidence::Json;
use custody_evidence::receipt::Summary;
use custody_evidence::verify::Report;
use custody_store::Entry;

use super::files::classify;

/// What lists show of `entry`, whose payload is `statement`.
pub(crate) fn summary(entry: &Entry, statement: &Json) -> Summary {
    classify(statement).map_or_else(|| entry.summary.clone(), |(_, signed)| signed)
}

/// Whether the index says of `entry` what its `statement` does.
pub(crate) fn agrees(entry: &Entry, statement: &Json) -> bool {
    let Some((kind, signed)) = classify(statement) else { return false };
    // Postgres cannot hold a NUL, so the store replaces it there.
    let names = |call: &Summary| {
        [&call.agent, &call.principal, &call.tool].map(|name| name.replace('\0', "\u{fffd}"))
    };
    let rest = |call: &Summary| (call.id, call.time, call.status);
    kind == entry.kind
        && (!kind.is_about_call()
            || (rest(&signed) == rest(&entry.summary) && names(&signed) == names(&entry.summary)))
}

/// Fails the report on a signed statement of which the index says something else.
pub(crate) fn check(entry: &Entry, report: &mut Report) {
    if !report.statement.is_null() && !agrees(entry, &report.statement) {
        let detail = "the store lists it under another id, time, name or status than was signed";
        report.add("store's index matches the signed statement", false, detail);
    }
}
