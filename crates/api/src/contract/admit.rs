use custody_evidence::Envelope;
use custody_evidence::grant::{Claims, Grant, GrantError, Holder};
use kube::ResourceExt;

use super::{Published, lists};
use crate::names::label;
use crate::{AgentGrant, CustodyPolicySpec, GrantsFrom};

/// Why a gateway does not serve an AgentGrant.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It names a policy of the same name in another namespace.
    #[error("it is for another policy")]
    OtherPolicy,
    /// The operator has yet to sign it.
    #[error("it has not been signed yet")]
    Unsigned,
    /// The envelope is wrong.
    #[error(transparent)]
    Invalid(#[from] GrantError),
    /// The envelope was signed for another resource, or before an edit.
    #[error("its signed grant does not say what its spec says")]
    Superseded,
    /// Anybody could present the envelope.
    #[error(
        "the grant names no holder; sign it with `custody grant`, or set acceptUnboundGrants on the policy"
    )]
    Unbound,
    /// The policy does not let that namespace grant this much.
    #[error("the policy's grantsFrom does not allow {0}")]
    OutOfBounds(String),
}

impl Published {
    /// The signed grant of `resource`, if this policy serves it. Time and stops are the caller's to check.
    pub fn admit(&self, resource: &AgentGrant) -> Result<Grant, Refusal> {
        if resource.policy() != (&self.namespace, &self.name) {
            return Err(Refusal::OtherPolicy);
        }
        let envelope = Envelope::parse(resource.envelope().ok_or(Refusal::Unsigned)?);
        let offline = resource.spec.envelope.is_some();
        let keys = if offline { &self.principal_keys } else { &self.operator_keys };
        let grant = Grant::verify(&envelope.map_err(GrantError::from)?, keys)?;
        if !offline && !self.says(resource, grant.claims()) {
            return Err(Refusal::Superseded);
        }
        if grant.claims().holder.is_none() && !self.spec.accepts_unbound_grants() {
            return Err(Refusal::Unbound);
        }
        self.check_bounds(resource, grant.claims())?;
        Ok(grant)
    }

    /// As [`AgentGrant::says`], and no agent key or token in `claims` has been withdrawn since.
    pub fn says(&self, resource: &AgentGrant, claims: &Claims) -> bool {
        let key_stands = resource.spec.agent_key.is_some()
            || claims.agent_key.is_none_or(|key| self.operator_keys.contains(&key));
        let token_stands = match (&claims.holder, resource.labels().get(label::TOKEN)) {
            (Some(Holder::TokenHash(hash)), Some(current)) => label::token(hash) == *current,
            _ => true,
        };
        key_stands && token_stands && resource.says(claims)
    }

    /// Whether the namespace of `resource` may grant `claims`.
    pub fn check_bounds(&self, resource: &AgentGrant, claims: &Claims) -> Result<(), Refusal> {
        let namespace = resource.own_namespace();
        if namespace == self.namespace {
            return Ok(());
        }
        let mut excess = format!("namespace {namespace}");
        for bounds in self.spec.grants_from.iter().filter(|from| lists(&from.namespaces, namespace))
        {
            match bounds.excess(claims, resource.spec.renew) {
                Some(what) => excess = what,
                None => return Ok(()),
            }
        }
        Err(Refusal::OutOfBounds(excess))
    }
}

impl CustodyPolicySpec {
    /// Whether `grantsFrom` names `namespace`.
    pub fn takes_grants_from(&self, namespace: &str) -> bool {
        self.grants_from.iter().any(|from| lists(&from.namespaces, namespace))
    }
}

impl GrantsFrom {
    /// What in `claims` goes beyond these bounds.
    fn excess(&self, claims: &Claims, renews: bool) -> Option<String> {
        if let Some(scope) = claims.scopes.iter().find(|scope| !lists(&self.scopes, scope)) {
            return Some(format!("the scope {scope:?}"));
        }
        if self.principals.as_ref().is_some_and(|allowed| !lists(allowed, &claims.principal)) {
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
