//! Stores what each upstream offers, so that the next start can list it while that upstream is
//! still starting. Some hosts read the tools only once.

use std::collections::HashMap;

use custody_evidence::{Digest, Json};
use custody_store::Result;
use tokio::time::timeout;

use super::POLL_INTERVAL;
use crate::Gateway;
use crate::seal::{Purpose, Sealer};

/// A larger catalog is not kept.
const MAX_BYTES: usize = 4 << 20;

/// The catalogs in the store. They are sealed, because whoever could edit one would steer the model.
pub struct StoredCatalogs {
    sealer: Sealer,
    /// The digest of each stored text, by upstream.
    stored: HashMap<String, Digest>,
}

impl StoredCatalogs {
    /// Hands the stored catalogs to the gateway's upstreams.
    pub async fn load(gateway: &Gateway) -> Result<Self> {
        let sealer = Sealer::new(&gateway.sealing_secret, Purpose::Catalogs);
        let mut stored = HashMap::new();
        for (upstream, sealed) in gateway.store().catalogs().await? {
            let text = sealer.open(&sealed).unwrap_or_default();
            stored.insert(upstream.clone(), Digest::of(&text));
            if let Ok(catalog) = Json::parse(text) {
                gateway.upstreams.remember(upstream, catalog);
            }
        }
        Ok(Self { sealer, stored })
    }

    /// Stores the catalogs that have changed, and removes those of upstreams that are gone.
    pub async fn update(&mut self, gateway: &Gateway) {
        let settings = gateway.requested().settings;
        let is_gone = |name: &&String| settings.upstreams.iter().all(|it| it.name != **name);
        for upstream in self.stored.keys().filter(is_gone).cloned().collect::<Vec<_>>() {
            if write(gateway, &upstream, None).await {
                self.stored.remove(&upstream);
            }
        }
        for (upstream, catalog) in gateway.upstreams.catalogs() {
            let text = catalog.to_compact();
            let digest = Digest::of(&text);
            let sealed = || (text.len() <= MAX_BYTES).then(|| self.sealer.seal(&text));
            if self.stored.get(&upstream) != Some(&digest)
                && write(gateway, &upstream, sealed()).await
            {
                self.stored.insert(upstream, digest);
            }
        }
    }
}

/// Returns whether the store took it. If not, the next change tries again.
async fn write(gateway: &Gateway, upstream: &str, sealed: Option<String>) -> bool {
    let writing = gateway.store().set_catalog(upstream.into(), sealed);
    matches!(timeout(POLL_INTERVAL, writing).await, Ok(Ok(())))
}
