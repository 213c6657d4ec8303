//! Sends a request on the connection where it belongs, and reads its result.

use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Json, Object, object};
use tokio::time::{sleep, timeout};

use super::Sessions;
use super::connection::{Connection, RequestError};
use super::inbox::RootsInUse;
use super::message::McpRequest;
use crate::upstream::endpoint::Actor;
use crate::upstream::{CallError, Party, Request, Tool};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc;
use crate::{Capabilities, Client, Method, Relay};

/// How long a server may take over what only prepares a request.
const PREPARATION_TIMEOUT: Duration = Duration::from_secs(5);
/// A server does not say when it has applied new roots, which can take it a look at the disk.
const ROOTS_DELAY: Duration = Duration::from_millis(150);

impl Sessions {
    pub async fn call(
        self: &Arc<Self>,
        tool: &Tool,
        request: Request<'_>,
    ) -> Result<Object, CallError> {
        let is_tool = request.method == Method::CallTool;
        let mut result = match is_tool && tool.needs_task && !request.relay.may_get_task() {
            true => Box::pin(self.call_as_task(tool, &request)).await?,
            false => self.send(tool, &request).await?,
        };
        match result["resultType"].as_str() {
            None | Some("complete") => drop(result.remove("resultType")),
            Some("input_required") if request.method.has_rounds() => {}
            Some("task") if is_tool && request.relay.capabilities.has_any(Capabilities::TASKS) => {}
            Some(other) => {
                return Err(CallError::unreadable(format!(
                    "we did not ask for a result of type {other:?}"
                )));
            }
        }
        if request.method.is_cacheable() {
            result.retain(|key, _| !matches!(key, "ttlMs" | "cacheScope"));
        }
        if let Some(Json::Object(keys)) = result.get_mut("_meta") {
            keys.remove(meta::SERVER);
            if keys.is_empty() {
                result.remove("_meta");
            }
        }
        Ok(result)
    }

    async fn send(
        self: &Arc<Self>,
        tool: &Tool,
        request: &Request<'_>,
    ) -> Result<Object, CallError> {
        let party = self.party(request.party, Actor::Caller(request.subject_token));
        let capabilities = self.passed_on_for(request.relay.capabilities, request.party);
        self.request(&McpRequest::call(tool, request, party).with_capabilities(capabilities)).await
    }

    /// Runs a legacy tool that runs only as a task, for a modern client, which cannot follow one.
    async fn call_as_task(
        self: &Arc<Self>,
        tool: &Tool,
        request: &Request<'_>,
    ) -> Result<Object, CallError> {
        let relay = &Relay { task: Some(Object::new()), ..request.relay.clone() };
        let mut created = self.send(tool, &Request { relay, ..request.clone() }).await?;
        let Some(task) = relay.task_in(&mut created) else { return Ok(created) };
        let arguments = &object! {"taskId": &task["taskId"]};
        let fetch = Request { method: Method::GetTaskResult, arguments, ..request.clone() };
        let mut result = self.send(tool, &fetch).await.map_err(|error| match error {
            CallError::NotSent(cause) => CallError::Unknown(format!("its task was lost: {cause}")),
            other => other,
        })?;
        result.child("_meta").remove(meta::RELATED_TASK);
        Ok(result)
    }

    /// Sends a request, and sends it once more if the server turned it away for a stale session.
    pub(super) async fn request(
        self: &Arc<Self>,
        rpc: &McpRequest<'_>,
    ) -> Result<Object, CallError> {
        let mut first_try = true;
        loop {
            let guard = match rpc.call {
                Some((_, request)) => self.for_call(request.party, rpc.actor()).await?,
                None => Box::pin(self.for_listing()).await?,
            };
            let (connection, mut _running) = (&*guard.connection, None);
            let is_own = |client: &&Client| join_audience(client, connection, rpc.party);
            let own_client = rpc.client().filter(is_own);
            if let Some(client) = own_client {
                let roots = Box::pin(self.prepare(client, connection, rpc)).await;
                _running = Some((roots, connection.inbox().add_running(client)));
            }
            let error = match connection.request(rpc).await {
                Ok(Json::Object(result)) => {
                    if let Some((client, id)) = own_client.zip(result["task"]["taskId"].as_str()) {
                        connection.inbox().add_task(id, client);
                    }
                    return Ok(result);
                }
                Ok(_) => return Err(CallError::unreadable("the result is not an object")),
                // A server that has changed era can refuse a listing in any number of ways.
                Err(RequestError::Other(error @ CallError::Rpc(_)))
                    if rpc.method == mcp::LIST && !connection.inbox().may_lack_tools() =>
                {
                    error
                }
                Err(RequestError::Other(CallError::Rpc(error)))
                    if error.code == mcp::NOT_SENT && connection.negotiated().is_bridge =>
                {
                    return Err(CallError::NotSent(error.message));
                }
                Err(RequestError::Other(CallError::Rpc(error)))
                    if error.code == mcp::OUTCOME_UNKNOWN =>
                {
                    return Err(CallError::Unknown(error.message));
                }
                Err(RequestError::Stale(error)) => error.before_call(),
                Err(RequestError::Other(error)) => return Err(error),
            };
            let was_joined = connection.http().is_some_and(|http| http.was_joined);
            if !connection.retire() || (!was_joined && !std::mem::take(&mut first_try)) {
                return Err(error);
            }
        }
    }

    /// Tells a legacy server what it should know of `client` ahead of `rpc`. The server keeps that
    /// client's roots for as long as the result is held.
    async fn prepare<'a>(
        &self,
        client: &Client,
        connection: &'a Connection,
        rpc: &McpRequest<'_>,
    ) -> Option<RootsInUse<'a>> {
        let (inbox, negotiated) = (connection.inbox(), connection.negotiated());
        if negotiated.is_modern() {
            return None;
        }
        let send = async |method, params| {
            let request = McpRequest::new(method, params).on_behalf_of(rpc.party, rpc.actor());
            timeout(PREPARATION_TIMEOUT, connection.request(&request)).await.ok();
        };
        if let Some(level) = client.log_level().filter(|_| self.listed.lock().features().logging)
            && inbox.log_level.lock().replace(level) != Some(level)
        {
            send(mcp::SET_LOG_LEVEL, object! {"level": level.as_str()}).await;
        }
        // A bridge keeps its own server up to date.
        if !inbox.profile.capabilities.has_any(Capabilities::ROOTS) || negotiated.is_bridge {
            return None;
        }
        let ping = || send(mcp::PING, Object::new());
        // A server that asks as soon as its session opens has done so when it answers a ping.
        inbox.roots.first_turn.get_or_init(ping).await;
        let changed = rpc::notification(mcp::ROOTS_CHANGED, Object::new());
        let applied = async {
            ping().await;
            sleep(ROOTS_DELAY).await;
        };
        inbox.roots.apply(client, || connection.notify(&changed, rpc.actor()), applied).await
    }
}

/// Lets `client` hear of what happens on `connection`. Returns whether that is its caller's own.
pub(super) fn join_audience(
    client: &Client,
    connection: &Connection,
    party: Option<Party>,
) -> bool {
    let is_own = party.is_some() && connection.keeps_state();
    connection.inbox().add_to_audience(client, is_own);
    is_own
}
