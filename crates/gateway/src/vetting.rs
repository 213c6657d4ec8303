use std::time::Duration;

use custody_store::{LogUse, Result};

use crate::Parts;

/// A log that does not answer must not hold up a start.
const PATIENCE: Duration = Duration::from_secs(3);

impl Parts {
    /// Refuses a store that has been restored behind its log, since it may have forgotten which
    /// approvals were spent. Call it before [`Gateway::start`](crate::Gateway::start).
    pub async fn vet(&self, usage: LogUse) -> Result<()> {
        // A log that others use too tells nothing, unless the store says that it was restored.
        if usage == LogUse::Shared && self.store.vet(None).await.is_ok() {
            return Ok(());
        }
        let size =
            tokio::time::timeout(PATIENCE, self.log.size()).await.ok().and_then(|size| size.ok());
        self.store.vet(size.map(|size| (size, usage))).await
    }
}
