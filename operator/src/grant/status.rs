//! Computes a grant's status, and when it next changes by itself. It does no I/O.

use std::time::Duration;

use custody_api::conditions::reason;
use custody_api::{AgentGrant, AgentGrantStatus, names};
use custody_evidence::Time;
use custody_evidence::grant::{Claims, Holder};
use kube::ResourceExt;

use super::policy_cache::Issuer;
use super::tombstone::Revocation;
use super::validate::{Plan, Signed};
use crate::error::Result;
use crate::status::Outcome;

/// The work queue cannot hold a delay of years.
const MAX_REQUEUE_DELAY: Duration = Duration::from_secs(24 * 3600);

pub fn revoked(revocation: Revocation, status: &mut AgentGrantStatus) -> Outcome {
    (status.revoked, status.reason) = (Some(true), status.reason.take().or(revocation.reason));
    stopped(reason::REVOKED, "the grant is revoked for good, and so is its name", status)
}

pub fn update(
    grant: &AgentGrant,
    issuer: &Issuer,
    plan: Plan,
    now: Time,
    status: &mut AgentGrantStatus,
) -> Result<Outcome> {
    if grant.spec.envelope.is_some() {
        (status.envelope, status.secret_name) = (None, None);
    }
    let signed = match plan {
        Plan::Signed(signed) => signed,
        Plan::Invalid(error) => return Err(error),
        Plan::Expired(end) => return Ok(expired(end)),
        Plan::ParentStopped(reason) => {
            let parent = grant.spec.parent_ref.as_ref().map_or("", |parent| &parent.name);
            let message = format!("its parent {parent} is {}", reason.to_lowercase());
            return Ok(Outcome::new(reason, message));
        }
    };
    describe(grant, &signed, issuer, status);
    let mut outcome = readiness(grant, &signed.claims, issuer, status, now);
    let moments = [signed.claims.issued_at, signed.claims.expires_at];
    for moment in moments.into_iter().chain(signed.renew_at).filter(|moment| *moment > now) {
        outcome.requeue_within(moment.since(now).min(MAX_REQUEUE_DELAY));
    }
    Ok(outcome)
}

fn describe(grant: &AgentGrant, signed: &Signed, issuer: &Issuer, status: &mut AgentGrantStatus) {
    let Signed { digest, claims, issued, .. } = signed;
    status.envelope = issued.as_ref().map(|(envelope, _)| envelope.to_json().to_compact());
    status.secret_name = grant.needs_token().then(|| names::grant_secret(&grant.name_any()));
    status.digest = Some(digest.to_string());
    status.principal = Some(claims.principal.clone());
    status.agent = Some(claims.agent.clone());
    status.expires_at = Some(claims.expires_at.to_string());
    status.url = Some(match (&claims.holder, &issuer.published.spec.public_url()) {
        (Some(Holder::Subjects(_)), Some(url)) => format!("{}/mcp", url.trim_end_matches('/')),
        _ => issuer.mcp_url(),
    });
    let by_account = matches!(claims.holder, Some(Holder::ServiceAccount { .. }));
    status.audience = by_account.then(|| issuer.published.audience());
}

fn readiness(
    grant: &AgentGrant,
    claims: &Claims,
    issuer: &Issuer,
    status: &AgentGrantStatus,
    now: Time,
) -> Outcome {
    if grant.is_suspended() {
        stopped(reason::SUSPENDED, "calls are refused until `custody resume`", status)
    } else if claims.expires_at <= now {
        expired(claims.expires_at)
    } else if grant.spec.envelope.is_some() && now < claims.issued_at {
        Outcome::new(reason::PROGRESSING, format!("the grant begins at {}", claims.issued_at))
    } else if !issuer.served_namespaces.contains(&grant.namespace().unwrap_or_default()) {
        let message =
            "the grant is signed, and waits for the policy's gateway; see the policy's status";
        Outcome::new(reason::PROGRESSING, message)
    } else {
        Outcome::new(reason::ACTIVE, "the grant is in force")
    }
}

fn stopped(reason: &'static str, what: &str, status: &AgentGrantStatus) -> Outcome {
    let why = status.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    Outcome::new(reason, format!("{what}{why}"))
}

fn expired(end: Time) -> Outcome {
    let remedy = "raise its ttl, set renew, or make one with a new name";
    Outcome::new(reason::EXPIRED, format!("the grant ended at {end}; {remedy}"))
}
