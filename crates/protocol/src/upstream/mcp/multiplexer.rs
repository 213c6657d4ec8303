//! Many requests at once to a server that has one stream for all its answers: a child, or a server on
//! the HTTP+SSE transport.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Json, Object};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::connection::RequestError;
use super::inbox::{Inbox, Question, Reply};
use super::incoming::{self, Answer, Incoming};
use super::message::{self, McpRequest, Negotiated};
use crate::budget::Reservation;
use crate::upstream::CallError;
use crate::upstream::endpoint::Actor;
use crate::wire::lines::Line;
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::Message;
use crate::{Limits, Progress};

/// A longer line is parsed only once its call has room for it in the memory budget.
const LARGE_LINE_BYTES: usize = 64 << 10;
/// How long a proper answer may still overtake a [misplaced](Answer::is_misplaced) one.
const MISPLACED_ANSWER_DELAY: Duration = Duration::from_millis(500);

/// The way to the server.
pub trait Output: Send + Sync + 'static {
    /// Hands over `message`, which is `rpc` as text under `id`.
    fn request(
        &self,
        message: String,
        rpc: &McpRequest<'_>,
        id: u64,
        actor: Actor<'_>,
    ) -> impl Future<Output = Result<(), RequestError>> + Send;

    /// Sends a notification or a response, if that can be done without waiting.
    fn notify(&self, message: &Object);

    /// Sends the response to `question` once there is one.
    fn answer(&self, question: Question);

    /// The error for a request that comes after the stream has ended.
    fn closed() -> RequestError;
}

/// What callers share with the task that reads the stream.
pub struct Multiplexer<O> {
    pub output: O,
    /// `None` once the stream has ended.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
    limits: Limits,
    pub inbox: Arc<Inbox>,
}

struct Waiter {
    answer: oneshot::Sender<Result<Json, CallError>>,
    misplaced: Option<Result<Json, CallError>>,
    progress: Option<Progress>,
    reservation: Reservation,
}

/// Tells the server when a call is given up before its answer.
struct CancelOnDrop<'a, O: Output> {
    multiplexer: &'a Multiplexer<O>,
    id: u64,
    is_cancellable: bool,
}

impl<O: Output> Drop for CancelOnDrop<'_, O> {
    fn drop(&mut self) {
        if self.multiplexer.take(self.id).is_some() && self.is_cancellable {
            self.multiplexer.output.notify(&message::cancelled(self.id));
        }
    }
}

impl<O: Output> Multiplexer<O> {
    pub fn new(output: O, limits: Limits, inbox: Arc<Inbox>) -> Arc<Self> {
        Arc::new(Self { output, waiting: Mutex::new(Some(HashMap::new())), limits, inbox })
    }

    pub fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    pub async fn exchange(
        &self,
        rpc: &McpRequest<'_>,
        negotiated: Negotiated,
        actor: Actor<'_>,
    ) -> Result<Json, RequestError> {
        let id = message::next_id();
        let (answer, answered) = oneshot::channel();
        let (progress, reservation) = (rpc.progress().cloned(), Reservation::current());
        let waiter = Waiter { answer, misplaced: None, progress, reservation };
        self.waiting.lock().as_mut().ok_or_else(O::closed)?.insert(id, waiter);
        let _cancel_guard =
            CancelOnDrop { multiplexer: self, id, is_cancellable: rpc.is_cancellable() };
        // Some servers confirm a request only after they have answered it, or never.
        tokio::select! {
            biased;
            Err(error) = self.output.request(rpc.write(id, negotiated), rpc, id, actor) => Err(error),
            outcome = answered => {
                Ok(outcome.map_err(|_| CallError::Unknown("the upstream was stopped".into()))??)
            }
        }
    }

    /// Handles a line of the stream, and returns whether it held any message.
    pub async fn receive(self: &Arc<Self>, line: &Line) -> bool {
        let Some(reservation) = self.reservation_for(line.bytes()) else { return true };
        let found = reservation.scope(incoming::from_line(line, self.limits)).await;
        let has_message = !found.is_empty();
        for incoming in found {
            match incoming {
                Incoming::Answer(answer) => self.complete(answer),
                Incoming::Message(message) => self.dispatch(message),
            }
        }
        has_message
    }

    /// Fails the requests that are still waiting with `error`.
    pub fn close(&self, error: &CallError) {
        let waiting = self.waiting.lock().take();
        for waiter in waiting.into_iter().flat_map(HashMap::into_values) {
            waiter.answer.send(waiter.misplaced.unwrap_or_else(|| Err(error.clone()))).ok();
        }
        self.inbox.relist();
    }

    fn take(&self, id: u64) -> Option<Waiter> {
        self.waiting.lock().as_mut()?.remove(&id)
    }

    /// The reservation that pays for parsing `line`. `None` for a large answer that nobody waits for.
    fn reservation_for(&self, line: &[u8]) -> Option<Reservation> {
        let id = (line.len() > LARGE_LINE_BYTES).then(|| incoming::answered_id(line)).flatten();
        let Some(id) = id else { return Some(Reservation::default()) };
        Some(self.waiting.lock().as_ref()?.get(&id)?.reservation.clone())
    }

    fn dispatch(&self, message: Message) {
        match message {
            Message::Notification { method, params } if method == mcp::PROGRESS => {
                let waiting = self.waiting.lock();
                let waiter = incoming::own_id(&params[meta::PROGRESS_TOKEN])
                    .and_then(|id| waiting.as_ref()?.get(&id));
                if let Some(Waiter { progress: Some(progress), .. }) = waiter {
                    progress.report(params);
                }
            }
            message => match self.inbox.receive(message, None) {
                Some(Reply::Now(response)) => self.output.notify(&response),
                Some(Reply::Later(question)) => self.output.answer(question),
                None => {}
            },
        }
    }

    fn complete(self: &Arc<Self>, Answer { id, outcome, is_misplaced }: Answer) {
        let Some(id) = id else { return };
        if is_misplaced {
            self.complete_later(id, outcome);
        } else if let Some(waiter) = self.take(id) {
            waiter.answer.send(outcome).ok();
        }
    }

    fn complete_later(self: &Arc<Self>, id: u64, outcome: Result<Json, CallError>) {
        let mut waiting = self.waiting.lock();
        let waiter = waiting.as_mut().and_then(|waiting| waiting.get_mut(&id));
        if waiter.is_some_and(|waiter| waiter.misplaced.replace(outcome).is_none()) {
            let multiplexer = self.clone();
            tokio::spawn(async move {
                sleep(MISPLACED_ANSWER_DELAY).await;
                if let Some(Waiter { answer, misplaced: Some(outcome), .. }) = multiplexer.take(id)
                {
                    answer.send(outcome).ok();
                }
            });
        }
    }
}
