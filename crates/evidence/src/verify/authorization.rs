//! Checks on the authorization that was logged before a call was forwarded.

use super::{CallStatement, LogPosition, Report, Verifier, call, operation, structure};
use crate::Json;
use crate::capture::{OpenWith, PathState};
use crate::operation::Status::Submitted;
use crate::receipt::field::*;
use crate::receipt::{self, AUTHORIZATION_TYPE, Bundle, Decision, Predicate, is_statement};

const SIGNATURE: &str = "authorization signature (issuer key)";

/// What an authorization and its receipt must agree on.
const SAME_CALL: [Field; 5] = [
    RECEIPT_ID.untyped(),
    TOOL_NAME.untyped(),
    ARGS_DIGEST.untyped(),
    AGENT_ID.untyped(),
    PRINCIPAL_ID.untyped(),
];

impl Verifier {
    /// Checks the authorization that a receipt embeds.
    pub(super) fn check_authorization(&self, subject: &CallStatement<'_>, report: &mut Report) {
        let Some(bundle) = subject.predicate.find(AUTHORIZATION) else { return };
        let envelope = Bundle::envelope_in(bundle);
        let (statement, signers) =
            envelope.as_ref().map(|e| self.read_signed(e)).unwrap_or_default();
        let issuer = subject.predicate.get(ISSUER_KEYID);
        report.signed(SIGNATURE, "issuer", issuer.filter(|id| signers.contains(id)).as_ref());

        let earlier = Predicate::of(&statement);
        let names =
            envelope.as_ref().is_some_and(|e| is_statement(e, &statement, AUTHORIZATION_TYPE))
                && receipt::have_same_subject(&statement, subject.statement)
                && SAME_CALL.iter().all(|field| earlier.agrees_with(subject.predicate, *field))
                && permits_forwarding(earlier);
        report.require("authorization names this call", names, "it does not allow this very call");
        self.check_repeated_parts(subject, earlier, report);

        let position = LogPosition::read(bundle);
        let head = position.as_ref().and_then(|position| self.head_of(position));
        self.report_head("authorization tree head signature", head.as_ref(), report);
        let (Some(position), Some(head)) = (position, head) else { return };
        let included =
            envelope.is_some_and(|e| head.head.includes(&e.leaf_hash(), &position.inclusion));
        report.add("authorization log inclusion proof", included, position.describe());
        // Positions in two different logs say nothing about order.
        let same_log =
            self.head_of(subject.position).is_none_or(|own| own.head.log == head.head.log);
        let before = same_log && position.precedes(subject.position);
        report.require(
            "authorization logged before execution",
            before,
            "it is not an earlier leaf of the same log",
        );
    }

    fn check_repeated_parts(
        &self,
        subject: &CallStatement<'_>,
        earlier: Predicate<'_>,
        report: &mut Report,
    ) {
        let either_has = |part| subject.predicate.has(part) || earlier.has(part);
        if either_has(APPROVAL) {
            let fixed = [APPROVAL_ENVELOPE, APPROVAL_REQUIRED.untyped(), APPROVAL_FIELDS];
            let carries = fixed.iter().all(|it| earlier.find(*it) == subject.predicate.find(*it));
            report.require("authorization carries this approval", carries, "the two differ");
            if subject.is_forwarded() {
                let was_valid = self.was_approved(subject, earlier);
                report.add("authorization approval was valid", was_valid, "");
            }
        }
        if either_has(OPERATION) {
            let names = earlier.get(OPERATION_STATUS) == Some(Submitted)
                && operation::are_same(subject.predicate, earlier);
            report.require("authorization names this operation", names, "the two differ");
        }
    }

    /// Checks the authorization that stands in for an operation's receipt, which was never written.
    pub(super) fn check_lone_authorization(&self, bundle: &Json) -> Report {
        let mut report = Report::default();
        let envelope = Bundle::envelope_in(bundle);
        let (statement, signers) =
            envelope.as_ref().map(|e| self.read_signed(e)).unwrap_or_default();
        let envelope = envelope.filter(|e| is_statement(e, &statement, AUTHORIZATION_TYPE));
        let signed = report.signed(SIGNATURE, "issuer", envelope.as_ref().and(signers.first()));
        let Some(envelope) = envelope.filter(|_| signed) else { return report };
        let position = LogPosition::read(bundle);
        let open_with = OpenWith { keys: &self.options.capture_keys, disclosure: None };
        let subject =
            structure::read(&envelope, &statement, &signers, position.as_ref(), open_with);
        let Some(subject) = report.passes("structural parts in clear", subject) else {
            return report;
        };

        let predicate = subject.predicate;
        let by_gateway = predicate.is_from_gateway() && subject.issuer_signed();
        report.add("authorization issued by the gateway", by_gateway, "");
        let submitted = predicate.get(OPERATION_STATUS) == Some(Submitted);
        report.add("authorization operation is submitted", submitted, "");
        let permits = permits_forwarding(predicate)
            && (predicate.get(POLICY_DECISION) == Some(Decision::Deny)
                || call::has_no_errors(predicate));
        report.add("authorization permits the original call", permits, "");
        self.check_delegation(&subject, &mut report);
        let are_well_formed =
            subject.opened.paths.iter().all(|(_, state)| !matches!(state, PathState::Invalid(_)));
        report.add("captured commitments are well formed", are_well_formed, "");
        call::check_args_digest(&subject, &mut report);
        let head = self.head_of(subject.position);
        self.report_head("tree head signature", head.as_ref(), &mut report);
        if let Some(head) = head {
            let included = head.head.includes(&envelope.leaf_hash(), &subject.position.inclusion);
            report.add("log inclusion proof", included, subject.position.describe());
        }
        report
    }
}

/// Whether the decision is an allow, or a deny that observe mode only recorded.
fn permits_forwarding(predicate: Predicate<'_>) -> bool {
    predicate.get(POLICY_DECISION) == Some(Decision::Allow)
        || predicate.get(POLICY_ENFORCED) == Some(false)
}
