//! Whether the store is fit to serve: it is not if it has lost writes, since it may then have
//! forgotten which approvals were spent.

use std::sync::Arc;
use std::time::Duration;

use custody_log_client::{AppendError, Log};
use custody_store::{LogUse, Result, Store};
use tokio::time::timeout;

use crate::Parts;

/// A log that does not answer must not hold up a start.
const LOG_SIZE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Vetter {
    pub store: Arc<dyn Store>,
    pub log: Arc<dyn Log>,
    pub log_use: LogUse,
}

impl Parts {
    /// Refuses a store that is behind its log. Call it before [`Gateway::start`](crate::Gateway::start).
    pub async fn vet(&self) -> Result<()> {
        self.vetter().vet().await
    }

    pub(crate) fn vetter(&self) -> Vetter {
        Vetter { store: self.store.clone(), log: self.log.clone(), log_use: self.log_use }
    }
}

impl Vetter {
    /// Asks the log only if that can tell something new.
    pub async fn vet(&self) -> Result<()> {
        // A log that others use too tells nothing, unless the store says that it was restored.
        if !self.is_comparison_due() && self.store.vet(None).await.is_ok() {
            return Ok(());
        }
        self.compare().await
    }

    /// Compares the store with its log, if that answers.
    pub async fn compare(&self) -> Result<()> {
        let size = timeout(LOG_SIZE_TIMEOUT, self.log.size()).await.ok().and_then(|size| size.ok());
        self.store.vet(size.map(|size| (size, self.log_use))).await
    }

    /// Makes a comparison that is due. An append must wait for it, since its proofs would hide a gap.
    pub async fn before_append(&self) -> Result<(), AppendError> {
        if !self.is_comparison_due() {
            return Ok(());
        }
        match self.store.vet(Some((self.log.size().await?, self.log_use))).await {
            Err(error) if self.is_comparison_due() => {
                Err(AppendError::Down(format!("it cannot be compared with the store: {error}")))
            }
            // A store that is behind admits no calls, but the receipts that it has are still logged.
            _ => Ok(()),
        }
    }

    fn is_comparison_due(&self) -> bool {
        self.log_use == LogUse::Exclusive && !self.store.is_compared()
    }
}
