//! A pack repeats some of what its receipts say, outside their signatures. The answers quote that
//! copy, so it must agree with them.

use std::collections::BTreeSet;

use custody_evidence::receipt::Summary;
use custody_evidence::verify::Report;
use custody_evidence::{Envelope, Json};

use super::Pack;
use crate::beliefs::{Use, id_of};

/// Fails `report` if the pack misquotes a receipt. A pass is not recorded, so that the list of
/// checks in a stored case stays as it is.
pub(super) fn check(pack: &Pack, report: &mut Report) {
    let later = &pack.downstream.receipts;
    if !quotes_consumed(pack) || !later.iter().all(|call| quotes_call(pack, call)) {
        let detail = "it names other beliefs or later calls than were signed";
        report.add("pack quotes its receipts", false, detail);
    }
}

fn predicate(bundle: &Json) -> Option<Json> {
    let statement = Envelope::from_json(bundle["envelope"].clone()).ok()?.payload_json().ok()?;
    statement.get("predicate").cloned()
}

/// A list that the receipt withholds cannot be compared.
fn quotes_consumed(pack: &Pack) -> bool {
    let predicate = predicate(&pack.receipt).unwrap_or_default();
    let signed = &predicate["consumed"]["factIds"];
    let named = pack.consumed.facts.iter().map(id_of);
    let named: BTreeSet<_> =
        named.chain(pack.consumed.unknown.iter().map(String::as_str)).collect();
    signed.as_object().is_some()
        || named == signed.items().iter().filter_map(Json::as_str).collect()
}

/// A receipt that the pack lacks has its own check.
fn quotes_call(pack: &Pack, call: &Use) -> bool {
    let signed = pack.receipts.get(&call.receipt_id.to_string()).and_then(predicate);
    signed.as_ref().and_then(Json::as_object).and_then(Summary::of).is_none_or(|signed| {
        (signed.time, &signed.tool, signed.status) == (call.timestamp, &call.tool, call.status)
    })
}
