//! Decides whether a policy's gateway may serve an AgentGrant.

use custody_evidence::Envelope;
use custody_evidence::grant::{Claims, Grant, GrantError, Holder};
use kube::ResourceExt;

use super::{Published, list_allows};
use crate::names::label;
use crate::{AgentGrant, CustodyPolicySpec, GrantsFrom};

/// Why a gateway does not serve an AgentGrant.
#[derive(Debug, thiserror::Error)]
pub enum GrantRejection {
    /// It names a policy of the same name in another namespace.
    #[error("it is for another policy")]
    OtherPolicy,
    /// The operator has yet to sign it.
    #[error("it has not been signed yet")]
    Unsigned,
    /// The envelope is malformed, or is not signed by a trusted key.
    #[error(transparent)]
    Invalid(#[from] GrantError),
    /// The envelope was signed for another resource, or before an edit.
    #[error("its signed grant does not say what its spec says")]
    Superseded,
    /// The grant names no holder, so anybody could present the envelope.
    #[error(
        "the grant names no holder; sign it with `custody grant`, or set acceptUnboundGrants on the policy"
    )]
    Unbound,
    /// The grant exceeds what the policy's `grantsFrom` allows its namespace.
    #[error("the policy's grantsFrom does not allow {0}")]
    OutOfBounds(String),
}

impl Published {
    /// Returns the signed grant of `resource` if this policy serves it. The caller checks expiry,
    /// suspension and revocation.
    pub fn verify_grant(&self, resource: &AgentGrant) -> Result<Grant, GrantRejection> {
        if resource.policy() != (&self.namespace, &self.name) {
            return Err(GrantRejection::OtherPolicy);
        }
        let envelope = Envelope::parse(resource.envelope().ok_or(GrantRejection::Unsigned)?);
        let offline = resource.spec.envelope.is_some();
        let keys = if offline { &self.principal_keys } else { &self.operator_keys };
        let grant = Grant::verify(&envelope.map_err(GrantError::from)?, keys)?;
        if !offline && !self.matches_claims(resource, grant.claims()) {
            return Err(GrantRejection::Superseded);
        }
        if grant.claims().holder.is_none() && !self.spec.accepts_unbound_grants() {
            return Err(GrantRejection::Unbound);
        }
        self.check_bounds(resource, grant.claims())?;
        Ok(grant)
    }

    /// Like [`AgentGrant::matches_claims`], but also requires that the agent key and the token in `claims`
    /// are still current.
    pub fn matches_claims(&self, resource: &AgentGrant, claims: &Claims) -> bool {
        let key_is_current = resource.spec.agent_key.is_some()
            || claims.agent_key.is_none_or(|key| self.operator_keys.contains(&key));
        let token_is_current = match (&claims.holder, resource.labels().get(label::TOKEN)) {
            (Some(Holder::TokenHash(hash)), Some(current)) => label::token(hash) == *current,
            _ => true,
        };
        key_is_current && token_is_current && resource.matches_claims(claims)
    }

    /// Whether the namespace of `resource` may grant `claims`.
    pub fn check_bounds(
        &self,
        resource: &AgentGrant,
        claims: &Claims,
    ) -> Result<(), GrantRejection> {
        let namespace = resource.own_namespace();
        if namespace == self.namespace {
            return Ok(());
        }
        let mut violation = format!("namespace {namespace}");
        for bounds in
            self.spec.grants_from.iter().filter(|from| list_allows(&from.namespaces, namespace))
        {
            match bounds.violation(claims, resource.spec.renew) {
                Some(what) => violation = what,
                None => return Ok(()),
            }
        }
        Err(GrantRejection::OutOfBounds(violation))
    }
}

impl CustodyPolicySpec {
    /// Whether `grantsFrom` names `namespace`.
    pub fn allows_grants_from(&self, namespace: &str) -> bool {
        self.grants_from.iter().any(|from| list_allows(&from.namespaces, namespace))
    }
}

impl GrantsFrom {
    /// Describes the part of `claims` that exceeds these bounds, if there is one.
    fn violation(&self, claims: &Claims, renews: bool) -> Option<String> {
        if let Some(scope) = claims.scopes.iter().find(|scope| !list_allows(&self.scopes, scope)) {
            return Some(format!("the scope {scope:?}"));
        }
        if self.principals.as_ref().is_some_and(|allowed| !list_allows(allowed, &claims.principal))
        {
            return Some(format!("the principal {:?}", claims.principal));
        }
        let max_ttl = self.max_ttl.as_ref()?;
        if renews {
            return Some(format!("renew, since it sets a maxTtl of {max_ttl}"));
        }
        let too_long = claims.expires_at.since(claims.issued_at) > max_ttl.duration();
        too_long.then(|| format!("a ttl above {max_ttl}"))
    }
}
