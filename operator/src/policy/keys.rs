//! The keys that sign a policy's receipts and its grants.

use custody_api::conditions::ROTATING;
use custody_api::{CustodyPolicy, CustodyPolicyStatus, KeyRole, names};
use kube::ResourceExt;

use crate::fault::Fault;
use crate::keyring::{KeyRequest, StoredKeyring};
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
    ) -> Result<Self, Fault> {
        let workload = names::gateway(&policy.name_any());
        let load = |role, from| {
            let (metadata, known) = (&policy.metadata, &status.keys);
            StoredKeyring::load(
                pass,
                KeyRequest { role, from, metadata, known, workload: Some(&workload) },
            )
        };
        let (gateway, principal) = tokio::try_join!(
            load(KeyRole::Gateway, ("spec.keyFrom", &policy.spec.key_from)),
            load(KeyRole::Principal, ("spec.principalKeyFrom", &policy.spec.principal_key_from)),
        )?;
        let tokens = Tokens::secret_name(&workload);
        if gateway.backend().is_some() && pass.own_secret(&tokens).await?.is_none() {
            return Err(Fault::DataMissing(format!(
                "Secret {tokens} is gone; without it the store's open operations could be sent twice, so restore it"
            )));
        }
        Ok(Self { gateway, principal })
    }

    /// Lets each next key take over, once every replica trusts it and the status shows it.
    pub async fn rotate(
        &mut self,
        pass: &Pass<'_>,
        is_known_to_all: bool,
        outcome: &mut Outcome,
    ) -> Result<(), Fault> {
        if let Some(delay) = self.gateway.next_drop(pass.now) {
            outcome.again_within(delay);
        }
        let keyrings = [&mut self.gateway, &mut self.principal];
        if !is_known_to_all {
            let notes = keyrings
                .iter()
                .filter_map(|keyring| keyring.rotation_note("every gateway to confirm it"));
            outcome.note(ROTATING, notes);
            return Ok(());
        }
        for keyring in keyrings {
            keyring.switch(pass).await?;
        }
        Ok(())
    }
}
