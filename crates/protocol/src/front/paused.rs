//! Puts a legacy upstream's questions to a modern client.
//!
//! Such an upstream asks in the middle of a call, while such a client expects the request to end
//! with `input_required`. So the call runs in a task of its own and is *paused*: the request ends,
//! and the client's next one brings the answer and takes the call up again. If that one reaches
//! another replica, the answer and the result travel as notes.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Json, Object, object};
use futures_util::future::maybe_done;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Front;
use super::call::{Ends, Wishes};
use super::era::Era;
use super::exchange::BACKLOG;
use super::in_flight::ClientKey;
use super::legacy::ANSWER_TIMEOUT;
use crate::budget::Reservation;
use crate::client::Question;
use crate::wire::mcp::{self, meta};
use crate::wire::rpc;
use crate::{Call, RpcError, ToolServer};

/// Stands between the server's name and the call's id in the `requestState` of a paused call. The name
/// lets the state of a server behind this one pass through.
const SEPARATOR: &str = ".paused.";
/// How long the replica that has the call may take to find a note.
const PICK_UP_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest that a request waits for a call on another replica.
const RESULT_TIMEOUT: Duration = Duration::from_secs(3600);

type Outcome = Result<Object, RpcError>;

/// What a request needs to start a call that may pause, or to take one up.
pub struct Pausing {
    questions: Option<mpsc::Receiver<Question>>,
    /// The call's notifications, and the stream of the request that passes them on.
    interim: Option<(mpsc::Receiver<Object>, mpsc::Sender<Object>)>,
    progress_token: Option<Json>,
}

/// The request that waits for the call now.
pub struct Waiter {
    responses: Json,
    messages: Option<mpsc::Sender<Object>>,
    progress_token: Option<Json>,
    cancel: CancellationToken,
    outcome: oneshot::Sender<Outcome>,
}

pub fn is_paused<S: ToolServer>(result: &Object) -> bool {
    result["requestState"].as_str().and_then(paused_id::<S>).is_some()
}

/// The id of the paused call that `call` takes up.
fn resumed_id<S: ToolServer>(call: &Call) -> Option<Uuid> {
    paused_id::<S>(call.relay.round.state.as_ref()?)
}

fn paused_id<S: ToolServer>(state: &str) -> Option<Uuid> {
    state.strip_prefix(S::NAME)?.strip_prefix(SEPARATOR)?.parse().ok()
}

impl Pausing {
    /// `None` for a call that cannot pause. Otherwise this takes the call's channels from `ends`.
    pub fn of<S: ToolServer>(
        call: &Call,
        wishes: Wishes,
        ends: &mut Ends,
        era: Era,
    ) -> Option<Box<Self>> {
        if era == Era::Legacy || (ends.questions.is_none() && resumed_id::<S>(call).is_none()) {
            return None;
        }
        let interim = ends.interim.as_mut().map(|of_call| {
            let (messages, of_request) = mpsc::channel(BACKLOG);
            (std::mem::replace(of_call, of_request), messages)
        });
        let (questions, progress_token) = (ends.questions.take(), wishes.progress_token);
        Some(Box::new(Self { questions, interim, progress_token }))
    }
}

impl Waiter {
    fn pass_on(&self, mut notification: Object) {
        if notification["method"] == mcp::PROGRESS {
            let Some(token) = &self.progress_token else { return };
            notification.child("params").insert(meta::PROGRESS_TOKEN, token);
        }
        self.messages.iter().for_each(|messages| _ = messages.try_send(notification.clone()));
    }
}

impl<S: ToolServer> Front<S> {
    /// Returns the call's result, or its next question.
    pub(super) async fn call_with_pauses(
        &self,
        caller: S::Caller,
        mut call: Call,
        pausing: Box<Pausing>,
    ) -> Outcome {
        let (interim, messages) = pausing.interim.unzip();
        let (outcome, ended) = oneshot::channel();
        let waiter = Waiter {
            responses: call.relay.round.responses.clone().unwrap_or_default(),
            progress_token: pausing.progress_token,
            cancel: std::mem::take(&mut call.relay.cancel),
            messages,
            outcome,
        };
        if let Some(id) = resumed_id::<S>(&call) {
            match self.0.paused.take(self.paused_key(&caller), &id.into()) {
                Some(paused) => _ = paused.send(waiter),
                None => return self.resume_elsewhere(&caller, id, waiter).await,
            }
        } else {
            let running =
                self.clone().run(caller.into(), call, (pausing.questions, interim), waiter);
            tokio::spawn(Reservation::current().scope(running));
        }
        ended.await.unwrap_or_else(|_| Err(not_waiting()))
    }

    async fn run(
        self,
        caller: Arc<S::Caller>,
        call: Call,
        (mut questions, mut interim): (
            Option<mpsc::Receiver<Question>>,
            Option<mpsc::Receiver<Object>>,
        ),
        mut waiter: Waiter,
    ) {
        let (cancel, running) = (call.relay.cancel.clone(), self.0.calls.token());
        let tool = call.name.clone();
        let mut outcome = pin!(maybe_done(async {
            let outcome = self.0.server.call(&caller, call).await;
            drop(running);
            outcome
        }));
        loop {
            tokio::select! {
                biased;
                Some(notification) = receive(&mut interim) => waiter.pass_on(notification),
                () = &mut outcome => break,
                () = waiter.cancel.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
                Some(question) = receive(&mut questions) => {
                    let meanwhile = async { (outcome.as_mut().await, pending::<()>().await) };
                    let next = tokio::select! {
                        next = self.pause(&caller, &tool, question, waiter) => next,
                        _ = meanwhile => None,
                    };
                    let Some(next) = next else {
                        cancel.cancel();
                        return outcome.await;
                    };
                    waiter = next;
                }
            }
        }
        while let Some(notification) = interim.as_mut().and_then(|it| it.try_recv().ok()) {
            waiter.pass_on(notification);
        }
        outcome.take_output().map(|outcome| waiter.outcome.send(outcome));
    }

    /// Ends the request of `waiter` with `question`, and returns the request that answers it.
    async fn pause(
        &self,
        caller: &Arc<S::Caller>,
        tool: &str,
        question: Question,
        waiter: Waiter,
    ) -> Option<Waiter> {
        let (id, (resume, resumed)) = (Uuid::new_v4(), oneshot::channel());
        let _registered = self.0.paused.insert(self.paused_key(caller), &id.into(), resume);
        let asking = object! {"method": &question.method, "params": question.params};
        let result = object! {
            "resultType": "input_required",
            "inputRequests": Object::new().with(id.to_string(), asking),
            "requestState": format!("{}{SEPARATOR}{id}", S::NAME),
        };
        waiter.outcome.send(Ok(result)).ok()?;
        let next = tokio::select! {
            Ok(next) = resumed => next,
            note = self.next_note(caller, || topic("answer", id)) => self.stand_in(caller, id, note),
            () = sleep(ANSWER_TIMEOUT) => return None,
            () = self.0.stopping.cancelled() => return None,
        };
        let unanswered = || RpcError::internal(format!("the client left {} out", question.method));
        let answer = next.responses.get(&id.to_string()).cloned().ok_or_else(unanswered);
        question.answer.send(self.checked_answer(caller, tool, answer)).ok();
        Some(next)
    }

    /// A waiter for the request that has left `note` on another replica.
    fn stand_in(&self, caller: &Arc<S::Caller>, id: Uuid, mut note: Object) -> Waiter {
        let (outcome, ended) = oneshot::channel::<Outcome>();
        let (server, caller) = (self.0.server.clone(), caller.clone());
        self.0.calls.spawn(async move {
            server.leave_note(&caller, &topic("taken", id), Object::new()).await.ok();
            let outcome = ended.await.unwrap_or_else(|_| Err(not_waiting()));
            let (topic, response) = (topic("result", id), rpc::response(Json::Null, outcome));
            if let Err(why) = server.leave_note(&caller, &topic, response).await {
                let lost = format!("the call has ended on another replica, but {why}");
                server
                    .leave_note(&caller, &topic, RpcError::internal(lost).into_response())
                    .await
                    .ok();
            }
        });
        let (responses, cancel) =
            (note.remove("responses").unwrap_or_default(), Default::default());
        Waiter { responses, messages: None, progress_token: None, cancel, outcome }
    }

    async fn resume_elsewhere(&self, caller: &S::Caller, id: Uuid, waiter: Waiter) -> Outcome {
        let note = object! {"responses": waiter.responses};
        let left = self.0.server.leave_note(caller, &topic("answer", id), note).await;
        left.map_err(|why| {
            RpcError::invalid_params(format!("{}, and {why}", not_waiting().message))
        })?;
        let taken = timeout(PICK_UP_TIMEOUT, self.next_note(caller, || topic("taken", id))).await;
        if taken.is_err() {
            self.0.server.take_note(caller, &topic("answer", id)).await;
            return Err(not_waiting());
        }
        let result = timeout(RESULT_TIMEOUT, self.next_note(caller, || topic("result", id)));
        let Some(Ok(mut response)) = waiter.cancel.run_until_cancelled(result).await else {
            return Err(RpcError::internal("the replica that runs the call has sent no result"));
        };
        let result = response.remove("result").and_then(Json::into_object);
        result.ok_or_else(|| RpcError::from_json(&response["error"]))
    }

    fn paused_key(&self, caller: &S::Caller) -> ClientKey {
        ClientKey::of_caller(self.0.server.identity(caller), "")
    }
}

async fn receive<T>(channel: &mut Option<mpsc::Receiver<T>>) -> Option<T> {
    channel.as_mut()?.recv().await
}

fn topic(kind: &str, id: Uuid) -> String {
    format!("paused {kind} {id}")
}

fn not_waiting() -> RpcError {
    RpcError::invalid_params(
        "no call waits under that requestState any more. It has timed out, or has had its answer and may have run",
    )
}
