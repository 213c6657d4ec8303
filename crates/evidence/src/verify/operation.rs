//! Checks on a financial operation, and on the receipt that settles one.

use super::{Placement, Report, Subject, Verifier, structure};
use crate::operation::{Lookup, Status};
use crate::receipt::{self, RECEIPT_TYPE};
use crate::{Envelope, Json, Time};

/// What the reader asked of the receipt at hand is not asked again of the one that it embeds.
const DEMANDS: [&str; 4] = [
    "strict mode in force",
    "strict: call precommitted before forwarding",
    "tree head names the expected log",
    "log file root matches tree head",
];

fn status_of(operation: &Json) -> Option<Status> {
    operation["status"].as_str().and_then(Status::named)
}

pub(super) fn check(subject: &Subject<'_>, report: &mut Report) {
    let Some(operation) = subject.predicate.get("operation") else { return };
    report.add(
        "operation observed by gateway",
        subject.predicate["issuer"]["kind"] == "gateway",
        "",
    );
    if subject.has("reconciliation") {
        return;
    }
    let is_retry = operation["originalReceiptId"] != subject.predicate["receiptId"];
    let names = !is_retry || subject.status == Some(receipt::Status::Withheld);
    report.require("operation names this original receipt", names, "a retry must be withheld");
    let never_sent = !subject.is_forwarded();
    let awaits = is_retry
        || status_of(operation).is_some_and(|s| s.is_open() || (s == Status::Failed && never_sent));
    report.require(
        "operation awaits provider reconciliation",
        awaits,
        "only a provider read settles it",
    );
    report.add(
        "operation carries committed authorization",
        never_sent || subject.has("authorization"),
        "",
    );
}

/// Whether two records are of one operation. An id that either withholds is not compared.
pub(super) fn are_same(later: &Json, first: &Json) -> bool {
    let fixed = ["idempotencyKey", "lookupDigest", "originalReceiptId", "budget"];
    structure::is_operation(first)
        && fixed.into_iter().all(|name| later[name] == first[name])
        && later.get("id").zip(first.get("id")).is_none_or(|(later, first)| later == first)
}

impl Verifier {
    pub(super) fn check_reconciliation(&self, subject: &Subject<'_>, report: &mut Report) {
        let Some(link) = subject.predicate.get("reconciliation") else { return };
        let (original, lookup) = (&link["original"], &link["lookup"]);
        let first = self.check_original(original, report);
        let first = &first["predicate"];
        report.add("reconciliation links the original operation", links(subject, first), "");
        let as_promised = first["operation"]["lookupDigest"] == Json::from(lookup.digest());
        report.add("reconciliation lookup matches authorization", as_promised, "");
        let as_asked = subject.opened.hides(&["request", "args"])
            || lookup["args"].digest() == subject.opened.predicate["request"]["args"].digest();
        report.add("reconciliation lookup args match request", as_asked, "");
        let log_of = |placement| self.head_of(placement).map(|trusted| trusted.head.log);
        let earlier = Placement::read(original);
        let in_order = earlier.as_ref().is_some_and(|earlier| {
            let log = log_of(earlier);
            earlier.precedes(subject.placement) && log.is_some() && log == log_of(subject.placement)
        });
        report.add("reconciliation logged after original", in_order, "");
        check_outcome(subject, lookup, report);
    }

    /// Reports the checks of the embedded bundle, and returns its statement if an issuer signed it.
    fn check_original(&self, bundle: &Json, report: &mut Report) -> Json {
        let signed = Envelope::from_json(bundle["envelope"].clone()).map(|e| self.read_signed(&e));
        let signed = signed.ok().filter(|(_, signers)| !signers.is_empty());
        let statement = signed.map(|(statement, _)| statement).unwrap_or_default();
        let is_call =
            statement["predicate"].as_object().is_some_and(|p| p.get("reconciliation").is_none());
        let mut inner = match is_call {
            false => Report::default(),
            true if statement["predicateType"] == RECEIPT_TYPE => self.bundle(bundle),
            true => self.check_lone_authorization(bundle),
        };
        inner.checks.retain(|check| !DEMANDS.contains(&&*check.name));
        let verifies = inner.ok();
        for check in inner.checks {
            report.add(format!("reconciliation original {}", check.name), check.ok, check.detail);
        }
        report.add("reconciliation original evidence verifies", verifies, "");
        statement
    }
}

fn links(subject: &Subject<'_>, first: &Json) -> bool {
    let (own, began) = (subject.predicate, first["timestamp"].parse_str::<Time>());
    status_of(&first["operation"]).is_some_and(Status::is_open)
        && first["operation"]["originalReceiptId"] == first["receiptId"]
        && own["receiptId"] != first["receiptId"]
        && are_same(&own["operation"], &first["operation"])
        && ["principal", "agent", "tool", "delegation"]
            .into_iter()
            .all(|part| own[part] == first[part])
        && own["issuer"]["keyid"] == first["issuer"]["keyid"]
        && began.is_some()
        && began <= subject.time
}

fn check_outcome(subject: &Subject<'_>, lookup: &Json, report: &mut Report) {
    const PROVIDER_STATUS: &str = "reconciliation provider status";
    let (operation, execution) =
        (&subject.predicate["operation"], &subject.opened.predicate["execution"]);
    let status = status_of(operation).filter(|status| !status.is_open());
    let terminal = status.is_some()
        && subject.status == Some(receipt::Status::Executed)
        && execution["provenance"] == "observed";
    report.add("reconciliation records a terminal provider outcome", terminal, "");
    if subject.hides_result() {
        report.add(PROVIDER_STATUS, true, "the provider's record is withheld");
        return;
    }
    let read = lookup.decode::<Lookup>().ok().zip(operation["idempotencyKey"].parse_str());
    match read.map(|(lookup, key)| lookup.settlement(&execution["result"], key)) {
        Some(Ok(read)) => {
            let detail = format!("the record that the gateway read means {}", read.as_str());
            report.add(PROVIDER_STATUS, status == Some(read), detail)
        }
        Some(Err(why)) => report.add(PROVIDER_STATUS, false, why.to_string()),
        None => report.add(PROVIDER_STATUS, false, "the lookup or the operation is malformed"),
    };
}
