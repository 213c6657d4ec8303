//! The part of the memory budget that one request holds.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use custody_evidence::Digest;
use custody_evidence::json::Size;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::ledger::Id;
use super::{Budget, Overload, State, VALUE_BYTES, Waiter, cost};

/// How long a request waits for room before it is refused.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(5);
/// A running call waits longer than a new one, and longer than a client may leave an answer unread.
const GROWTH_TIMEOUT: Duration = Duration::from_secs(45);
/// The part of each request's minimum charge that is free for its content. Most requests need no
/// more.
const SPARE_BYTES: usize = 12 << 10;

const SETTING: &str = "limits.maxBytesInFlight";

tokio::task_local! {
    static CURRENT: Reservation;
}

/// The memory of one request, which is released when its last clone is dropped. The default belongs
/// to no budget, and gets whatever it asks for.
#[derive(Clone, Default)]
pub struct Reservation(Option<Arc<Allocation>>);

struct Allocation {
    budget: Budget,
    account: Digest,
    id: Id,
    /// What it needs until it ends.
    kept: AtomicUsize,
    /// What the ledger is known to have given it.
    granted: AtomicUsize,
}

impl Reservation {
    pub(super) fn new(budget: &Budget, account: Digest) -> Self {
        let mut state = budget.0.lock();
        let (id, kept) = (state.ledger.open(account), state.request_bytes - SPARE_BYTES);
        let (budget, granted) = (budget.clone(), AtomicUsize::new(0));
        Self(Some(Arc::new(Allocation { budget, account, id, kept: kept.into(), granted })))
    }

    /// The reservation of the call that is running. It goes with the call as a tracing span does,
    /// so that whatever reads an upstream's answer finds it.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Makes this the [`current`](Self::current) one while `work` runs.
    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// Waits a little for a new request's turn, with room for `bytes` as in [`cover`](Self::cover).
    pub(crate) async fn admit(&self, bytes: usize) -> Result<(), Overload> {
        let Some(held) = &self.0 else { return Ok(()) };
        held.grow(bytes.saturating_add(SPARE_BYTES), ADMISSION_TIMEOUT).await
    }

    /// Waits a little for room to parse a request's `text`, and keeps it.
    pub(crate) async fn admit_parsed(&self, text: &[u8]) -> Result<(), Overload> {
        if self.0.is_some() {
            let bytes = cost(Size::of_json_text(text));
            self.admit(bytes.saturating_sub(SPARE_BYTES)).await?;
            self.keep(bytes).await?;
        }
        Ok(())
    }

    /// Waits until there is room for `bytes` beside what is kept. The next use takes the same room.
    pub async fn cover(&self, bytes: usize) -> Result<(), Overload> {
        let Some(held) = &self.0 else { return Ok(()) };
        held.grow(bytes, GROWTH_TIMEOUT).await
    }

    /// Waits until there is room for `bytes` more, and keeps it until the request ends.
    pub async fn keep(&self, bytes: usize) -> Result<(), Overload> {
        self.cover(bytes).await?;
        self.0.iter().for_each(|held| _ = held.kept.fetch_add(bytes, Relaxed));
        Ok(())
    }

    /// As [`keep`](Self::keep), for bytes that are taken already and must not wait.
    pub(crate) fn try_keep(&self, bytes: usize) -> Result<(), Overload> {
        let Some(held) = &self.0 else { return Ok(()) };
        let (total, mut state) = (held.kept.load(Relaxed) + bytes, held.budget.0.lock());
        if !state.ledger.grow_in_share(held.id, total) {
            return Err(held.overload(&state));
        }
        held.kept.store(total, Relaxed);
        Ok(())
    }

    /// Gives back all but what an answer of this size needs, as a value and as text.
    pub(crate) fn shrink_to_answer(&self, Size { bytes, values }: Size) {
        self.shrink(2 * bytes + values * VALUE_BYTES);
    }

    /// Gives back all but what a text of `bytes` needs while it is written.
    pub(crate) fn shrink(&self, bytes: usize) {
        let Some(held) = &self.0 else { return };
        let mut state = held.budget.0.lock();
        let total = state.request_bytes + bytes;
        state.ledger.shrink(held.id, total);
        held.granted.store(0, Relaxed);
        state.serve_waiters();
    }
}

impl Allocation {
    async fn grow(&self, bytes: usize, wait: Duration) -> Result<(), Overload> {
        let total = self.kept.load(Relaxed).saturating_add(bytes);
        if total > self.granted.load(Relaxed) {
            if let Some(granted) = self.grow_or_enqueue(total)? {
                // Boxed, so that a call that never waits does not carry a timer.
                Box::pin(self.wait(granted, wait)).await?;
            }
            self.granted.fetch_max(total, Relaxed);
        }
        Ok(())
    }

    /// Takes `total` at once, or else joins the queue.
    fn grow_or_enqueue(&self, total: usize) -> Result<Option<oneshot::Receiver<()>>, Overload> {
        let mut state = self.budget.0.lock();
        let largest = state.ledger.largest();
        if total > largest {
            (state.on_refusal)();
            return Err(Overload::too_large(format!(
                "it needs about {} MiB of memory, and one call may take {} MiB; raise {SETTING}",
                total.div_ceil(1 << 20),
                largest >> 20
            )));
        }
        if state.ledger.grow(self.id, total) {
            return Ok(None);
        }
        if self.granted.load(Relaxed) == 0 && !state.may_queue(self.account) {
            return Err(self.overload(&state));
        }
        let (granted, waiting) = oneshot::channel();
        state.waiting.push(Waiter { id: self.id, account: self.account, bytes: total, granted });
        Ok(Some(waiting))
    }

    async fn wait(&self, granted: oneshot::Receiver<()>, wait: Duration) -> Result<(), Overload> {
        timeout(wait, granted).await.map(drop).map_err(|_| self.overload(&self.budget.0.lock()))
    }

    fn overload(&self, state: &State) -> Overload {
        (state.on_refusal)();
        let own = state.ledger.bytes_of_account(self.account);
        if own > state.ledger.held(self.id) {
            let reason = format!(
                "this grant's requests in flight take its whole share of the gateway's memory, {} MiB; \
                 send fewer at once, or raise {SETTING}",
                own.div_ceil(1 << 20)
            );
            return Overload::of_caller(reason, Overload::SOON);
        }
        Overload::of_server(format!(
            "the requests in flight take all of the gateway's memory; try again, or raise {SETTING}"
        ))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let mut state = self.budget.0.lock();
        state.waiting.retain(|waiter| waiter.id != self.id);
        state.ledger.close(self.id);
        state.serve_waiters();
    }
}
