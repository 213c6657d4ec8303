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
        self.held.0.lock().remove(&self.ticket.id);
    }
}

/// The calls that some task of this process is still working on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Held(Arc<Mutex<HashSet<Uuid>>>);

impl Held {
    /// `None` if another task holds the call.
    pub fn take(&self, ticket: Ticket) -> Option<InFlight> {
        let is_free = self.0.lock().insert(ticket.id);
        is_free.then(|| InFlight { ticket, held: self.clone() })
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }
}
