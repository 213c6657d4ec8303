//! Checks on the human approval of a call.

use std::collections::BTreeSet;

use super::{CallStatement, Report, Verifier, structure};
use crate::approval::{ActionFields, Approval, ApprovalError, Call};
use crate::receipt::field::*;
use crate::receipt::{ApprovalStatus, Predicate};
use crate::trust::Role;
use crate::{Envelope, Json, Time};

const SIGNATURES: &str = "approval signatures (human keys)";
const BINDING: &str = "approval payload binding";
const IN_TIME: &str = "approval valid at forward time";
const CONSISTENT: &str = "approval consistent with execution";

/// An approval, and the trusted approvers who signed it.
struct SignedApproval {
    approval: Approval,
    trusted: BTreeSet<String>,
}

impl Verifier {
    pub(super) fn check_approval(&self, subject: &CallStatement<'_>, report: &mut Report) {
        let record = subject.opened.view();
        if !record.has(APPROVAL) {
            return;
        }
        if !subject.is_forwarded() {
            report.add(CONSISTENT, true, "the call was not forwarded");
            return;
        }
        let names_signers = if subject.opened.hides(APPROVAL_ENVELOPE.path()) {
            check_withheld(subject, report);
            true
        } else {
            self.check_envelope(subject, record, report)
        };
        let times =
            [subject.time, record.get(APPROVAL_CHECKED_AT), record.get(APPROVAL_CONSUMED_AT)];
        let consistent = is_approved(record) && names_signers && are_in_order(times);
        report.require(CONSISTENT, consistent, "the record's status, approvers or times are wrong");
    }

    /// Checks the approval's envelope. Returns false if the record names other approvers than signed
    /// it.
    fn check_envelope(
        &self,
        subject: &CallStatement<'_>,
        record: Predicate<'_>,
        report: &mut Report,
    ) -> bool {
        let signed = match self.read_approval(record.json(APPROVAL_ENVELOPE)) {
            Ok(signed) => signed,
            Err(error) => return !report.add(SIGNATURES, false, error.to_string()),
        };
        let (found, required) = (signed.trusted.len(), required(record));
        report.add(
            SIGNATURES,
            found >= required,
            match found {
                0 => format!("0 of {required} trusted approvers; trust each approver's key, as with --approval-key"),
                _ => format!("{found} of {required} trusted approvers"),
            },
        );
        let in_time = |field| record.get(field).map_or(Ok(()), |time| signed.approval.covers(time));
        report.passes(BINDING, binds(&signed.approval, subject).and(in_time(APPROVAL_CONSUMED_AT)));
        report.passes(IN_TIME, in_time(APPROVAL_CHECKED_AT).and(in_time(APPROVAL_CONSUMED_AT)));
        let entries = record.json(APPROVAL_ENVELOPE)["signatures"].items().iter();
        texts(entries.map(|entry| &entry["keyid"])) == approvers(record)
    }

    /// Whether the approval was valid when the call was authorized. `earlier` is the authorization's
    /// predicate.
    pub(super) fn was_approved(&self, subject: &CallStatement<'_>, earlier: Predicate<'_>) -> bool {
        let (signed, opened) = (subject.predicate, &subject.opened);
        let checked = earlier.get(APPROVAL_CHECKED_AT);
        let times = [subject.time, checked, signed.get(APPROVAL_CHECKED_AT)];
        if !structure::is_approval(earlier) || !is_approved(earlier) || !are_in_order(times) {
            return false;
        }
        let envelope = match earlier.agrees_with(signed, APPROVAL_ENVELOPE) {
            true if opened.hides(APPROVAL_ENVELOPE.path()) => return opened.notes(ARGS.path()),
            true => opened.view().json(APPROVAL_ENVELOPE),
            false => earlier.json(APPROVAL_ENVELOPE),
        };
        self.read_approval(envelope).is_ok_and(|signed| {
            approvers(earlier).is_subset(&signed.trusted)
                && checked.is_some_and(|time| signed.approval.covers(time).is_ok())
        })
    }

    fn read_approval(&self, envelope: &Json) -> Result<SignedApproval, ApprovalError> {
        let envelope = Envelope::from_json(envelope.clone()).map_err(|_| ApprovalError::Missing)?;
        let approval = Approval::read(&envelope)?;
        let keys = self.trust.keys_at(Role::Approval, Some(approval.issued_at));
        let trusted = envelope.signers(&keys).iter().map(ToString::to_string).collect();
        Ok(SignedApproval { approval, trusted })
    }
}

fn check_withheld(subject: &CallStatement<'_>, report: &mut Report) {
    const UNCHECKED: &str = "committed, not checked; a capture key or a disclosure opens it";
    // If all arguments are in clear, the only reason to withhold the envelope is to hide that there
    // is none.
    if subject.opened.notes(ARGS.path()) {
        report.add(SIGNATURES, true, UNCHECKED);
    } else {
        report.add(SIGNATURES, false, "the envelope is withheld, though no argument is");
    }
    report.add(BINDING, true, UNCHECKED);
    report.add(IN_TIME, true, UNCHECKED);
}

fn binds(approval: &Approval, subject: &CallStatement<'_>) -> Result<(), ApprovalError> {
    let record = subject.opened.view();
    let fields = record.json(APPROVAL_FIELDS).decode::<ActionFields>().ok();
    let call = Call {
        principal: record.get(PRINCIPAL_ID).unwrap_or_default(),
        agent: record.get(AGENT_ID).unwrap_or_default(),
        tool: record.get(TOOL_NAME).unwrap_or_default(),
        args: record.json(ARGS),
        fields: fields.as_ref(),
    };
    if subject.opened.hides(ARGS.path()) { approval.names(&call) } else { approval.binds(&call) }
}

/// Whether the record has the status `approved`, and names enough distinct approvers.
fn is_approved(record: Predicate<'_>) -> bool {
    let named = record.json(APPROVAL_KEYIDS).items().len();
    record.get(APPROVAL_STATUS) == Some(ApprovalStatus::Approved)
        && approvers(record).len() == named
        && named >= required(record)
}

fn required(record: Predicate<'_>) -> usize {
    if record.get(APPROVAL_REQUIRED) == Some(1) { 1 } else { 2 }
}

fn approvers(record: Predicate<'_>) -> BTreeSet<String> {
    texts(record.json(APPROVAL_KEYIDS).items().iter())
}

fn texts<'a>(values: impl Iterator<Item = &'a Json>) -> BTreeSet<String> {
    values.map(|value| value.as_str().unwrap_or_default().to_owned()).collect()
}

/// Whether all times are known and in order. `None` sorts first, so only the first needs a test of
/// its own.
fn are_in_order(times: [Option<Time>; 3]) -> bool {
    times[0].is_some() && times.is_sorted()
}
