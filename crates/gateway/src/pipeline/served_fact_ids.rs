//! Remembers the fact ids that upstreams have served to an agent. Its later receipts list them.
//!
//! The ids are kept in the store, so that every replica knows them. Most deployments never serve
//! one, and should not pay for a query on each call. So the first id also sets a marker. A gateway
//! that finds no marker assumes for [`CACHE_TTL`] that there are no ids, and the call that sets the
//! marker waits that long before it is answered.

use std::time::{Duration, Instant};

use custody_evidence::{Digest, Json};
use custody_store::{Result, Store};
use parking_lot::Mutex;

use crate::seal::{Purpose, Sealer, SealingSecret};

const CACHE_TTL: Duration = Duration::from_millis(250);
/// The store forgets a session, and so the marker, a day after its last write.
const MARKER_RENEWAL: Duration = Duration::from_secs(60);
const MARKER: Digest = Digest([0; 32]);
const MAX_ID_BYTES: usize = 256;
const MAX_IDS: usize = 1000;

pub struct ConsumedFacts {
    /// A capture rule may keep the ids private, so the store gets them sealed.
    sealer: Sealer,
    /// `None` once the marker has been seen.
    none_until: tokio::sync::Mutex<Option<Instant>>,
    marked_at: Mutex<Option<Instant>>,
}

impl ConsumedFacts {
    pub fn new(secret: &SealingSecret) -> Self {
        Self {
            sealer: Sealer::new(secret, Purpose::Facts),
            none_until: Some(Instant::now()).into(),
            marked_at: Mutex::new(None),
        }
    }

    /// The ids served to a session so far, in order of first sight.
    pub async fn list(
        &self,
        store: &dyn Store,
        session: impl FnOnce() -> Digest,
    ) -> Result<Vec<String>> {
        if !self.any_are_served(store).await? {
            return Ok(Vec::new());
        }
        Ok(self.sealer.open_distinct(&store.facts(session()).await?))
    }

    /// One call looks for the marker while the others wait for its answer. Once seen, it is believed.
    async fn any_are_served(&self, store: &dyn Store) -> Result<bool> {
        let mut none_until = self.none_until.lock().await;
        let asked_at = Instant::now();
        if none_until.is_some_and(|end| asked_at >= end) {
            *none_until = store.facts(MARKER).await?.is_empty().then_some(asked_at + CACHE_TTL);
        }
        Ok(none_until.is_none())
    }

    /// Adds the ids that a result declares. Once this returns, every replica's next call sees them.
    pub async fn add(&self, store: &dyn Store, session: Digest, declared: &[Json]) -> Result<()> {
        let ids = declared
            .iter()
            .filter_map(Json::as_str)
            .filter(|id| id.len() <= MAX_ID_BYTES)
            .take(MAX_IDS);
        store.remember_facts(session, ids.map(|id| self.sealer.seal(id)).collect()).await?;
        let marked_at = *self.marked_at.lock();
        if marked_at.is_none_or(|at| at.elapsed() > MARKER_RENEWAL) {
            // Setting the marker anew needs no wait while the last one is certain to be there.
            let was_there = marked_at.is_some_and(|at| at.elapsed() < 60 * MARKER_RENEWAL);
            store.remember_facts(MARKER, vec!["in use".into()]).await?;
            if !was_there {
                tokio::time::sleep(CACHE_TTL).await;
            }
            *self.marked_at.lock() = Some(Instant::now());
        }
        Ok(())
    }
}
