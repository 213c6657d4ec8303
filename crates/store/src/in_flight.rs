//! Tracks which calls a task of this process is working on, so that abandoned ones are found.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::Seq;

/// The handle with which a call is finished. If it is dropped before the call has a receipt, the
/// call is handed to the next [`Store::claim_orphans`](crate::Store::claim_orphans), so no error path
/// can lose it.
#[derive(Debug)]
pub struct InFlight {
    pub(crate) ticket: Ticket,
    /// Whether `begin` has not returned success, so the call was not forwarded even if its intent
    /// is stored.
    pub(crate) is_unsent: bool,
    active: ActiveCalls,
}

/// The row of a call's intent. Row numbers are reused, so the id must match too.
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
        let mut calls = self.active.0.lock();
        calls.active.remove(&self.ticket.id);
        calls.unsent.extend(self.is_unsent.then_some(self.ticket.id));
    }
}

/// The calls that some task of this process is still working on.
#[derive(Clone, Debug, Default)]
pub(crate) struct ActiveCalls(Arc<Mutex<Calls>>);

#[derive(Debug, Default)]
struct Calls {
    active: HashSet<Uuid>,
    /// The dropped calls that were [unsent](InFlight::is_unsent).
    unsent: HashSet<Uuid>,
}

impl ActiveCalls {
    /// Returns the handle for a call, or `None` if another task has it.
    pub fn take(&self, ticket: Ticket) -> Option<InFlight> {
        let mut calls = self.0.lock();
        let is_free = calls.active.insert(ticket.id);
        is_free.then(|| {
            let is_unsent = calls.unsent.remove(&ticket.id);
            InFlight { ticket, is_unsent, active: self.clone() }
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
        self.0.lock().active.len()
    }
}
