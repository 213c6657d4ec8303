//! Checks on the grant that a receipt embeds.

use std::sync::Arc;

use super::{CallStatement, Report, Verifier};
use crate::grant::{Grant, GrantError, Link, Validity};
use crate::receipt::Provenance::{Attested, Claimed};
use crate::receipt::field::*;
use crate::trust::Role;
use crate::{Envelope, Json};

const SIGNATURE: &str = "delegation signature (principal key)";
const CHAIN: &str = "delegation chain to the principal";

impl Verifier {
    pub(super) fn check_delegation(&self, subject: &CallStatement<'_>, report: &mut Report) {
        let predicate = subject.predicate;
        if !predicate.has(DELEGATION) && subject.status.is_some() {
            let claimed = predicate.get(PRINCIPAL_PROVENANCE) == Some(Claimed)
                && predicate.get(AGENT_PROVENANCE) != Some(Attested);
            report.require("principal is claimed, not attested", claimed, "there is no grant");
            return;
        }
        let envelope = predicate.json(DELEGATION_ENVELOPE);
        let is_receipt = subject.status.is_some();
        match self.grant(envelope) {
            Ok(grant) => {
                report.signed(SIGNATURE, "principal", Some(&grant.principal_key()));
                if is_receipt && grant.links().len() > 1 {
                    report.add(CHAIN, true, chain_of(&grant));
                }
                check_grant_covers_call(&grant, subject, report);
                report.grant = Some(grant);
            }
            Err(why) => {
                report.add(SIGNATURE, false, why.clone());
                if is_receipt && has_parent(envelope) {
                    report.add(CHAIN, false, why);
                }
            }
        }
    }

    /// The grant in `envelope`, if its chain leads to a principal key that was valid when it signed.
    pub fn grant(&self, envelope: &Json) -> Result<Arc<Grant>, String> {
        let verify = || -> Result<Grant, GrantError> {
            let envelope = Envelope::from_json(envelope.clone())?;
            let issued = Link::chain(&envelope)?.first().map(|root| root.claims.issued_at);
            Grant::verify(&envelope, &self.trust.keys_at(Role::Principal, issued))
        };
        self.grants.get_or_insert_with(envelope.digest(), || {
            verify().map(Arc::new).map_err(|e| e.to_string())
        })
    }
}

fn check_grant_covers_call(grant: &Grant, subject: &CallStatement<'_>, report: &mut Report) {
    let (predicate, claims) = (subject.predicate, grant.claims());
    let binds = predicate.get(PRINCIPAL_PROVENANCE) == Some(Attested)
        && predicate.get(PRINCIPAL_ID) == Some(&*claims.principal)
        && predicate.get(PRINCIPAL_KEYID) == Some(grant.principal_key())
        && predicate.get(AGENT_ID) == Some(&*claims.agent);
    report.require("delegation binds principal and agent", binds, "the grant names others");

    // An authorization permits a call; a refusal or a provider read needs no grant in force.
    let permits = subject.status.is_none();
    let needs_grant = permits || (subject.is_forwarded() && !predicate.has(RECONCILIATION));
    let (valid, detail) = match subject.time.map(|time| grant.validity(time)) {
        None => (false, "the timestamp is not a time"),
        Some(Validity::InForce) => (true, ""),
        Some(_) if needs_grant => (false, "the call was forwarded outside the grant's window"),
        Some(_) => (true, "outside the window, and nothing was forwarded under it"),
    };
    report.add("delegation valid at receipt time", valid, detail);

    if permits || subject.has_result() {
        let allowed = predicate.get(TOOL_NAME).is_some_and(|tool| grant.allows(tool));
        report.require("executed tool within delegated scope", allowed, "the grant lacks it");
    }
}

fn chain_of(grant: &Grant) -> String {
    let agents = grant.links().iter().map(|link| link.claims.agent.as_str());
    [grant.claims().principal.as_str()].into_iter().chain(agents).collect::<Vec<_>>().join(" → ")
}

fn has_parent(envelope: &Json) -> bool {
    let payload = Envelope::from_json(envelope.clone()).ok().and_then(|e| e.payload_json().ok());
    payload.is_some_and(|payload| payload.get("parent").is_some())
}
