//! Checks on the statement that was logged before a call went out.

use super::{Placement, Report, Subject, Verifier, call, is_statement, operation, structure};
use crate::capture::{Sources, State};
use crate::receipt::AUTHORIZATION_TYPE;
use crate::{Envelope, Json};

const SIGNATURE: &str = "authorization signature (issuer key)";

/// What an authorization and its receipt must agree on.
const SAME_CALL: [&[&str]; 6] = [
    &["subject"],
    &["predicate", "receiptId"],
    &["predicate", "tool", "name"],
    &["predicate", "request", "argsDigest"],
    &["predicate", "agent", "id"],
    &["predicate", "principal", "id"],
];

impl Verifier {
    /// Checks the authorization that a receipt embeds.
    pub(super) fn check_authorization(&self, subject: &Subject<'_>, report: &mut Report) {
        let Some(bundle) = subject.predicate.get("authorization") else { return };
        let envelope = Envelope::from_json(bundle["envelope"].clone()).ok();
        let (statement, signers) =
            envelope.as_ref().map(|e| self.read_signed(e)).unwrap_or_default();
        let issuer = subject.predicate["issuer"]["keyid"].parse_str();
        report.signed(SIGNATURE, "issuer", issuer.filter(|id| signers.contains(id)).as_ref());

        let earlier = &statement["predicate"];
        let names =
            envelope.as_ref().is_some_and(|e| is_statement(e, &statement, AUTHORIZATION_TYPE))
                && SAME_CALL.iter().all(|path| statement.at(*path) == subject.statement.at(*path))
                && lets_through(&earlier["policy"]);
        report.require("authorization names this call", names, "it does not allow this very call");
        self.check_repeated_parts(subject, earlier, report);

        let placement = Placement::read(bundle);
        let head = placement.as_ref().and_then(|placement| self.head_of(placement));
        self.report_head("authorization tree head signature", head.as_ref(), report);
        let (Some(placement), Some(head)) = (placement, head) else { return };
        let included =
            envelope.is_some_and(|e| head.head.includes(&e.leaf_hash(), &placement.inclusion));
        report.add("authorization log inclusion proof", included, placement.describe());
        // Positions in two different logs say nothing about order.
        let same_log =
            self.head_of(subject.placement).is_none_or(|own| own.head.log == head.head.log);
        let before = same_log && placement.precedes(subject.placement);
        report.require(
            "authorization logged before execution",
            before,
            "it is not an earlier leaf of the same log",
        );
    }

    fn check_repeated_parts(&self, subject: &Subject<'_>, earlier: &Json, report: &mut Report) {
        let either_has = |part| subject.has(part) || earlier.get(part).is_some();
        if either_has("approval") {
            let (before, after) = (&earlier["approval"], &subject.predicate["approval"]);
            let is_same = |name| before.get(name) == after.get(name);
            let carries = ["envelope", "requiredApprovers", "fields"].into_iter().all(is_same);
            report.require("authorization carries this approval", carries, "the two differ");
            if subject.is_forwarded() {
                report.add(
                    "authorization approval was valid",
                    self.was_approved(subject, before),
                    "",
                );
            }
        }
        if either_has("operation") {
            let (before, after) = (&earlier["operation"], &subject.predicate["operation"]);
            let names = before["status"] == "submitted" && operation::are_same(after, before);
            report.require("authorization names this operation", names, "the two differ");
        }
    }

    /// Checks the authorization that stands in for an operation's receipt, which was never written.
    pub(super) fn check_lone_authorization(&self, bundle: &Json) -> Report {
        let mut report = Report::default();
        let envelope = Envelope::from_json(bundle["envelope"].clone()).ok();
        let (statement, signers) =
            envelope.as_ref().map(|e| self.read_signed(e)).unwrap_or_default();
        let envelope = envelope.filter(|e| is_statement(e, &statement, AUTHORIZATION_TYPE));
        let signed = report.signed(SIGNATURE, "issuer", envelope.as_ref().and(signers.first()));
        let Some(envelope) = envelope.filter(|_| signed) else { return report };
        let placement = Placement::read(bundle);
        let sources = Sources { keys: &self.options.capture_keys, disclosure: None };
        let subject = structure::read(&envelope, &statement, &signers, placement.as_ref(), sources);
        let Some(subject) = report.passes("structural parts in clear", subject) else {
            return report;
        };

        let (predicate, policy) = (subject.predicate, &subject.predicate["policy"]);
        let by_gateway = predicate["issuer"]["kind"] == "gateway" && subject.issuer_signed();
        report.add("authorization issued by the gateway", by_gateway, "");
        let submitted = predicate["operation"]["status"] == "submitted";
        report.add("authorization operation is submitted", submitted, "");
        let permits =
            lets_through(policy) && (policy["decision"] == "deny" || call::has_no_errors(policy));
        report.add("authorization permits the original call", permits, "");
        self.check_delegation(&subject, &mut report);
        let sound =
            subject.opened.paths.iter().all(|(_, state)| !matches!(state, State::Faulty(_)));
        report.add("captured commitments are well formed", sound, "");
        call::check_args_digest(&subject, &mut report);
        let head = self.head_of(subject.placement);
        self.report_head("tree head signature", head.as_ref(), &mut report);
        if let Some(head) = head {
            let included = head.head.includes(&envelope.leaf_hash(), &subject.placement.inclusion);
            report.add("log inclusion proof", included, subject.placement.describe());
        }
        report
    }
}

/// An allow, or a deny that observe mode only recorded.
fn lets_through(policy: &Json) -> bool {
    policy["decision"] == "allow" || policy["enforced"].as_bool() == Some(false)
}
