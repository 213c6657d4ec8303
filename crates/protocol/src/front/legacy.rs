//! Support for clients older than MCP 2026-07-28: the handshake, sessions, and requests from the
//! server to the client.

use std::convert::Infallible;
use std::future::pending;
use std::mem;
use std::time::Duration;

use custody_evidence::{Json, Object, object};
use futures_util::{StreamExt, stream};
use smol_str::SmolStr;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Front;
use super::cross_replica::CancellableCall;
use super::in_flight::ClientKey;
use crate::client::Question;
use crate::wire::{mcp, rpc};
use crate::{
    Call, Capabilities, Method, Relay, Round, RpcError, ToolServer, error_result, is_unfinished,
};

const MAX_ROUNDS: usize = 16;
/// A person may have to answer.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

/// The result of `initialize`, and a new session id.
///
/// The id ends in a letter for each of the client's capabilities, so any replica can serve it.
pub fn initialize(params: &Object, server: &'static str, description: Object) -> (Object, SmolStr) {
    let known = mcp::LEGACY.into_iter().find(|version| params["protocolVersion"] == *version);
    let result = description
        .with("protocolVersion", known.unwrap_or(mcp::LEGACY[0]))
        .with("serverInfo", mcp::implementation(server));
    let capabilities = Capabilities::declared(&params["capabilities"]);
    let separator = if capabilities == Capabilities::NONE { "" } else { "." };
    (result, format!("{}{separator}{capabilities}", Uuid::new_v4()).into())
}

/// The capabilities that [`initialize`] wrote into a session id.
pub fn capabilities(session: &str) -> Capabilities {
    let letters = session.split_once('.').map_or("", |(_, letters)| letters);
    // A modern upstream's tasks would be of a kind that this client cannot follow.
    Capabilities::from_letters(letters).without(Capabilities::TASKS)
}

/// Legacy clients reject the whole list over one output schema that is not an object's.
pub fn adapt_definition(tool: &mut Json) {
    if tool["outputSchema"]["type"] != "object"
        && let Some(tool) = tool.as_object_mut()
    {
        tool.remove("outputSchema");
    }
}

fn adapt_result(mut result: Object) -> Object {
    if let Some(value) =
        result.get_mut("structuredContent").filter(|value| value.as_object().is_none())
    {
        *value = object! {"result": mem::take(value)}.into();
    }
    result
}

/// The channel for sending requests to the client of one call.
pub struct Client {
    pub messages: mpsc::Sender<Object>,
    pub client_key: ClientKey,
    /// What legacy upstreams ask it while the call runs.
    pub questions: Option<mpsc::Receiver<Question>>,
}

/// Tells the client if the question with this `id` is given up, by its server or with its call.
struct WithdrawOnDrop<'a> {
    client: &'a Client,
    id: Option<&'a Json>,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let withdrawn = rpc::notification(mcp::CANCELLED, object! {"requestId": id});
            self.client.messages.try_send(withdrawn).ok();
        }
    }
}

/// Why a client has given no result.
#[derive(Debug, thiserror::Error)]
enum NoResult {
    #[error("the client answered with {0}")]
    Declined(RpcError),
    #[error("{0}")]
    Unanswered(&'static str),
}

impl From<NoResult> for RpcError {
    fn from(why: NoResult) -> Self {
        match why {
            NoResult::Declined(error) => error,
            NoResult::Unanswered(why) => Self::internal(why),
        }
    }
}

impl<S: ToolServer> Front<S> {
    /// Runs a call. Meanwhile it passes on questions, and looks out for a cancellation that has
    /// reached another replica.
    pub(super) async fn call_legacy(
        &self,
        caller: &S::Caller,
        call: Call,
        mut client: Option<Client>,
        cancellable_call: Option<CancellableCall>,
    ) -> Result<Object, RpcError> {
        let questions = client.as_mut().and_then(|client| client.questions.take());
        let (client, cancel, tool) =
            (client.as_ref(), call.relay.cancel.clone(), call.name.clone());
        let cancellable = cancellable_call.zip(call.session.clone());
        let polling = async {
            let Some((call, session)) = cancellable else { return pending().await };
            self.poll_for_cancellation(caller, &session, call).await
        };
        let asking = async {
            let Some((client, questions)) = client.zip(questions) else { return pending().await };
            Box::pin(self.pass_on(caller, &tool, client, questions, &cancel)).await
        };
        tokio::select! {
            biased;
            outcome = self.call_in_rounds(caller, call, client) => outcome,
            never = polling => match never {},
            never = asking => match never {},
        }
    }

    /// Puts `questions` to the client. Runs until it is dropped.
    async fn pass_on(
        &self,
        caller: &S::Caller,
        tool: &str,
        client: &Client,
        mut questions: mpsc::Receiver<Question>,
        cancel: &CancellationToken,
    ) -> Infallible {
        let ask = async |Question { method, params, mut answer }| {
            let id = Json::from(Uuid::new_v4());
            let mut withdrawal = WithdrawOnDrop { client, id: Some(&id) };
            tokio::select! {
                outcome = self.ask(caller, client, (&id, &method, params), cancel) => {
                    withdrawal.id = None;
                    answer.send(self.checked_answer(caller, tool, outcome.map_err(RpcError::from))).ok();
                }
                () = answer.closed() => {}
            }
        };
        stream::poll_fn(|cx| questions.poll_recv(cx)).for_each_concurrent(None, &ask).await;
        pending().await
    }

    /// Runs the rounds that a modern client would run by itself.
    async fn call_in_rounds(
        &self,
        caller: &S::Caller,
        mut call: Call,
        client: Option<&Client>,
    ) -> Result<Object, RpcError> {
        let mut rounds = 1;
        loop {
            let mut result = self.0.server.call(caller, call.clone()).await?;
            if !is_unfinished(&result) {
                return Ok(adapt_result(result));
            }
            let next = match rounds {
                MAX_ROUNDS => Err(format!("it was still asking after {MAX_ROUNDS} rounds")),
                _ => self.next_round(caller, &result, &call.relay, client).await,
            };
            rounds += 1;
            call.relay.round = match next {
                Ok(round) => round,
                Err(why) if call.method != Method::CallTool => {
                    return Err(RpcError::internal(format!("the server needs more input: {why}")));
                }
                Err(why) => {
                    let failure = format!("The tool needs more input and did not finish: {why}");
                    return Ok(error_result(failure).with_some("_meta", result.remove("_meta")));
                }
            };
        }
    }

    async fn next_round(
        &self,
        caller: &S::Caller,
        result: &Object,
        relay: &Relay,
        client: Option<&Client>,
    ) -> Result<Round, String> {
        let mut responses = Object::new();
        for (key, question) in result["inputRequests"].members() {
            let offered = question["method"].as_str().filter(|it| relay.capabilities.answers(it));
            let (Some(method), Some(client)) = (offered, client) else {
                return Err(format!("this client does not offer {}", question["method"]));
            };
            let params = question["params"].as_object().cloned().unwrap_or_default();
            let id = Json::from(Uuid::new_v4());
            let answer = self.ask(caller, client, (&id, method, params), &relay.cancel).await;
            responses.insert(key.clone(), answer.map_err(|why| format!("{method}: {why}"))?);
        }
        Ok(Round {
            state: result["requestState"].as_str().map(Into::into),
            responses: (!responses.is_empty()).then(|| responses.into()),
        })
    }

    async fn ask(
        &self,
        caller: &S::Caller,
        client: &Client,
        (id, method, params): (&Json, &str, Object),
        cancel: &CancellationToken,
    ) -> Result<Json, NoResult> {
        let (waiter, answer) = oneshot::channel();
        let _registered = self.0.client_requests.insert(client.client_key, id, waiter);
        client.messages.send(rpc::request(id, method, params)).await.ok();
        let why = tokio::select! {
            Ok(outcome) = answer => return outcome.map_err(NoResult::Declined),
            outcome = self.poll_for_answer(caller, id) => return outcome.map_err(NoResult::Declined),
            () = tokio::time::sleep(ANSWER_TIMEOUT) => "the client did not answer",
            () = client.messages.closed() => "the client has left",
            () = cancel.cancelled() => "the call was cancelled",
            () = self.0.stopping.cancelled() => "the server is stopping",
        };
        Err(NoResult::Unanswered(why))
    }
}
