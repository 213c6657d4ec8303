//! Collects the public keys in resources' statuses into a trust file for an auditor.

use custody_api::{CustodyLog, CustodyPolicy, KeyRole, KeyStatus, public_keys};
use custody_evidence::PublicKey;
use custody_evidence::trust::{Role, Trust, TrustedKey};
use kube::ResourceExt;
use kube::api::ListParams;

use super::{Cluster, ClusterError, Result, id, not_ready};

impl Cluster {
    /// The keys that verify the receipts of `policies`, or of all policies in the namespace.
    pub async fn trust(&self, policies: &[String]) -> Result<Trust> {
        let mut found = Vec::new();
        for name in policies {
            found.push(self.get::<CustodyPolicy>(&self.namespace, name).await?);
        }
        if policies.is_empty() {
            found = self.api(&self.namespace).list(&ListParams::default()).await?.items;
        }
        if found.is_empty() {
            let problem = format!("there is no CustodyPolicy in namespace {}", self.namespace);
            return Err(ClusterError::Unready(problem));
        }
        let mut trust = Trust::default();
        for policy in &found {
            self.add_policy(&mut trust, policy).await?;
        }
        Ok(trust)
    }

    async fn add_policy(&self, trust: &mut Trust, policy: &CustodyPolicy) -> Result<()> {
        let (spec, status) = (&policy.spec, policy.status.clone().unwrap_or_default());
        add_status_keys(trust, policy, &status.keys)?;
        let approvers = spec.approver_keys();
        for (role, field, texts) in [
            (Role::Principal, "spec.trustedPrincipalKeys", &spec.trusted_principal_keys[..]),
            (Role::Approval, "spec.approvals.trustedKeys", &approvers),
            (Role::Log, "spec.log.keys", &spec.log.keys),
        ] {
            let keys = public_keys(field, texts).map_err(|error| not_ready(policy, error))?;
            keys.into_iter().for_each(|key| add(trust, role, policy, key));
        }
        trust.log_ids.extend(status.log.and_then(|log| log.log_id));

        let mut log = None;
        if let Some(reference) = &spec.log.reference {
            let namespace = reference.namespace_or(&self.namespace);
            let log = log.insert(self.get::<CustodyLog>(namespace, &reference.name).await?);
            add_status_keys(trust, log, &log.status.clone().unwrap_or_default().keys)?;
        }
        let witnesses = self.witnesses_of(policy, log.as_ref()).await?;
        for (witness, _) in witnesses.found {
            // Anybody can create a Witness, so one that is not ready must not block an audit.
            let keys = witness.status.clone().unwrap_or_default().keys;
            if let Err(error) = add_status_keys(trust, &witness, &keys) {
                tracing::warn!("left out the Witness {error}");
            }
        }
        for witness in witnesses.hidden {
            tracing::warn!(
                "left out the Witness {witness}, which you may not read; get its key from its owner"
            );
        }
        Ok(())
    }
}

/// Adds the keys that the operator holds for `owner`, retired ones too.
fn add_status_keys(trust: &mut Trust, owner: &impl ResourceExt, keys: &[KeyStatus]) -> Result<()> {
    if keys.is_empty() {
        return Err(not_ready(owner, "it shows no keys yet; wait until it is Ready"));
    }
    for status in keys {
        let role = match status.role {
            KeyRole::Gateway => Role::Issuer,
            KeyRole::Principal => Role::Principal,
            KeyRole::Log => Role::Log,
            KeyRole::Witness => Role::Witness,
        };
        let key =
            PublicKey::from_pem(&status.public_key).map_err(|error| not_ready(owner, error))?;
        add(trust, role, owner, key);
    }
    Ok(())
}

fn add(trust: &mut Trust, role: Role, owner: &impl ResourceExt, key: PublicKey) {
    if trust.in_role(role).all(|known| known.key != key) {
        trust.keys.push(TrustedKey { name: Some(id(owner)), ..TrustedKey::new(role, key) });
    }
}
