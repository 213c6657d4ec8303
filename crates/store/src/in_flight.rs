use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::Seq;

/// The right to end one call. If it is dropped before the call has a receipt, the call is handed to
/// the next [`Store::claim_lapsed`](crate::Store::claim_lapsed), so no error path can lose it.
#[derive(Debug)]
pub struct InFlight {
    pub(crate) ticket: Ticket,
    /// Whether its intent may be stored although `begin` never said so, so that it was not forwarded.
    pub(crate) is_unsent: bool,
    held: Held,
}

/// Where a call's intent is stored. Numbers are used again, so the id must match too.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub number: u64,
    pub id: Uuid,
    pub authorization: Option<Seq>,
    pub has_claims: bool,
}

impl InFlight {
    /// The id of the call's receipt.
    pub fn id(&self) -> Uuid {
        self.ticket.id
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut calls = self.held.0.lock();
        calls.held.remove(&self.ticket.id);
        calls.unsent.extend(self.is_unsent.then_some(self.ticket.id));
    }
}

/// The calls that some task of this process is still working on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Held(Arc<Mutex<Calls>>);

#[derive(Debug, Default)]
struct Calls {
    held: HashSet<Uuid>,
    /// The dropped calls that were [unsent](InFlight::is_unsent).
    unsent: HashSet<Uuid>,
}

impl Held {
    /// `None` if another task holds the call.
    pub fn take(&self, ticket: Ticket) -> Option<InFlight> {
        let mut calls = self.0.lock();
        let is_free = calls.held.insert(ticket.id);
        is_free.then(|| {
            let is_unsent = calls.unsent.remove(&ticket.id);
            InFlight { ticket, is_unsent, held: self.clone() }
        })
    }

    /// Forgets the unsent calls that have no intent among `stored`.
    pub fn forget_all_but(&self, stored: impl Iterator<Item = Uuid>) {
        let unsent = &mut self.0.lock().unsent;
        *unsent = stored.filter(|id| unsent.contains(id)).collect();
    }

    pub fn has_unsent(&self) -> bool {
        !self.0.lock().unsent.is_empty()
    }

    pub fn count(&self) -> usize {
        self.0.lock().held.len()
    }
}
