//! Signs an AgentGrant, as the operator and `custody dev` do.

use std::time::Duration;

use custody_evidence::grant::{Claims, GrantError};
use custody_evidence::{Digest, Envelope, PrivateKey, Time};

use crate::{AgentGrant, FieldError};

const MIN_RENEWED_TTL: Duration = Duration::from_secs(4);

/// The inputs of a signed grant other than its spec.
#[derive(Clone, Copy)]
pub struct SigningInputs<'a> {
    /// The policy's principal key.
    pub key: &'a PrivateKey,
    /// When a grant with this name was first created.
    pub start: Time,
    /// The current time.
    pub now: Time,
    /// The hash of its token, if it needs one.
    pub token: Option<Digest>,
    /// The signed grant of its `parentRef`.
    pub parent: Option<&'a Envelope>,
}

/// A signed AgentGrant.
#[derive(Clone, Debug)]
pub struct Issued {
    /// The signed grant.
    pub envelope: Envelope,
    /// The claims in the envelope.
    pub claims: Claims,
    /// When a renewing grant is next signed.
    pub renew_at: Option<Time>,
}

/// Why an AgentGrant cannot be signed.
#[derive(Debug, thiserror::Error)]
pub enum IssueError {
    /// Its spec is wrong, or asks for more than its parent has.
    #[error(transparent)]
    Invalid(#[from] FieldError),
    /// The grant's validity period does not overlap with its parent's.
    #[error("the grant ended at {0}")]
    Expired(Time),
}

impl AgentGrant {
    /// Signs the spec. The same inputs give the same bytes until a renewal is due. So erasing a
    /// status does not extend a grant, and an unchanged grant causes no write.
    pub fn issue(&self, inputs: SigningInputs) -> Result<Issued, IssueError> {
        let (start, renew_at) = self.validity_period(inputs.start, inputs.now)?;
        let mut claims = self.claims(start, inputs.token)?;
        // With its own key as the agent's, the operator can sign the grants that name this one as parent.
        claims.agent_key.get_or_insert(inputs.key.public());
        if let Some(parent) = inputs.parent {
            let bounds = Claims::read(parent).map_err(field_error)?;
            claims.issued_at = claims.issued_at.max(bounds.issued_at);
            claims.expires_at = claims.expires_at.min(bounds.expires_at);
            claims.parent = Some(parent.clone());
        }
        if claims.expires_at <= claims.issued_at {
            return Err(IssueError::Expired(claims.expires_at));
        }
        Ok(Issued { envelope: claims.sign(inputs.key).map_err(field_error)?, claims, renew_at })
    }

    /// The start of the validity period to sign at `now`, and the time of the next renewal.
    fn validity_period(&self, start: Time, now: Time) -> Result<(Time, Option<Time>), FieldError> {
        if !self.spec.renew {
            return Ok((start, None));
        }
        if self.ttl() < MIN_RENEWED_TTL {
            return Err(FieldError::new("spec.ttl", "must be at least 4s with renew"));
        }
        // A period is signed a little after it starts, so that a gateway with a slow clock accepts
        // it too.
        let (step, margin) = (self.ttl() / 2, (self.ttl() / 8).min(Duration::from_secs(30)));
        let steps = now.since(start.plus(margin)).as_millis() / step.as_millis();
        let opened = start.plus(step.saturating_mul(steps.try_into().unwrap_or(u32::MAX)));
        Ok((opened, Some(opened.plus(step + margin))))
    }
}

fn field_error(error: GrantError) -> FieldError {
    match error {
        GrantError::WiderScope(_) => FieldError::new("spec.scopes", error),
        GrantError::OtherPrincipal(_) => FieldError::new("spec.principal", error),
        GrantError::TooLong => FieldError::new("spec.parentRef", error),
        GrantError::WrongSigner(_) | GrantError::NotDelegable(_) => FieldError::new(
            "spec.parentRef",
            "the parent has an agentKey or an envelope of its own, so only its agent can delegate it, with `custody delegate`",
        ),
        _ => FieldError::new("spec", error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn issue(fields: &str, now: i64, parent: Option<&Issued>) -> Result<Issued, IssueError> {
        let grant: AgentGrant = serde_saphyr::from_str(&format!(
            "{{metadata: {{name: g}}, spec: {{policyRef: {{name: p}}, principal: ada, agent: bot, {fields}}}}}"
        ))
        .unwrap();
        let issued = grant.issue(SigningInputs {
            key: &PrivateKey::from_seed(&[1; 32]),
            start: Time::from_millis(0),
            now: Time::from_millis(now),
            token: Some(Digest::of("token")),
            parent: parent.map(|parent| &parent.envelope),
        })?;
        assert!(grant.matches_claims(&issued.claims));
        Ok(issued)
    }

    #[test]
    fn signing_again_later_gives_the_same_grant() {
        let at = |now| issue("scopes: [a], ttl: 8h", now, None).unwrap().envelope;
        assert_eq!(at(0), at(100 * HOUR));
    }

    #[test]
    fn a_renewed_grant_always_has_nearly_half_its_time_left() {
        for now in (0..40).map(|step| step * HOUR / 2 + 29_000) {
            let issued = issue("scopes: [a], ttl: 8h, renew: true", now, None).unwrap();
            assert!(issued.claims.issued_at.millis() <= now);
            assert!(issued.claims.expires_at.millis() - now >= 4 * HOUR - 30_000);
            let due = issued.renew_at.unwrap().millis();
            assert!(due > now);
            assert_ne!(
                issue("scopes: [a], ttl: 8h, renew: true", due, None).unwrap().claims,
                issued.claims
            );
        }
    }

    #[test]
    fn a_child_stays_inside_its_parent() {
        let parent = issue("scopes: [a], ttl: 1h", 0, None).unwrap();
        let child = issue("scopes: [a], ttl: 8h, parentRef: {name: g}", 0, Some(&parent)).unwrap();
        assert_eq!(child.claims.expires_at.millis(), HOUR);
        let wider = issue("scopes: [b], parentRef: {name: g}", 0, Some(&parent)).unwrap_err();
        assert!(wider.to_string().starts_with("spec.scopes: "), "{wider}");
    }
}
