//! Checks on the issuer of a receipt, its digests, its policy decision and the signature of its upstream.

use super::{CallStatement, Report, Verifier};
use crate::Json;
use crate::capture::{Path, PathState};
use crate::receipt::field::*;
use crate::receipt::{self, Decision, GATEWAY_KIND, Predicate, Status};
use crate::trust::Role;
use crate::upstream::{self, Provider, UpstreamError};

pub(super) fn check_issuer(subject: &CallStatement<'_>, report: &mut Report) {
    let predicate = subject.predicate;
    let known =
        [GATEWAY_KIND, "sdk"].into_iter().find(|kind| predicate.get(ISSUER_KIND) == Some(kind));
    report.add("issuer kind is known", known.is_some(), known.unwrap_or("neither gateway nor sdk"));
    report.require("issuer keyid matches signer", subject.issuer_signed(), "another key signed");
    if predicate.is_from_gateway() {
        report.add("gateway receipt carries a delegation", predicate.has(DELEGATION), "");
        let decided = predicate.json(POLICY).as_object().is_some();
        report.add("gateway receipt carries a policy decision", decided, "");
    }
}

pub(super) fn check_digests(subject: &CallStatement<'_>, report: &mut Report) {
    check_args_digest(subject, report);
    if subject.has_result() {
        let signed = subject.predicate.json(RESULT_DIGEST);
        let (ok, detail) = digest_verdict(subject, RESULT.path(), signed);
        report.add("execution result digest", ok, detail);
    }
    let mut parts = vec![ARGS.path().to_vec()];
    parts.extend(subject.has_result().then(|| RESULT.path().to_vec()));
    for (name, _) in subject.predicate.facts() {
        for side in [FACT_VALUE.key(), FACT_ARGS.key()] {
            let part = [FACTS.key(), name, side];
            if subject.opened.notes(&part) {
                let (ok, detail) = verdict(subject.opened.within(&part));
                report.add(format!("fact {name} {side}"), ok, detail);
                parts.push(part.to_vec());
            }
        }
    }
    for entry @ (path, _) in &subject.opened.paths {
        if !parts.iter().any(|part| path.is_within(part)) {
            let (ok, detail) = verdict([entry]);
            report.add(format!("withheld {path}"), ok, detail);
        }
    }
}

pub(super) fn check_args_digest(subject: &CallStatement<'_>, report: &mut Report) {
    let signed = subject.predicate.json(ARGS_DIGEST);
    let named = receipt::subject_of(subject.statement);
    let (ok, detail) = if named.is_some_and(|(_, digest)| digest == signed) {
        digest_verdict(subject, ARGS.path(), signed)
    } else {
        (false, "the statement's subject has another digest".to_owned())
    };
    report.add("request args digest", ok, detail);
}

fn digest_verdict(subject: &CallStatement<'_>, part: &[&str], signed: &Json) -> (bool, String) {
    match subject.opened.digest(part) {
        Some(digest) if Json::from(digest) != *signed => {
            (false, "the value does not hash to the signed digest".to_owned())
        }
        _ => verdict(subject.opened.within(part)),
    }
}

/// The result of one check that covers several withheld paths.
fn verdict<'a>(entries: impl IntoIterator<Item = &'a (Path, PathState)>) -> (bool, String) {
    let (mut committed, mut restored) = (0, 0);
    for (path, state) in entries {
        match state {
            PathState::Invalid(error) => return (false, format!("{path}: {error}")),
            PathState::Committed => committed += 1,
            PathState::Restored { .. } => restored += 1,
        }
    }
    let detail = match (committed, restored) {
        (0, 0) => String::new(),
        (0, _) => format!("recomputed from {restored} restored value(s)"),
        _ => format!(
            "committed, not recomputed: {committed} value(s) withheld; a capture key or a disclosure opens them"
        ),
    };
    (true, detail)
}

pub(super) fn check_policy(subject: &CallStatement<'_>, report: &mut Report) {
    let predicate = subject.predicate;
    let Some(status) = subject.status.filter(|_| !predicate.json(POLICY).is_null()) else { return };
    let allows = predicate.get(POLICY_DECISION) == Some(Decision::Allow);
    let (consistent, decision) = match (allows, predicate.get(POLICY_ENFORCED)) {
        (true, _) => (status != Status::Denied, "allow"),
        (false, Some(false)) => (status != Status::Denied, "deny in observe mode"),
        (false, _) => (!status.is_forwarded(), "deny"),
    };
    let detail = format!("{decision}, {}", status.as_str());
    report.add("policy decision consistent with execution", consistent, detail);
    report.add("no policy errors on an allow", !allows || has_no_errors(predicate), "");
}

/// A withheld list counts as having errors, because an empty list is never withheld.
pub(super) fn has_no_errors(predicate: Predicate<'_>) -> bool {
    predicate
        .find(POLICY_ERRORS)
        .is_none_or(|errors| errors.as_array().is_some_and(<[_]>::is_empty))
}

pub(super) fn check_strict(subject: &CallStatement<'_>, report: &mut Report) {
    let predicate = subject.predicate;
    let strict = predicate.is_from_gateway() && predicate.get(ISSUER_STRICT) == Some(true);
    report.require("strict mode in force", strict, "the issuer is not a gateway in strict mode");
    let precommitted =
        !subject.is_forwarded() || predicate.has(RECONCILIATION) || predicate.has(AUTHORIZATION);
    report.add("strict: call precommitted before forwarding", precommitted, "");
}

impl Verifier {
    pub(super) fn check_upstream(&self, subject: &CallStatement<'_>, report: &mut Report) {
        let opened = subject.opened.view();
        let Some(evidence) = opened.find(UPSTREAM_EVIDENCE).filter(|_| subject.has_result()) else {
            return;
        };
        // Only a whole delivery counts, so that a stray `provider` cannot turn off the envelope's check.
        let provider = opened.get(UPSTREAM_PROVIDER).filter(|_| upstream::is_delivery(evidence));
        let (is_requested, unreadable) = match provider {
            Some(_) => {
                let hides_delivery = subject.opened.hides(UPSTREAM_EVIDENCE.path());
                (!self.options.provider_secrets.is_empty(), hides_delivery)
            }
            None => (self.trust.has(Role::Upstream), false),
        };
        if !is_requested {
            return;
        }
        if unreadable || subject.hides_result() {
            let why = "the result or its proof is withheld";
            report.add("upstream signature not checked", true, why);
        } else if let Some(provider) = provider {
            let verdict = self.verify_delivery(provider, subject, evidence, opened.json(RESULT));
            report.passes("upstream signature (provider secret)", verdict);
        } else {
            let (id, tool) =
                (subject.predicate.json(RECEIPT_ID), subject.predicate.json(TOOL_NAME));
            let attestation = upstream::attestation(id, tool, opened.json(RESULT));
            let keys = self.trust.keys_at(Role::Upstream, subject.time);
            let verdict = upstream::verify(opened.json(UPSTREAM_ENVELOPE), &attestation, &keys);
            report.passes("upstream signature (upstream key)", verdict);
        }
    }

    fn verify_delivery(
        &self,
        provider: Provider,
        subject: &CallStatement<'_>,
        delivery: &Json,
        result: &Json,
    ) -> Result<(), UpstreamError> {
        let secret = self.options.provider_secrets.iter().find(|(owner, _)| *owner == provider);
        let (_, secret) = secret.ok_or(UpstreamError::NoSecret(provider))?;
        provider.verify(delivery, secret, subject.time.ok_or(UpstreamError::Stale)?, result)
    }
}
