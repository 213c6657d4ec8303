//! Records each change of the policy, the grants and the revocations as a signed statement.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use custody_evidence::Digest;
use custody_evidence::statement::Event;
use custody_store::{Result, Revoked};
use futures_util::future::try_join_all;

use super::POLL_INTERVAL;
use crate::{Gateway, Grants};

/// How many statements share one sync of the store, and are signed between two yields to the calls.
const BATCH_SIZE: usize = 128;

/// What this process has stored already.
#[derive(Default)]
pub struct StatementWriter {
    policy: Option<Digest>,
    grants: Arc<Grants>,
    revoked: HashSet<Digest>,
    /// How often the store had lost writes when all this was stored.
    losses: u64,
}

impl StatementWriter {
    pub async fn run(&mut self, gateway: &Gateway) {
        let mut changed = gateway.changed.subscribe();
        loop {
            match self.reconcile(gateway).await {
                Ok(()) => _ = changed.changed().await,
                Err(error) => {
                    tracing::warn!("cannot record a change of policy or grants: {error}");
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }
        }
    }

    pub async fn reconcile(&mut self, gateway: &Gateway) -> Result<()> {
        let snapshot = gateway.snapshot();
        let losses = gateway.store().losses();
        if losses != self.losses {
            *self = Self { losses, ..Self::default() };
            snapshot
                .grants
                .known()
                .for_each(|grant| grant.is_recorded.store(false, Ordering::Relaxed));
        }
        let policy = &snapshot.rules.enforced;
        if self.policy != Some(policy.digest()) {
            gateway.state(Event::Policy { text: policy.text().to_owned() }).await?;
            self.policy = Some(policy.digest());
        }
        if !Arc::ptr_eq(&self.grants, &snapshot.grants) {
            self.revocations(gateway, &snapshot.grants).await?;
            let unrecorded: Vec<_> = snapshot
                .grants
                .known()
                .filter(|grant| !grant.is_recorded.load(Ordering::Relaxed))
                .collect();
            for some in unrecorded.chunks(BATCH_SIZE) {
                try_join_all(some.iter().map(|grant| gateway.recorder.record_grant(grant))).await?;
            }
            self.grants = snapshot.grants.clone();
        }
        Ok(())
    }

    async fn revocations(&mut self, gateway: &Gateway, grants: &Grants) -> Result<()> {
        let new: Vec<_> =
            grants.revoked().iter().filter(|(digest, _)| !self.revoked.contains(digest)).collect();
        for some in new.chunks(BATCH_SIZE) {
            gateway
                .store()
                .revoke(some.iter().map(|(digest, _)| Revoked::Digest(**digest)).collect())
                .await?;
            let events = some.iter().map(|&(digest, reason)| Event::Revocation {
                grant_digest: *digest,
                resource: grants.get(digest).and_then(|grant| grant.claims().resource.clone()),
                reason: reason.clone(),
            });
            try_join_all(events.map(|event| gateway.state(event))).await?;
            self.revoked.extend(some.iter().map(|(digest, _)| **digest));
        }
        Ok(())
    }
}
