//! Keeps each caller's session at an upstream in the store, so that every replica uses the same one.

use std::sync::Arc;
use std::time::Duration;

use custody_evidence::Digest;
use custody_protocol::upstream::{Claim, SessionDirectory, SweepResult};
use custody_store::{SessionClaim, Store};
use futures_util::future::BoxFuture;

use crate::seal::{Purpose, Sealer, SealingSecret};

pub struct StoredSessions {
    store: Arc<dyn Store>,
    sealer: Sealer,
}

impl StoredSessions {
    pub fn new(store: Arc<dyn Store>, secret: &SealingSecret) -> Arc<Self> {
        Arc::new(Self { store, sealer: Sealer::new(secret, Purpose::Sessions) })
    }

    /// A ticket is sealed with its key, so that one moved to another caller's row does not open.
    fn seal(&self, key: Digest, ticket: String) -> String {
        self.sealer.seal_value(&(key, ticket))
    }

    fn open(&self, sealed: &str) -> Option<(Digest, String)> {
        self.sealer.open_value(sealed)
    }

    fn open_all(&self, sealed: &[String]) -> Vec<String> {
        sealed.iter().filter_map(|sealed| Some(self.open(sealed)?.1)).collect()
    }
}

impl SessionDirectory for StoredSessions {
    fn claim(&self, claim: Claim) -> BoxFuture<'_, Result<Option<String>, String>> {
        let Claim { upstream, key, stale, offered, lifetime } = claim;
        let claim = SessionClaim {
            upstream: self.sealer.blind(upstream),
            key: self.sealer.blind(key),
            stale: stale.map(|ticket| self.seal(key, ticket)),
            offered: offered.map(|ticket| self.seal(key, ticket)),
            lifetime,
        };
        Box::pin(async move {
            let kept = self.store.claim_session(claim).await.map_err(|error| error.to_string())?;
            kept.map(|sealed| match self.open(&sealed) {
                Some((owner, ticket)) if owner == key => Ok(ticket),
                _ => Err("its record in the store has been altered".to_owned()),
            })
            .transpose()
        })
    }

    fn sweep(
        &self,
        upstream: Digest,
        used: Vec<Digest>,
        lifetime: Duration,
    ) -> BoxFuture<'_, Result<SweepResult, String>> {
        let used = used.into_iter().map(|key| self.sealer.blind(key)).collect();
        Box::pin(async move {
            let swept = self.store.sweep_sessions(self.sealer.blind(upstream), used, lifetime);
            let swept = swept.await.map_err(|error| error.to_string())?;
            Ok(SweepResult {
                live: self.open_all(&swept.live),
                expired: self.open_all(&swept.expired),
            })
        })
    }
}
