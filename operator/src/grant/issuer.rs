//! What a policy's reconciler hands to those of its grants.

use std::sync::Arc;

use custody_api::contract::Published;
use custody_api::{AgentGrant, CustodyPolicySpec, CustodyPolicyStatus, FieldError};
use custody_evidence::{PrivateKey, Time};

use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::runtime::{Context, Pass, Topic};
use crate::server::Server;

/// All that a grant depends on of its policy. An edit of anything else wakes no grant.
pub struct Issuer {
    /// The parts of the publication that decide which grants count.
    pub(super) published: Published,
    pub(super) key: PrivateKey,
    /// The gateway's MCP address, and the authority behind its certificate.
    pub(super) url: String,
    pub(super) ca: Option<String>,
    /// The namespaces whose grants the gateways have confirmed that they serve.
    pub(super) served: Vec<String>,
}

impl Issuer {
    pub fn new(
        whole: &Published,
        gateway: &Server,
        key: &PrivateKey,
        status: &CustodyPolicyStatus,
    ) -> Self {
        let CustodyPolicySpec { grants_from, accept_unbound_grants, public_url, oidc, .. } =
            whole.spec.clone();
        let published = Published {
            namespace: whole.namespace.clone(),
            name: whole.name.clone(),
            spec: CustodyPolicySpec {
                grants_from,
                accept_unbound_grants,
                public_url,
                oidc,
                ..Default::default()
            },
            operator_keys: whole.operator_keys.clone(),
            principal_keys: whole.principal_keys.clone(),
            ..Published::default()
        };
        let (url, ca) = (format!("{}/mcp", gateway.url), gateway.ca.clone());
        Self { published, key: key.clone(), url, ca, served: status.grant_namespaces.clone() }
    }

    /// The issuer of the policy that `grant` names.
    pub(super) fn of(pass: &Pass<'_>, grant: &AgentGrant) -> Result<Arc<Self>, Fault> {
        let policy = super::policy_of(grant);
        pass.follow(Topic::Issuer(policy.clone()));
        if pass.context.policies.get(&policy).is_none() {
            return Err(Fault::missing("spec.policyRef", policy));
        }
        let offered = pass.context.issuers.lock().get(&policy).cloned().ok_or(Fault::Pending)?;
        offered.ok_or_else(|| {
            Fault::Waiting(format!("{policy} cannot sign grants yet; see its status"))
        })
    }

    /// Refuses a spec that the gateway would not serve, before anything is made for it.
    pub(super) fn check(&self, grant: &AgentGrant, start: Time) -> Result<(), Fault> {
        if !grant.spec.subjects.is_empty() && self.published.spec.oidc.is_none() {
            return Err(FieldError::new(
                "spec.subjects",
                "the policy has no oidc provider to vouch for them",
            )
            .into());
        }
        let within = self.published.check_bounds(grant, &grant.claims(start, None)?);
        within.map_err(|refusal| super::refused("spec", refusal))
    }

    fn is_like(&self, other: &Self) -> bool {
        let facts = |it: &Self| (it.key.id(), it.url.clone(), it.ca.clone(), it.served.clone());
        self.published == other.published && facts(self) == facts(other)
    }
}

/// Makes `issuer` the one of this pass's policy, and wakes its grants if that is news.
pub fn offer_issuer(pass: &Pass<'_>, issuer: Issuer) {
    let issuer = Arc::new(issuer);
    let before = pass.context.issuers.lock().insert(pass.owner.key.clone(), Some(issuer.clone()));
    if !before.flatten().is_some_and(|before| before.is_like(&issuer)) {
        pass.context.wakers.changed(&Topic::Issuer(pass.owner.key.clone()));
    }
}

/// Lets the grants of a policy that has never had an issuer say so, instead of waiting in silence.
pub fn admit_no_issuer(pass: &Pass<'_>) {
    let key = &pass.owner.key;
    let mut issuers = pass.context.issuers.lock();
    if key.kind == Kind::CustodyPolicy && !issuers.contains_key(key) {
        issuers.insert(key.clone(), None);
        pass.context.wakers.changed(&Topic::Issuer(key.clone()));
    }
}

/// Forgets the issuer of a policy that is gone.
pub fn withdraw_issuer(context: &Context, policy: &Key) {
    if context.issuers.lock().remove(policy).is_some() {
        context.wakers.changed(&Topic::Issuer(policy.clone()));
    }
}
