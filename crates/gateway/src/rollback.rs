//! Detects that the store has been rolled back by a restore or a failover. Such a store must not
//! serve, because it may have forgotten which approvals and budgets were spent.

use std::sync::Arc;
use std::time::Duration;

use custody_log_client::{AppendError, Log, SignedHead};
use custody_store::{LogUse, ReceiptsDir, Result, Store};
use tokio::time::timeout;

use crate::Dependencies;

/// A log that does not answer must not hold up a start.
const LOG_SIZE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct RollbackCheck {
    pub store: Arc<dyn Store>,
    pub log: Arc<dyn Log>,
    pub log_use: LogUse,
}

impl Dependencies {
    /// Refuses a store that is behind its log. Call it before [`Gateway::start`](crate::Gateway::start).
    pub async fn check_store(&self) -> Result<()> {
        if self.has_lost_a_receipt().await? {
            return RollbackCheck { log_use: LogUse::Exclusive, ..self.rollback_check() }
                .compare()
                .await;
        }
        self.rollback_check().check().await
    }

    /// Other gateways may share the log, so leaves that the store does not know prove nothing.
    /// They do if the store also lacks the newest receipt in this gateway's own directory.
    async fn has_lost_a_receipt(&self) -> Result<bool> {
        let Some(dir) = &self.receipts_dir else { return Ok(false) };
        let stored = self.store.newest_head().await?.and_then(|it| SignedHead::read(it).ok());
        let Some(stored) = stored else { return Ok(false) };
        let is_behind = log_size(&*self.log).await > Some(stored.head.tree_size);
        match is_behind.then(|| ReceiptsDir(dir.clone()).newest_receipt()).flatten() {
            Some(id) => Ok(self.store.get(id).await?.is_none()),
            None => Ok(false),
        }
    }

    pub(crate) fn rollback_check(&self) -> RollbackCheck {
        RollbackCheck { store: self.store.clone(), log: self.log.clone(), log_use: self.log_use }
    }
}

impl RollbackCheck {
    /// Asks the log only if that can tell something new.
    pub async fn check(&self) -> Result<()> {
        // A log that others use too tells nothing, unless the store says that it was restored.
        if !self.is_comparison_due() && self.store.check_against_log(None).await.is_ok() {
            return Ok(());
        }
        self.compare().await
    }

    /// Compares the store with its log, if that answers.
    pub async fn compare(&self) -> Result<()> {
        let size = log_size(&*self.log).await;
        self.store.check_against_log(size.map(|size| (size, self.log_use))).await
    }

    /// Makes a comparison that is due. An append must wait for it, since its proofs would hide a gap.
    pub async fn before_append(&self) -> Result<(), AppendError> {
        if !self.is_comparison_due() {
            return Ok(());
        }
        match self.store.check_against_log(Some((self.log.size().await?, self.log_use))).await {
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

async fn log_size(log: &dyn Log) -> Option<u64> {
    timeout(LOG_SIZE_TIMEOUT, log.size()).await.ok()?.ok()
}
