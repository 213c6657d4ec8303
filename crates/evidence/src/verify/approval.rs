//! Checks on the human approval of a call.

use std::collections::BTreeSet;

use super::{Report, Subject, Verifier, structure};
use crate::approval::{ActionFields, Approval, ApprovalError, Call};
use crate::trust::Role;
use crate::{Envelope, Json, Time};

const SIGNATURES: &str = "approval signatures (human keys)";
const BINDING: &str = "approval payload binding";
const IN_TIME: &str = "approval valid at forward time";
const CONSISTENT: &str = "approval consistent with execution";

const ARGS: &[&str] = &["request", "args"];
const ENVELOPE: &[&str] = &["approval", "envelope"];

/// An approval, and the trusted approvers who signed it.
struct Signed {
    approval: Approval,
    trusted: BTreeSet<String>,
}

impl Verifier {
    pub(super) fn check_approval(&self, subject: &Subject<'_>, report: &mut Report) {
        let Some(record) = subject.opened.predicate.get("approval") else { return };
        if !subject.is_forwarded() {
            report.add(CONSISTENT, true, "the call was not forwarded");
            return;
        }
        let names_signers = if subject.opened.hides(ENVELOPE) {
            check_withheld(subject, report);
            true
        } else {
            self.check_envelope(subject, record, report)
        };
        let times =
            [subject.time, record["checkedAt"].parse_str(), record["consumedAt"].parse_str()];
        let consistent = is_approved(record) && names_signers && are_in_order(times);
        report.require(CONSISTENT, consistent, "the record's status, approvers or times are wrong");
    }

    /// Returns whether the record names exactly the envelope's signers, or there is no envelope to say.
    fn check_envelope(&self, subject: &Subject<'_>, record: &Json, report: &mut Report) -> bool {
        let signed = match self.read_approval(&record["envelope"]) {
            Ok(signed) => signed,
            Err(error) => return !report.add(SIGNATURES, false, error.to_string()),
        };
        let (found, required) = (signed.trusted.len(), required(record));
        report.add(
            SIGNATURES,
            found >= required,
            format!("{found} of {required} trusted approvers"),
        );
        let in_time =
            |name| record[name].parse_str().map_or(Ok(()), |time| signed.approval.covers(time));
        report.passes(BINDING, binds(&signed.approval, subject, record).and(in_time("consumedAt")));
        report.passes(IN_TIME, in_time("checkedAt").and(in_time("consumedAt")));
        let entries = record["envelope"]["signatures"].items().iter();
        texts(entries.map(|entry| &entry["keyid"])) == approvers(record)
    }

    /// Whether the approval held when the call was authorized. `earlier` is the authorization's record.
    pub(super) fn was_approved(&self, subject: &Subject<'_>, earlier: &Json) -> bool {
        let (signed, opened) = (&subject.predicate["approval"], &subject.opened);
        let checked = earlier["checkedAt"].parse_str();
        let times = [subject.time, checked, signed["checkedAt"].parse_str()];
        if !structure::is_approval(earlier) || !is_approved(earlier) || !are_in_order(times) {
            return false;
        }
        let envelope = match earlier["envelope"] == signed["envelope"] {
            true if opened.hides(ENVELOPE) => return opened.notes(ARGS),
            true => &opened.predicate["approval"]["envelope"],
            false => &earlier["envelope"],
        };
        self.read_approval(envelope).is_ok_and(|signed| {
            approvers(earlier).is_subset(&signed.trusted)
                && checked.is_some_and(|time| signed.approval.covers(time).is_ok())
        })
    }

    fn read_approval(&self, envelope: &Json) -> Result<Signed, ApprovalError> {
        let envelope = Envelope::from_json(envelope.clone()).map_err(|_| ApprovalError::Missing)?;
        let approval = Approval::read(&envelope)?;
        let keys = self.trust.keys_at(Role::Approval, Some(approval.issued_at));
        let trusted = envelope.signers(&keys).iter().map(ToString::to_string).collect();
        Ok(Signed { approval, trusted })
    }
}

fn check_withheld(subject: &Subject<'_>, report: &mut Report) {
    const UNCHECKED: &str = "committed, not checked; a capture key or a disclosure opens it";
    // With all arguments in clear, withholding the envelope would hide nothing but its absence.
    if subject.opened.notes(ARGS) {
        report.add(SIGNATURES, true, UNCHECKED);
    } else {
        report.add(SIGNATURES, false, "the envelope is withheld, though no argument is");
    }
    report.add(BINDING, true, UNCHECKED);
    report.add(IN_TIME, true, UNCHECKED);
}

fn binds(approval: &Approval, subject: &Subject<'_>, record: &Json) -> Result<(), ApprovalError> {
    let predicate = &subject.opened.predicate;
    let text = |part: &str, name: &str| predicate[part][name].as_str().unwrap_or_default();
    let fields = record["fields"].decode::<ActionFields>().ok();
    let call = Call {
        principal: text("principal", "id"),
        agent: text("agent", "id"),
        tool: text("tool", "name"),
        args: &predicate["request"]["args"],
        fields: fields.as_ref(),
    };
    if subject.opened.hides(ARGS) { approval.names(&call) } else { approval.binds(&call) }
}

/// Whether the record says so, and names enough distinct approvers.
fn is_approved(record: &Json) -> bool {
    let named = record["approverKeyids"].items().len();
    record["status"] == "approved" && approvers(record).len() == named && named >= required(record)
}

fn required(record: &Json) -> usize {
    if record["requiredApprovers"].as_u64() == Some(1) { 1 } else { 2 }
}

fn approvers(record: &Json) -> BTreeSet<String> {
    texts(record["approverKeyids"].items().iter())
}

fn texts<'a>(values: impl Iterator<Item = &'a Json>) -> BTreeSet<String> {
    values.map(|value| value.as_str().unwrap_or_default().to_owned()).collect()
}

/// `None` sorts first, so only the first time needs to be known to be there.
fn are_in_order(times: [Option<Time>; 3]) -> bool {
    times[0].is_some() && times.is_sorted()
}
