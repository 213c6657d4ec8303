//! Stores the receipt of a forwarded call. Only this process knows the call's outcome, so it keeps
//! trying for as long as it lives, even after the agent has been answered.

use std::sync::Arc;
use std::time::Duration;

use custody_store::{InFlight, Receipt};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::{Recorded, Recorder};

/// How long an agent waits for a store that is away. A database's failover fits into it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes of receipts that wait for the store after their calls have been answered.
const MAX_DEFERRED_BYTES: usize = 32 << 20;
/// How long a gateway that is stopping waits for the store.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Why the agent cannot be given a call's result: the call's receipt may not show it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NotStored {
    #[error("the evidence store has not taken its outcome yet")]
    Deferred,
    #[error("another replica has already recorded its outcome as unknown")]
    Superseded,
    #[error("the evidence store refuses its outcome")]
    Refused,
}

/// The outcomes that are on their way to the store.
pub struct Outcomes {
    storing: TaskTracker,
    deferred_bytes: Arc<Semaphore>,
}

impl Default for Outcomes {
    fn default() -> Self {
        let deferred_bytes = Arc::new(Semaphore::new(MAX_DEFERRED_BYTES));
        Self { storing: TaskTracker::new(), deferred_bytes }
    }
}

impl Recorder {
    /// Stores and logs the receipt of a call that was begun.
    pub async fn finish(
        &self,
        call: InFlight,
        receipt: Receipt,
        traceparent: Option<&str>,
    ) -> Result<Recorded, NotStored> {
        let _storing = self.outcomes.storing.token();
        let prepared = self.prepare_receipt(&receipt).await;
        let export = self.exporters.load().prepare(&receipt.envelope, traceparent);
        let (store, bytes) = (self.store.clone(), receipt.envelope.payload().len());
        let mut storing = Box::pin(async move {
            let not_stored = match store.finish(&call, receipt).await {
                Ok(Some(seq)) => return Ok(seq),
                Ok(None) => NotStored::Superseded,
                Err(error) => {
                    tracing::error!(receipt = %call.id(), "{error}");
                    NotStored::Refused
                }
            };
            tracing::error!(receipt = %call.id(), "a call has ended, but {not_stored}");
            Err(not_stored)
        });
        // Without room the call goes on waiting, and its receipt counts as a call in flight.
        let room = async {
            sleep(ANSWER_TIMEOUT).await;
            let permits = bytes.min(MAX_DEFERRED_BYTES) as u32;
            self.outcomes.deferred_bytes.clone().acquire_many_owned(permits).await
        };
        let room = tokio::select! {
            biased;
            stored = &mut storing => return Ok(self.log_receipt(stored?, prepared, export).await),
            room = room => room,
        };
        let (exporters, log_writer) = (self.exporters.load_full(), self.log_writer.clone());
        self.outcomes.storing.spawn(async move {
            if storing.await.is_ok() {
                exporters.offer(export, None);
                log_writer.wake.notify_one();
            }
            drop(room);
        });
        Err(NotStored::Deferred)
    }

    /// Gives the store a last chance to take the outcomes that only this process knows.
    pub async fn store_outcomes(&self) {
        self.outcomes.storing.close();
        if let calls @ 1.. = self.outcomes.storing.len() {
            tracing::info!("waiting for the store to take the outcomes of {calls} call(s)");
        }
        let storing = async {
            self.outcomes.storing.wait().await;
            if self.store.has_unsent_calls() { self.recover().await } else { Ok(()) }
        };
        if !matches!(timeout(STOP_TIMEOUT, storing).await, Ok(Ok(()))) {
            tracing::error!(
                "the store is away, so some receipts may say that the outcome is unknown"
            );
        }
    }
}
