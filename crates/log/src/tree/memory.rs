//! Bounds the memory of the appends that are being read, or that wait for a sequencer.

use std::sync::Arc;
use std::time::Duration;

use custody_log_client::wire::MAX_BATCH_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{LogError, Result};

/// The bytes of all tenants' batches together, and of one tenant's.
const TOTAL_BYTES: usize = 8 * MAX_BATCH_BYTES;
const TENANT_BYTES: usize = 2 * MAX_BATCH_BYTES;
/// A batch of this size or less does not count towards the total, so it waits for no other tenant.
const SMALL_BYTES: usize = 64 << 10;
const RESERVE_TIMEOUT: Duration = Duration::from_secs(5);

/// The memory budget of all tenants together.
pub struct TotalMemory(Arc<Semaphore>);

impl Default for TotalMemory {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(TOTAL_BYTES)))
    }
}

/// One tenant's memory budget.
pub struct TenantMemory {
    own: Arc<Semaphore>,
    total: Arc<Semaphore>,
}

/// Memory that is reserved until this is dropped.
pub struct Reservation {
    _permits: [OwnedSemaphorePermit; 2],
}

impl TenantMemory {
    pub fn within(total: &TotalMemory) -> Self {
        Self { own: Arc::new(Semaphore::new(TENANT_BYTES)), total: total.0.clone() }
    }

    /// Waits a few seconds to reserve `bytes`, which is at most [`MAX_BATCH_BYTES`].
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let of_total = if bytes <= SMALL_BYTES { 0 } else { bytes };
        let reserving = async {
            let own = self.own.clone().acquire_many_owned(bytes as u32).await.ok()?;
            let total = self.total.clone().acquire_many_owned(of_total as u32).await.ok()?;
            Some(Reservation { _permits: [own, total] })
        };
        tokio::time::timeout(RESERVE_TIMEOUT, reserving).await.ok().flatten().ok_or_else(|| {
            let reason = "too many bytes wait to be appended; try again".to_owned();
            LogError::Limited { reason, retry_after: Duration::from_secs(1) }
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn large_batches_wait_for_room_and_keep_no_other_tenants_small_one_waiting() {
        let total = TotalMemory::default();
        let budgets = [(); 5].map(|()| TenantMemory::within(&total));
        let take = |memory: &TenantMemory, bytes| memory.reserve(bytes).now_or_never();
        let fill =
            |memory| std::iter::from_fn(|| take(memory, MAX_BATCH_BYTES)).collect::<Vec<_>>();
        let mut held = budgets.each_ref().map(fill);
        assert_eq!(held.each_ref().map(Vec::len), [2, 2, 2, 2, 0]);
        assert!(take(&budgets[4], SMALL_BYTES).is_some());
        held[0].clear();
        assert!(take(&budgets[4], MAX_BATCH_BYTES).is_some());
    }
}
