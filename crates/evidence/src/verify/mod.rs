//! The checks that an auditor runs, under the names that the `agent-custody` verifiers give them.
//!
//! A [`Verifier`] holds what its user trusts, and turns a bundle into a [`Report`]. It remembers the
//! grants and tree heads that it has checked, so that in bulk a receipt costs one signature check.

mod approval;
mod authorization;
mod busy_keys;
mod call;
mod delegation;
mod history;
mod log;
mod memo;
mod operation;
mod report;
mod structure;

use std::sync::Arc;

pub use history::History;
pub use log::LogCopy;
pub use report::{Check, Report};

use self::busy_keys::BusyKeys;
use self::log::{Placement, TrustedHead};
use self::memo::Memo;
use crate::capture::{self, Opened, Sources};
use crate::grant::Grant;
use crate::receipt::{self, Bundle, Status};
use crate::trust::{Role, Trust};
use crate::upstream::Provider;
use crate::{Digest, Envelope, Json, Object, Secret, Time};

/// What a verifier is given besides keys.
#[derive(Debug, Default)]
pub struct Options {
    /// The secrets with which providers sign their deliveries.
    pub provider_secrets: Vec<(Provider, Secret)>,
    /// Capture keys, current and retired.
    pub capture_keys: Vec<capture::Key>,
    /// A copy of the log, whose roots must match the heads.
    pub log: Option<LogCopy>,
    /// Whether a receipt must come from a gateway in strict mode.
    pub require_strict: bool,
}

/// Checks evidence against one set of trusted keys. Threads may share it.
#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    options: Options,
    busy_keys: BusyKeys,
    grants: Memo<Result<Arc<Grant>, String>>,
    heads: Memo<Option<TrustedHead>>,
}

/// A statement whose signature and structure were checked, with its place in the log.
struct Subject<'a> {
    envelope: &'a Envelope,
    statement: &'a Json,
    /// As it was signed.
    predicate: &'a Object,
    /// With what the verifier could open.
    opened: Opened<'a>,
    signers: &'a [Digest],
    time: Option<Time>,
    /// An authorization has none.
    status: Option<Status>,
    placement: &'a Placement,
}

impl Subject<'_> {
    fn is_forwarded(&self) -> bool {
        self.status.is_some_and(Status::is_forwarded)
    }

    fn has_result(&self) -> bool {
        matches!(self.status, Some(Status::Executed | Status::Failed))
    }

    fn has(&self, part: &str) -> bool {
        self.predicate.get(part).is_some()
    }

    /// Whether the result is unknown, but for its `_meta`, which no check reads.
    fn hides_result(&self) -> bool {
        let mut hidden = self.opened.hidden(&["execution", "result"]);
        hidden.any(|path| !path.is_within(&["execution", "result", "_meta"]))
    }

    fn issuer_signed(&self) -> bool {
        self.predicate["issuer"]["keyid"].parse_str().is_some_and(|id| self.signers.contains(&id))
    }
}

impl Verifier {
    /// A verifier that has keys and nothing else.
    pub fn new(trust: Trust) -> Self {
        Self::with_options(trust, Options::default())
    }

    /// A verifier with `options`.
    pub fn with_options(trust: Trust, options: Options) -> Self {
        let busy_keys = BusyKeys::among(trust.keys.iter().map(|entry| entry.key));
        Self { trust, options, busy_keys, grants: Memo::default(), heads: Memo::default() }
    }

    /// Whom this verifier believes.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// Checks the content of a receipt's file, whatever it holds.
    pub fn bundle(&self, bundle: &Json) -> Report {
        self.disclosed(bundle, None)
    }

    /// Like [`Verifier::bundle`], with a disclosure of withheld values.
    pub fn disclosed(&self, bundle: &Json, disclosure: Option<&Json>) -> Report {
        let envelope = Envelope::from_json(bundle["envelope"].clone()).ok();
        self.check_receipt(envelope.as_ref(), Placement::read(bundle), disclosure)
    }

    /// Checks a receipt that was already parsed.
    pub fn receipt(&self, bundle: &Bundle) -> Report {
        self.check_receipt(Some(&bundle.envelope), Some(Placement::from(&bundle.proof)), None)
    }

    /// Checks that an issuer signed a statement of any type, and that it is in the log.
    pub fn statement(&self, bundle: &Bundle) -> Report {
        let mut report = Report::default();
        let (statement, signers) = self.read_signed(&bundle.envelope);
        if report.signed("statement signature (issuer key)", "issuer", signers.first()) {
            let placement = Placement::from(&bundle.proof);
            self.check_logged(&bundle.envelope, &placement, &mut report);
            report.statement = statement;
        }
        report
    }

    /// The payload of `envelope`, and the issuers who signed it and were valid at its time.
    fn read_signed(&self, envelope: &Envelope) -> (Json, Vec<Digest>) {
        let statement = envelope.payload_json().unwrap_or_default();
        let time = statement["predicate"]["timestamp"].parse_str();
        let signers = self.signers(envelope, Role::Issuer, time);
        (statement, signers)
    }

    /// The keys that signed `envelope`, of those trusted in `role` at `time`.
    fn signers(&self, envelope: &Envelope, role: Role, time: Option<Time>) -> Vec<Digest> {
        envelope.signers_by(&self.trust.keys_at(role, time), |key, message, signature| {
            self.busy_keys.verifies(key, message, signature)
        })
    }

    fn check_receipt(
        &self,
        envelope: Option<&Envelope>,
        placement: Option<Placement>,
        disclosure: Option<&Json>,
    ) -> Report {
        let mut report = Report::default();
        let (statement, signers) = envelope.map(|e| self.read_signed(e)).unwrap_or_default();
        let signed = report.signed("receipt signature (issuer key)", "issuer", signers.first());
        let Some(envelope) = envelope.filter(|_| signed) else { return report };
        let typed = is_statement(envelope, &statement, receipt::RECEIPT_TYPE);
        if !report.require("receipt payload type", typed, "it is not a receipt of version 0.2") {
            return report;
        }
        let is_ours = |given: &&Json| given["receiptId"] == statement["predicate"]["receiptId"];
        let sources =
            Sources { keys: &self.options.capture_keys, disclosure: disclosure.filter(is_ours) };
        let subject = structure::read(envelope, &statement, &signers, placement.as_ref(), sources);
        if let Some(subject) = report.passes("structural parts in clear", subject) {
            if disclosure.is_some() {
                let ours = sources.disclosure.is_some();
                report.require("disclosure names this receipt", ours, "it has another receiptId");
            }
            self.check_subject(&subject, &mut report);
            report.keep(subject.opened);
        }
        report.statement = statement;
        report
    }

    fn check_subject(&self, subject: &Subject<'_>, report: &mut Report) {
        call::check_issuer(subject, report);
        self.check_delegation(subject, report);
        self.check_approval(subject, report);
        call::check_digests(subject, report);
        self.check_upstream(subject, report);
        call::check_policy(subject, report);
        operation::check(subject, report);
        self.check_authorization(subject, report);
        self.check_reconciliation(subject, report);
        if self.options.require_strict {
            call::check_strict(subject, report);
        }
        self.check_logged(subject.envelope, subject.placement, report);
    }
}

fn is_statement(envelope: &Envelope, statement: &Json, predicate_type: &str) -> bool {
    envelope.payload_type() == receipt::PAYLOAD_TYPE
        && statement["_type"] == receipt::STATEMENT_TYPE
        && statement["predicateType"] == predicate_type
}
