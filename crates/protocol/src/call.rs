//! A tool call as a front passes it to a server, and constructors for results.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use custody_evidence::{Json, Object, object};
use smol_str::SmolStr;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::budget::{self, Reservation};
use crate::secrets::CallerSecrets;
use crate::wire::{mcp, rpc};

/// A `tools/call` request. The front has refused duplicate keys and unsafe integers.
#[derive(Clone, Default)]
pub struct Call {
    /// The tool, as the agent named it.
    pub name: SmolStr,
    /// Its arguments; empty if there were none.
    pub arguments: Object,
    /// The agent's `_meta`, without MCP's own keys. A `traceparent` header shows up here too.
    pub meta: Object,
    /// The id of a legacy client's session, or of a stdio connection. The client can choose it.
    pub session: Option<SmolStr>,
    /// Whether the client speaks a legacy revision of MCP.
    pub is_legacy: bool,
    /// Whether it came over stdio, where a server has no other client.
    pub is_over_stdio: bool,
    /// What passes between the client and the upstream.
    pub relay: Relay,
}

/// The side channels of one call. The default has none, which suits a look-up.
#[derive(Clone, Default)]
pub struct Relay {
    /// What the client adds when it repeats a call that asked for input.
    pub round: Round,
    /// What a modern upstream may ask the client for: elicitation, sampling, roots.
    pub capabilities: Object,
    /// Where progress goes, if the client asked for it.
    pub progress: Option<Progress>,
    /// Fires when the client cancels the call.
    pub cancel: CancellationToken,
}

/// The members of a multi round-trip request. Both are absent in the first round.
#[derive(Clone, Default)]
pub struct Round {
    /// The `requestState` of the last `input_required` result, as the client returned it.
    pub state: Option<SmolStr>,
    /// The client's `inputResponses`.
    pub responses: Option<Json>,
}

/// Carries progress to the client of one call.
#[derive(Clone)]
pub struct Progress {
    token: Json,
    messages: mpsc::Sender<Object>,
    reservation: Reservation,
    backlog: Arc<Backlog>,
    /// Set once the call goes to an upstream, whose reports may quote credentials.
    pub(crate) secrets: OnceLock<CallerSecrets>,
}

/// The memory for the reports that wait for the client.
#[derive(Default)]
struct Backlog {
    largest_report: AtomicUsize,
    reserved: AtomicUsize,
}

impl Progress {
    pub(crate) fn new(
        token: Json,
        messages: mpsc::Sender<Object>,
        reservation: Reservation,
    ) -> Self {
        Self { token, messages, reservation, backlog: Arc::default(), secrets: OnceLock::new() }
    }

    /// Sends the params of a `notifications/progress`, under the client's own token.
    /// A client that reads too slowly misses reports instead of holding up the call.
    pub fn report(&self, mut params: Object) {
        if let Some(secrets) = self.secrets.get() {
            secrets.matcher().mask_object(&mut params);
        }
        let params = params.with("progressToken", &self.token);
        let report = rpc::notification(mcp::PROGRESS, params);
        if self.has_room_for(budget::cost(report.size())) {
            self.messages.try_send(report).ok();
        }
    }

    fn has_room_for(&self, cost: usize) -> bool {
        let Backlog { largest_report, reserved } = &*self.backlog;
        let waiting = self.messages.max_capacity() - self.messages.capacity();
        let needed = (waiting + 1) * largest_report.fetch_max(cost, Ordering::Relaxed).max(cost);
        let more = needed.saturating_sub(reserved.load(Ordering::Relaxed));
        self.reservation
            .try_keep(more)
            .map(|()| reserved.fetch_add(more, Ordering::Relaxed))
            .is_ok()
    }
}

/// A result of one text item.
pub fn text_result(text: impl Into<Json>) -> Object {
    object! {"content": vec![object! {"type": "text", "text": text.into()}]}
}

/// A result of one text item that holds JSON.
pub fn json_result(value: &Json) -> Object {
    text_result(value.to_compact())
}

/// A failed result of one text item.
pub fn error_result(text: impl Into<Json>) -> Object {
    text_result(text).with("isError", true)
}

/// Whether a result asks for another round instead of ending the call.
pub fn is_unfinished(result: &Object) -> bool {
    result["resultType"] == "input_required"
}
