//! The notifications that go ahead of a response, on its request's own stream.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use custody_evidence::{Json, Object};
use tokio::sync::mpsc;

use crate::budget::{self, Reservation};
use crate::secrets::CallerSecrets;
use crate::wire::{mcp, rpc};

/// The stream of one request.
#[derive(Clone)]
pub(crate) struct Interim {
    messages: mpsc::Sender<Object>,
    reservation: Reservation,
    backlog: Arc<Backlog>,
}

/// The memory for the messages that wait for the client.
#[derive(Default)]
struct Backlog {
    largest_message: AtomicUsize,
    reserved: AtomicUsize,
}

impl Interim {
    pub fn new(messages: mpsc::Sender<Object>, reservation: Reservation) -> Self {
        Self { messages, reservation, backlog: Arc::default() }
    }

    /// A client that reads too slowly misses notifications instead of holding up the call.
    pub fn send(&self, notification: Object) {
        if self.has_room_for(budget::cost(notification.size())) {
            self.messages.try_send(notification).ok();
        }
    }

    fn has_room_for(&self, cost: usize) -> bool {
        let Backlog { largest_message, reserved } = &*self.backlog;
        let waiting = self.messages.max_capacity() - self.messages.capacity();
        let needed = (waiting + 1) * largest_message.fetch_max(cost, Ordering::Relaxed).max(cost);
        let more = needed.saturating_sub(reserved.load(Ordering::Relaxed));
        self.reservation
            .try_keep(more)
            .map(|()| reserved.fetch_add(more, Ordering::Relaxed))
            .is_ok()
    }
}

/// Carries progress to the client of one call.
#[derive(Clone)]
pub struct Progress {
    token: Json,
    interim: Interim,
    /// Set once the call goes to an upstream, whose reports may quote credentials.
    pub(crate) secrets: OnceLock<CallerSecrets>,
}

impl Progress {
    pub(crate) fn new(token: Json, interim: Interim) -> Self {
        Self { token, interim, secrets: OnceLock::new() }
    }

    /// Sends the params of a `notifications/progress`, under the client's own token.
    pub fn report(&self, mut params: Object) {
        if let Some(secrets) = self.secrets.get() {
            secrets.mask(&mut params);
        }
        let params = params.with("progressToken", &self.token);
        self.interim.send(rpc::notification(mcp::PROGRESS, params));
    }
}
