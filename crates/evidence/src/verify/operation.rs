//! Checks on a financial operation, and on the receipt that settles one.

use super::{CallStatement, LogPosition, Report, Verifier, structure};
use crate::Json;
use crate::operation::{Lookup, Status};
use crate::receipt::field::*;
use crate::receipt::{self, Bundle, Predicate, Provenance, RECEIPT_TYPE};

/// These checks apply only to the receipt that is being verified, and not to the one that it embeds.
const OUTER_ONLY_CHECKS: [&str; 4] = [
    "strict mode in force",
    "strict: call precommitted before forwarding",
    "tree head names the expected log",
    "log file root matches tree head",
];

pub(super) fn check(subject: &CallStatement<'_>, report: &mut Report) {
    let predicate = subject.predicate;
    if !predicate.has(OPERATION) {
        return;
    }
    report.add("operation observed by gateway", predicate.is_from_gateway(), "");
    if predicate.has(RECONCILIATION) {
        return;
    }
    let is_retry = predicate.json(OPERATION_ORIGINAL_ID) != predicate.json(RECEIPT_ID);
    let names = !is_retry || subject.status == Some(receipt::Status::Withheld);
    report.require("operation names this original receipt", names, "a retry must be withheld");
    let never_sent = !subject.is_forwarded();
    let is_unsettled = is_retry
        || predicate
            .get(OPERATION_STATUS)
            .is_some_and(|s| s.is_open() || (s == Status::Failed && never_sent));
    let why = "only a provider read settles it";
    report.require("operation awaits provider reconciliation", is_unsettled, why);
    let is_authorized = never_sent || predicate.has(AUTHORIZATION);
    report.add("operation carries committed authorization", is_authorized, "");
}

/// Whether two records are of one operation. An id that either withholds is not compared.
pub(super) fn are_same(later: Predicate<'_>, first: Predicate<'_>) -> bool {
    structure::is_operation(first)
        && later.agrees_with(first, OPERATION_KEY)
        && later.agrees_with(first, OPERATION_LOOKUP_DIGEST)
        && later.agrees_with(first, OPERATION_ORIGINAL_ID)
        && later.agrees_with(first, OPERATION_BUDGET)
        && later.find(OPERATION_ID).zip(first.find(OPERATION_ID)).is_none_or(|(a, b)| a == b)
}

impl Verifier {
    pub(super) fn check_reconciliation(&self, subject: &CallStatement<'_>, report: &mut Report) {
        let predicate = subject.predicate;
        if !predicate.has(RECONCILIATION) {
            return;
        }
        let (original, lookup) =
            (predicate.json(RECONCILIATION_ORIGINAL), predicate.json(RECONCILIATION_LOOKUP));
        let first = self.check_original_call(original, report);
        let first = Predicate::of(&first);
        report.add(
            "reconciliation links the original operation",
            links_to_original(subject, first),
            "",
        );
        let is_authorized_lookup =
            *first.json(OPERATION_LOOKUP_DIGEST) == Json::from(lookup.digest());
        report.add("reconciliation lookup matches authorization", is_authorized_lookup, "");
        let has_same_args = subject.opened.hides(ARGS.path())
            || predicate.json(RECONCILIATION_ARGS).digest()
                == subject.opened.view().json(ARGS).digest();
        report.add("reconciliation lookup args match request", has_same_args, "");
        let log_of = |position| self.head_of(position).map(|trusted| trusted.head.log);
        let earlier = LogPosition::read(original);
        let in_order = earlier.as_ref().is_some_and(|earlier| {
            let log = log_of(earlier);
            earlier.precedes(subject.position) && log.is_some() && log == log_of(subject.position)
        });
        report.add("reconciliation logged after original", in_order, "");
        check_outcome(subject, lookup, report);
    }

    /// Reports the checks of the embedded bundle, and returns its statement if an issuer signed it.
    fn check_original_call(&self, bundle: &Json, report: &mut Report) -> Json {
        let signed = Bundle::envelope_in(bundle).map(|e| self.read_signed(&e));
        let signed = signed.filter(|(_, signers)| !signers.is_empty());
        let statement = signed.map(|(statement, _)| statement).unwrap_or_default();
        let is_call = receipt::predicate_json(&statement)
            .as_object()
            .is_some_and(|it| !Predicate(it).has(RECONCILIATION));
        let mut inner = match is_call {
            false => Report::default(),
            true if receipt::predicate_type(&statement) == RECEIPT_TYPE => self.bundle(bundle),
            true => self.check_lone_authorization(bundle),
        };
        inner.checks.retain(|check| !OUTER_ONLY_CHECKS.contains(&&*check.name));
        let verifies = inner.ok();
        for check in inner.checks {
            report.add(format!("reconciliation original {}", check.name), check.ok, check.detail);
        }
        report.add("reconciliation original evidence verifies", verifies, "");
        statement
    }
}

fn links_to_original(subject: &CallStatement<'_>, first: Predicate<'_>) -> bool {
    let (own, began) = (subject.predicate, first.get(TIMESTAMP));
    first.get(OPERATION_STATUS).is_some_and(Status::is_open)
        && first.json(OPERATION_ORIGINAL_ID) == first.json(RECEIPT_ID)
        && !own.agrees_with(first, RECEIPT_ID)
        && are_same(own, first)
        && [PRINCIPAL, AGENT, TOOL, DELEGATION].into_iter().all(|part| own.agrees_with(first, part))
        && own.agrees_with(first, ISSUER_KEYID)
        && began.is_some()
        && began <= subject.time
}

fn check_outcome(subject: &CallStatement<'_>, lookup: &Json, report: &mut Report) {
    const PROVIDER_STATUS: &str = "reconciliation provider status";
    let (signed, opened) = (subject.predicate, subject.opened.view());
    let status = signed.get(OPERATION_STATUS).filter(|status| !status.is_open());
    let terminal = status.is_some()
        && subject.status == Some(receipt::Status::Executed)
        && opened.get(EXECUTION_PROVENANCE) == Some(Provenance::Observed);
    report.add("reconciliation records a terminal provider outcome", terminal, "");
    if subject.hides_result() {
        report.add(PROVIDER_STATUS, true, "the provider's record is withheld");
        return;
    }
    let read = lookup.decode::<Lookup>().ok().zip(signed.get(OPERATION_KEY));
    match read.map(|(lookup, key)| lookup.settlement(opened.json(RESULT), key)) {
        Some(Ok(read)) => {
            let detail = format!("the record that the gateway read means {}", read.as_str());
            report.add(PROVIDER_STATUS, status == Some(read), detail)
        }
        Some(Err(why)) => report.add(PROVIDER_STATUS, false, why.to_string()),
        None => report.add(PROVIDER_STATUS, false, "the lookup or the operation is malformed"),
    };
}
