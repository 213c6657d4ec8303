//! Checks a grant against its policy and its parent, and signs it. It does no I/O.

use custody_api::conditions::{self, READY, reason};
use custody_api::contract::{GrantRejection, IssueError, SigningInputs};
use custody_api::{AgentGrant, FieldError};
use custody_evidence::grant::Claims;
use custody_evidence::{Digest, Envelope, Time};

use super::fetch::Fetched;
use super::policy_cache::Issuer;
use crate::error::{Error, Result};

/// What a grant amounts to at this moment.
pub enum Plan {
    Signed(Box<Signed>),
    /// The grant's `spec.envelope` is not valid, or its spec cannot be signed.
    Invalid(Error),
    /// The grant's validity and its parent's have no moment in common. It holds the earlier end.
    Expired(Time),
    /// The parent is revoked or suspended. It holds the reason of the parent's `Ready`.
    ParentStopped(&'static str),
}

pub struct Signed {
    pub digest: Digest,
    pub claims: Claims,
    /// The operator's signature and the start that it used. `None` if a principal signed offline.
    pub issued: Option<(Envelope, Time)>,
    pub renew_at: Option<Time>,
}

/// Fails if the grant's Secret must not be created or changed.
pub fn validate(grant: &AgentGrant, fetched: &Fetched, now: Time) -> Result<Plan> {
    let issuer = &*fetched.issuer;
    if grant.spec.envelope.is_some() {
        return Ok(verify_offline(grant, issuer));
    }
    let created = grant.metadata.creation_timestamp.as_ref().map_or(now, |time| time.0.into());
    let start = fetched.recorded_start.map_or(created, |recorded| recorded.min(created));
    if !grant.spec.subjects.is_empty() && issuer.published.spec.oidc().is_none() {
        let problem = "the policy has no oidc provider to vouch for them";
        return Err(FieldError::new("spec.subjects", problem).into());
    }
    let within_bounds = issuer.published.check_bounds(grant, &grant.claims(start, None)?);
    within_bounds.map_err(|error| not_admitted("spec", error))?;
    if let Some(reason) = fetched.parent.as_ref().and_then(stop_reason) {
        return Ok(Plan::ParentStopped(reason));
    }
    let parent = fetched.parent.as_ref().map(|parent| envelope_of(parent, issuer)).transpose()?;
    let token = fetched.token.as_ref().map(|token| token.cached.hash);
    let inputs = SigningInputs { key: &issuer.key, start, now, token, parent: parent.as_ref() };
    Ok(match grant.issue(inputs) {
        Ok(issued) => Plan::Signed(Box::new(Signed {
            digest: Digest::of(issued.envelope.payload()),
            claims: issued.claims,
            issued: Some((issued.envelope, start)),
            renew_at: issued.renew_at,
        })),
        Err(IssueError::Invalid(error)) => Plan::Invalid(error.into()),
        Err(IssueError::Expired(end)) => Plan::Expired(end),
    })
}

fn verify_offline(grant: &AgentGrant, issuer: &Issuer) -> Plan {
    match issuer.published.verify_grant(grant) {
        Ok(chain) => {
            let (digest, claims) = (chain.digest(), chain.claims().clone());
            Plan::Signed(Box::new(Signed { digest, claims, issued: None, renew_at: None }))
        }
        Err(error) => Plan::Invalid(not_admitted("spec.envelope", error)),
    }
}

fn stop_reason(parent: &AgentGrant) -> Option<&'static str> {
    let ready = conditions::find(&parent.status.as_ref()?.observed.conditions, READY)?;
    [reason::REVOKED, reason::SUSPENDED].into_iter().find(|stop| ready.reason == *stop)
}

fn envelope_of(parent: &AgentGrant, issuer: &Issuer) -> Result<Envelope> {
    let admitted = issuer.published.verify_grant(parent);
    if let Err(GrantRejection::OtherPolicy) = admitted {
        return Err(FieldError::new("spec.parentRef", "the parent is for another policy").into());
    }
    let name = parent.metadata.name.as_deref().unwrap_or_default();
    let envelope = admitted.ok().and_then(|it| Envelope::from_json(it.envelope().clone()).ok());
    envelope
        .ok_or_else(|| Error::Waiting(format!("its parent {name} is not signed; see its status")))
}

fn not_admitted(field: &str, error: GrantRejection) -> Error {
    match error {
        GrantRejection::OutOfBounds(_) => Error::NotAllowed(error.to_string()),
        _ => FieldError::new(field, error).into(),
    }
}
