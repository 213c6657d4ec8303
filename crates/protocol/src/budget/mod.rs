//! One budget for the memory of all requests in flight, shared fairly among accounts.
//!
//! A request takes a [`Reservation`] before its body is read, and keeps it until its answer has been
//! written. The reservation grows before each step that takes more: parsing, and reading what an
//! upstream answers. Where there is no room, the step waits, and its peer is not read meanwhile.

mod ledger;
mod overload;
mod reservation;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use custody_evidence::Digest;
use custody_evidence::json::Size;
use custody_plumbing::host;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::ledger::{Id, Ledger};
pub use self::overload::Overload;
pub use self::reservation::Reservation;

/// A call's text is held as it was read, as a parsed value, in its intent or its receipt, in the
/// store's statement, and in the message that passes it on.
const COPIES: usize = 5;
/// A parsed value takes 32 bytes, and a list has spare room.
const VALUE_BYTES: usize = 48;
/// What a request takes whatever its size: its tasks, the buffers of two connections, and enough for
/// a small result.
pub(crate) const REQUEST_BYTES: usize = 40 << 10;

/// The memory that a call needs for a value of this size.
pub fn cost(Size { bytes, values }: Size) -> usize {
    bytes.saturating_mul(COPIES).saturating_add(values * VALUE_BYTES)
}

/// The least that a text of this length will [`cost`].
pub(crate) fn cost_of_text(bytes: usize) -> usize {
    cost(Size { bytes, values: 0 })
}

/// The budget of a process. A clone is the same budget.
#[derive(Clone)]
pub struct Budget(Arc<Mutex<State>>);

struct State {
    ledger: Ledger,
    /// What each request is charged at the least.
    request_bytes: usize,
    /// In the order of their arrival.
    waiting: Vec<Waiter>,
    on_refusal: fn(),
}

struct Waiter {
    id: Id,
    account: Digest,
    bytes: usize,
    granted: oneshot::Sender<()>,
}

impl Budget {
    /// A budget that calls `on_refusal` whenever it has no room. It is empty until it is resized.
    pub fn new(on_refusal: fn()) -> Self {
        let (ledger, waiting) = (Ledger::default(), Vec::new());
        let state = State { ledger, request_bytes: REQUEST_BYTES, waiting, on_refusal };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Changes the size. What is held beyond it stays until its requests end.
    pub fn resize(&self, bytes: usize) {
        let mut state = self.0.lock();
        state.ledger.set_size(bytes);
        // A call takes two descriptors. Where they are scarce, each request is charged so much that
        // the shared half runs out before they do.
        state.request_bytes = REQUEST_BYTES.max(bytes / 2 / (host::file_limit() / 5 * 2).max(1));
        state.serve_waiters();
    }

    /// The bytes that are held, and the size.
    pub fn usage(&self) -> (usize, usize) {
        let state = self.0.lock();
        (state.ledger.in_use(), state.ledger.size())
    }

    /// How many small requests all accounts together can have in flight.
    pub fn most_requests(&self) -> usize {
        self.0.lock().most_requests()
    }

    /// An empty reservation for a request of `account`.
    pub fn reservation(&self, account: Digest) -> Reservation {
        Reservation::new(self, account)
    }
}

impl State {
    fn most_requests(&self) -> usize {
        self.ledger.size() / 2 / self.request_bytes
    }

    /// A waiting request takes a connection, so there are only so many, and half as many of one account.
    fn may_queue(&self, account: Digest) -> bool {
        let most = self.most_requests() / 4;
        self.waiting.len() + self.waiting.iter().filter(|it| it.account == account).count() < most
    }

    /// Gives what has become free to those that wait, first to the accounts that hold least.
    fn serve_waiters(&mut self) {
        let Self { ledger, waiting, .. } = self;
        waiting.retain(|waiter| !waiter.granted.is_closed());
        waiting.sort_by_cached_key(|waiter| ledger.bytes_of_account(waiter.account));
        for waiter in waiting.extract_if(.., |waiter| ledger.grow(waiter.id, waiter.bytes)) {
            waiter.granted.send(()).ok();
        }
    }
}
