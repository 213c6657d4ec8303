//! Stores which tools have been on offer, so that a guard stays valid while its upstream is down.

use custody_store::{Offer, Result, Store};
use tokio::time::timeout;

use super::POLL_INTERVAL;
use crate::guards::KnownTools;

/// An upstream chooses its tools' names, so what is kept of them is bounded. A tool beyond these
/// bounds counts only while it is on offer.
const MAX_TOOLS: usize = 8192;
const MAX_NAMES_BYTES: usize = 400;

/// The tools that the store is known to have seen.
pub struct SeenTools {
    stored: KnownTools,
    /// Whether the store has yet to take some tools that were on offer.
    pub is_behind: bool,
}

impl SeenTools {
    pub async fn load(store: &dyn Store) -> Result<Self> {
        let stored = KnownTools(store.offers().await?.into_iter().collect());
        Ok(Self { stored, is_behind: false })
    }

    /// Each as the name of its upstream and the name that the upstream gave it.
    pub fn by_upstream(&self) -> Vec<(String, String)> {
        self.stored.0.iter().map(|it| (it.upstream.clone(), it.own_name.clone())).collect()
    }

    /// Adds what other replicas have seen, if the store answers.
    pub async fn reload(&mut self, store: &dyn Store) {
        if let Ok(Ok(offers)) = timeout(POLL_INTERVAL, store.offers()).await {
            self.stored.0.extend(offers);
        }
    }

    /// Stores what is new among `offered`, and returns every tool that is known.
    pub async fn record(&mut self, store: &dyn Store, mut offered: KnownTools) -> KnownTools {
        let fits =
            |it: &&Offer| it.upstream.len() + it.own_name.len() + it.name.len() <= MAX_NAMES_BYTES;
        let room = MAX_TOOLS.saturating_sub(self.stored.0.len());
        let new: Vec<_> =
            offered.0.difference(&self.stored.0).filter(fits).take(room).cloned().collect();
        self.is_behind = !new.is_empty()
            && !matches!(timeout(POLL_INTERVAL, store.add_offers(new.clone())).await, Ok(Ok(())));
        if !self.is_behind {
            self.stored.0.extend(new);
        }
        offered.0.extend(self.stored.0.iter().cloned());
        offered
    }
}
