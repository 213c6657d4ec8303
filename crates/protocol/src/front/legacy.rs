//! Support for clients older than MCP 2026-07-28: the handshake, sessions, and requests from the
//! server to the client.

use std::mem;
use std::time::Duration;

use custody_evidence::{Json, Object, object};
use smol_str::SmolStr;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Front;
use super::cross_replica::CancellableCall;
use super::in_flight::ClientKey;
use crate::wire::{mcp, rpc};
use crate::{Call, Relay, Round, RpcError, ToolServer, error_result, is_unfinished};

const MAX_ROUNDS: usize = 16;
/// A person may have to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

/// The result of `initialize`, and a new session id.
///
/// The id ends in a letter for each kind of input that the client offers. So it holds all that
/// there is to know of the session, and any replica can serve it.
pub fn initialize(
    params: &Object,
    server: &'static str,
    capabilities: Object,
) -> (Object, SmolStr) {
    let known = mcp::LEGACY.into_iter().find(|version| params["protocolVersion"] == *version);
    let result = object! {
        "protocolVersion": known.unwrap_or(mcp::LEGACY[0]),
        "capabilities": capabilities,
        "serverInfo": mcp::implementation(server),
    };
    let offered =
        mcp::INPUTS.iter().filter(|(input, _)| params["capabilities"][input].as_object().is_some());
    let letters: String = offered.map(|(input, _)| &input[..1]).collect();
    let separator = if letters.is_empty() { "" } else { "." };
    (result, format!("{}{separator}{letters}", Uuid::new_v4()).into())
}

/// The capabilities that [`initialize`] wrote into a session id.
pub fn capabilities(session: &str) -> Object {
    let letters = session.split_once('.').map_or("", |(_, letters)| letters);
    let offered = mcp::INPUTS.iter().filter(|(input, _)| letters.contains(&input[..1]));
    offered.map(|(input, _)| (*input, Object::new())).collect()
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
}

impl<S: ToolServer> Front<S> {
    /// Runs a call, and meanwhile looks out for its cancellation on other replicas.
    pub(super) async fn call_legacy(
        &self,
        caller: &S::Caller,
        call: Call,
        client: Option<Client>,
        cancellable_call: Option<CancellableCall>,
    ) -> Result<Object, RpcError> {
        let Some((cancellable_call, session)) = cancellable_call.zip(call.session.clone()) else {
            return self.call_in_rounds(caller, call, client).await;
        };
        tokio::select! {
            biased;
            outcome = self.call_in_rounds(caller, call, client) => outcome,
            never = self.poll_for_cancellation(caller, &session, cancellable_call) => match never {},
        }
    }

    /// Runs the rounds that a modern client would run by itself.
    async fn call_in_rounds(
        &self,
        caller: &S::Caller,
        mut call: Call,
        client: Option<Client>,
    ) -> Result<Object, RpcError> {
        let mut rounds = 1;
        loop {
            let mut result = self.0.server.call(caller, call.clone()).await?;
            if !is_unfinished(&result) {
                return Ok(adapt_result(result));
            }
            let next = match rounds {
                MAX_ROUNDS => Err(format!("it was still asking after {MAX_ROUNDS} rounds")),
                _ => self.next_round(caller, &result, &call.relay, client.as_ref()).await,
            };
            rounds += 1;
            call.relay.round = match next {
                Ok(round) => round,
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
            let offered = mcp::INPUTS.iter().find(|(input, method)| {
                question["method"] == *method && relay.capabilities.get(input).is_some()
            });
            let (Some((_, method)), Some(client)) = (offered, client) else {
                return Err(format!("this client does not offer {}", question["method"]));
            };
            let params = question["params"].as_object().cloned().unwrap_or_default();
            let answer = self.ask(caller, client, method, params, &relay.cancel).await?;
            responses.insert(key.clone(), answer);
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
        method: &str,
        params: Object,
        cancel: &CancellationToken,
    ) -> Result<Json, String> {
        let id = Json::from(Uuid::new_v4());
        let (waiter, answer) = oneshot::channel();
        let _registered = self.0.client_requests.insert(client.client_key, &id, waiter);
        client.messages.send(rpc::request(&id, method, params)).await.ok();
        let declined = |error: RpcError| format!("the client answered {method} with {error}");
        tokio::select! {
            Ok(outcome) = answer => outcome.map_err(declined),
            outcome = self.poll_for_answer(caller, &id) => outcome.map_err(declined),
            () = tokio::time::sleep(ANSWER_TIMEOUT) => Err(format!("the client did not answer {method}")),
            () = client.messages.closed() => Err("the client has left".into()),
            () = cancel.cancelled() => Err("the call was cancelled".into()),
            () = self.0.stopping.cancelled() => Err("the server is stopping".into()),
        }
    }
}
