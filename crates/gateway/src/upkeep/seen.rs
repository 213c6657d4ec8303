//! Keeps the store told of the tools on offer, so that a guard stays valid while its tool is away.

use custody_store::{Offer, Result, Store};
use tokio::time::timeout;

use super::ROUND;
use crate::guards::Offers;

/// An upstream chooses its tools' names, so what is kept of them is bounded. A tool beyond these
/// bounds counts only while it is on offer.
const MAX_TOOLS: usize = 8192;
const MAX_NAMES_BYTES: usize = 400;

/// The tools that the store is known to have seen.
pub struct SeenTools {
    stored: Offers,
    is_behind: bool,
}

impl SeenTools {
    pub async fn load(store: &dyn Store) -> Result<Self> {
        Ok(Self { stored: Offers(store.offers().await?.into_iter().collect()), is_behind: false })
    }

    /// Whether the store has yet to take some tools that were on offer.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Adds what other replicas have seen, if the store answers.
    pub async fn reload(&mut self, store: &dyn Store) {
        if let Ok(Ok(offers)) = timeout(ROUND, store.offers()).await {
            self.stored.0.extend(offers);
        }
    }

    /// Stores what is new among `offered`, and returns every tool that is known.
    pub async fn record(&mut self, store: &dyn Store, mut offered: Offers) -> Offers {
        let fits =
            |it: &&Offer| it.upstream.len() + it.own_name.len() + it.name.len() <= MAX_NAMES_BYTES;
        let room = MAX_TOOLS.saturating_sub(self.stored.0.len());
        let new: Vec<_> =
            offered.0.difference(&self.stored.0).filter(fits).take(room).cloned().collect();
        self.is_behind = !new.is_empty()
            && !matches!(timeout(ROUND, store.add_offers(new.clone())).await, Ok(Ok(())));
        if !self.is_behind {
            self.stored.0.extend(new);
        }
        offered.0.extend(self.stored.0.iter().cloned());
        offered
    }
}
