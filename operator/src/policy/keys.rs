//! Loads and rotates the keys that sign a policy's receipts and its grants.

use custody_api::conditions::ROTATING;
use custody_api::{CustodyPolicy, CustodyPolicyStatus, KeyRole, names};
use kube::ResourceExt;

use crate::error::{Error, Result};
use crate::keyring::{KeySpec, StoredKeyring};
use crate::runtime::Pass;
use crate::status::Outcome;
use crate::tokens::Tokens;

/// A policy's two keyrings.
pub struct Keys {
    pub gateway: StoredKeyring,
    pub principal: StoredKeyring,
}

impl Keys {
    pub async fn load(
        pass: &Pass<'_>,
        policy: &CustodyPolicy,
        status: &CustodyPolicyStatus,
    ) -> Result<Self> {
        let workload = names::gateway(&policy.name_any());
        let load = |role, from| {
            let (metadata, known) = (&policy.metadata, &status.keys);
            StoredKeyring::load(pass, KeySpec { role, from, metadata, known, workload: &workload })
        };
        let (gateway, principal) = tokio::try_join!(
            load(KeyRole::Gateway, &policy.spec.key_from),
            load(KeyRole::Principal, &policy.spec.principal_key_from),
        )?;
        let tokens = Tokens::secret_name(&workload);
        if gateway.backend().is_some() && pass.managed_secret(&tokens).await?.is_none() {
            return Err(Error::DataMissing(format!(
                "Secret {tokens} is gone; without it the store's open operations could be sent twice, so restore it"
            )));
        }
        Ok(Self { gateway, principal })
    }

    /// Activates each next key, once every replica trusts it and the status shows it.
    pub async fn rotate(
        &mut self,
        pass: &Pass<'_>,
        all_replicas_are_current: bool,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if let Some(delay) = self.gateway.next_expiry(pass.now) {
            outcome.requeue_within(delay);
        }
        let keyrings = [&mut self.gateway, &mut self.principal];
        if !all_replicas_are_current {
            let conditions = keyrings
                .iter()
                .filter_map(|keyring| keyring.rotation_message("every gateway to confirm it"));
            outcome.add_condition(ROTATING, conditions);
            return Ok(());
        }
        for keyring in keyrings {
            keyring.switch(pass).await?;
        }
        Ok(())
    }
}
