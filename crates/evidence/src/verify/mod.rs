//! The checks that an auditor runs, under the names that the `agent-custody` verifiers give them.
//!
//! A [`Verifier`] holds what its user trusts, and turns a bundle into a [`Report`]. It remembers the
//! grants and tree heads that it has checked, so that in bulk a receipt costs one signature check.

mod approval;
mod authorization;

mod cache;
mod call;
mod consistency;
mod delegation;
mod log;
mod operation;
mod report;
mod structure;

use std::sync::Arc;

pub use consistency::History;
pub use log::LogCopy;
pub use report::{Check, Report};

use self::cache::Cache;
use self::log::{LogPosition, TrustedHead};
use crate::capture::{self, OpenWith, Opened};
use crate::grant::Grant;
use crate::receipt::field::*;
use crate::receipt::{self, Bundle, Predicate, Status, is_statement};
use crate::trust::{Role, Trust};
use crate::upstream::Provider;
use crate::{Digest, Envelope, Json, Secret, Time};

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

    grants: Cache<Result<Arc<Grant>, String>>,
    heads: Cache<Option<TrustedHead>>,
}

/// A receipt or an authorization whose signature and structure were checked.
struct CallStatement<'a> {
    envelope: &'a Envelope,
    statement: &'a Json,
    /// The predicate as it was signed.
    predicate: Predicate<'a>,
    /// The predicate with the withheld values that the verifier could restore.
    opened: Opened<'a>,
    signers: &'a [Digest],
    time: Option<Time>,
    /// How the call ended. It is `None` for an authorization.
    status: Option<Status>,
    position: &'a LogPosition,
}

impl CallStatement<'_> {
    fn is_forwarded(&self) -> bool {
        self.status.is_some_and(Status::is_forwarded)
    }

    fn has_result(&self) -> bool {
        matches!(self.status, Some(Status::Executed | Status::Failed))
    }

    /// Whether the result is unknown, but for its `_meta`, which no check reads.
    fn hides_result(&self) -> bool {
        let mut hidden = self.opened.hidden(RESULT.path());
        hidden.any(|path| !path.is_within(RESULT_META.path()))
    }

    fn issuer_signed(&self) -> bool {
        self.predicate.get(ISSUER_KEYID).is_some_and(|id| self.signers.contains(&id))
    }
}

impl Verifier {
    /// A verifier that has keys and nothing else.
    pub fn new(trust: Trust) -> Self {
        Self::with_options(trust, Options::default())
    }

    /// A verifier with `options`.
    pub fn with_options(trust: Trust, options: Options) -> Self {
        Self { trust, options, grants: Cache::default(), heads: Cache::default() }
    }

    /// The keys that this verifier trusts.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// Checks the content of a receipt's file, whatever it holds.
    pub fn bundle(&self, bundle: &Json) -> Report {
        self.disclosed(bundle, None)
    }

    /// Like [`Verifier::bundle`], with a disclosure of withheld values.
    pub fn disclosed(&self, bundle: &Json, disclosure: Option<&Json>) -> Report {
        let envelope = Bundle::envelope_in(bundle);
        self.check_receipt(envelope.as_ref(), LogPosition::read(bundle), disclosure)
    }

    /// Checks a receipt that was already parsed.
    pub fn receipt(&self, bundle: &Bundle) -> Report {
        self.check_receipt(Some(&bundle.envelope), Some(LogPosition::from(&bundle.proof)), None)
    }

    /// Checks that an issuer signed a statement of any type, and that it is in the log.
    pub fn statement(&self, bundle: &Bundle) -> Report {
        let mut report = Report::default();
        let (statement, signers) = self.read_signed(&bundle.envelope);
        if report.signed("statement signature (issuer key)", "issuer", signers.first()) {
            let position = LogPosition::from(&bundle.proof);
            self.check_logged(&bundle.envelope, &position, &mut report);
            report.statement = statement;
        }
        report
    }

    /// The payload of `envelope`, and the issuers who signed it and were valid at its time.
    fn read_signed(&self, envelope: &Envelope) -> (Json, Vec<Digest>) {
        let statement = envelope.payload_json().unwrap_or_default();
        let time = Predicate::of(&statement).get(TIMESTAMP);
        let signers = self.signers(envelope, Role::Issuer, time);
        (statement, signers)
    }

    /// The keys that signed `envelope`, of those trusted in `role` at `time`.
    fn signers(&self, envelope: &Envelope, role: Role, time: Option<Time>) -> Vec<Digest> {
        envelope.signers(&self.trust.keys_at(role, time))
    }

    fn check_receipt(
        &self,
        envelope: Option<&Envelope>,
        position: Option<LogPosition>,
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
        let id = Predicate::of(&statement).json(RECEIPT_ID);
        let is_ours = |given: &&Json| given[RECEIPT_ID.key()] == *id;
        let open_with =
            OpenWith { keys: &self.options.capture_keys, disclosure: disclosure.filter(is_ours) };
        let subject = structure::read(envelope, &statement, &signers, position.as_ref(), open_with);
        if let Some(subject) = report.passes("structural parts in clear", subject) {
            if disclosure.is_some() {
                let ours = open_with.disclosure.is_some();
                report.require("disclosure names this receipt", ours, "it has another receiptId");
            }
            self.check_call(&subject, &mut report);
            report.set_opened(subject.opened);
        }
        report.statement = statement;
        report
    }

    fn check_call(&self, subject: &CallStatement<'_>, report: &mut Report) {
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
        self.check_logged(subject.envelope, subject.position, report);
    }
}
