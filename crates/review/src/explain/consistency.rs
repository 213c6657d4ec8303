//! Checks the unsigned parts of a pack against its receipts. The answers quote those parts, so they
//! must agree with what was signed.

use std::collections::BTreeSet;

use custody_evidence::Json;
use custody_evidence::receipt::{Bundle, Predicate, field};
use custody_evidence::verify::Report;

use super::Pack;
use crate::ledger::{FactConsumer, id_of};

/// Fails `report` if the pack misquotes a receipt. A pass is not recorded, so that the list of
/// checks in a stored case stays as it is.
pub(super) fn check(pack: &Pack, report: &mut Report) {
    let later = &pack.downstream.receipts;
    if !quotes_consumed(pack) || !later.iter().all(|call| quotes_call(pack, call)) {
        let detail = "it names other beliefs or later calls than were signed";
        report.add("pack quotes its receipts", false, detail);
    }
}

fn statement(bundle: &Json) -> Option<Json> {
    Bundle::envelope_in(bundle)?.payload_json().ok()
}

/// A list that the receipt withholds cannot be compared.
fn quotes_consumed(pack: &Pack) -> bool {
    let statement = statement(&pack.receipt).unwrap_or_default();
    let signed = Predicate::of(&statement).json(field::CONSUMED_FACT_IDS);
    let named = pack.consumed.facts.iter().map(id_of);
    let named: BTreeSet<_> =
        named.chain(pack.consumed.unknown.iter().map(String::as_str)).collect();
    signed.as_object().is_some()
        || named == signed.items().iter().filter_map(Json::as_str).collect()
}

/// A receipt that the pack lacks has its own check.
fn quotes_call(pack: &Pack, call: &FactConsumer) -> bool {
    let signed = pack.receipts.get(&call.receipt_id.to_string()).and_then(statement);
    signed.and_then(|it| Predicate::of(&it).summary()).is_none_or(|signed| {
        (signed.time, &signed.tool, signed.status) == (call.timestamp, &call.tool, call.status)
    })
}
