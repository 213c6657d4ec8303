//! The gateway as an A2A agent, in front of one that it delegates to.
//!
//! Sending a message is a call of the tool `<prefix>.send`. Requests about a task are passed on
//! without a receipt, and only for the caller who made the task.

mod binding;
mod card;
mod delegation;
mod ownership;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use custody_evidence::{Digest, Json, Object, Secret};
use futures_util::{StreamExt, stream};
use http::header::CACHE_CONTROL;
use http::{HeaderMap, StatusCode};

use self::binding::{Binding, Operation};
pub use self::ownership::Ownership;
use super::Front;
use super::body::hold_until_written;
use super::http::{HttpResult, Rejection, json};
use crate::budget::Reservation;
use crate::secrets::Filter;
use crate::upstream::{CallError, RemoteAgent, Upstreams};
use crate::wire::a2a::{self, CARD_PATHS, SendMethod, Version};
use crate::wire::rpc::METHOD_NOT_FOUND;
use crate::{Channel, RpcError, ToolServer};

/// What the A2A front needs beyond tools.
///
/// The server's [`call`](ToolServer::call) must put each call through its tool's
/// [`ownership`](crate::upstream::Tool::ownership), whichever front makes it.
pub trait AgentServer: ToolServer {
    /// The upstreams, of which exactly one is an A2A agent.
    fn upstreams(&self) -> &Upstreams;

    /// A keyed hash of `text` and of whom `caller` acts as when it calls `tool`. It is the same on
    /// every replica and after a restart.
    fn owner_hash(&self, caller: &Self::Caller, tool: &str, text: &str) -> Digest;

    /// Masks the server's own credentials in `params`, and says whether there were any.
    fn mask_credentials(&self, _caller: &Self::Caller, _params: &mut Object) -> bool {
        false
    }

    /// The address for the card. Without one it is taken from each request's headers.
    fn public_url(&self) -> Option<String>;

    /// What else than credentials to remove from the remote agent's answers.
    fn filter(&self) -> Option<Arc<dyn Filter>> {
        None
    }

    /// The caller's own token, for an upstream that exchanges it.
    fn subject_token<'a>(&self, caller: &'a Self::Caller) -> Option<&'a Secret>;
}

/// The methods that are passed on, with the param that names the task.
const FORWARDED: [(&str, Version, Option<&str>); 16] = [
    ("GetTask", Version::V1, Some("id")),
    ("CancelTask", Version::V1, Some("id")),
    ("SubscribeToTask", Version::V1, Some("id")),
    ("CreateTaskPushNotificationConfig", Version::V1, Some("taskId")),
    ("GetTaskPushNotificationConfig", Version::V1, Some("taskId")),
    ("DeleteTaskPushNotificationConfig", Version::V1, Some("taskId")),
    ("ListTaskPushNotificationConfigs", Version::V1, Some("taskId")),
    ("GetExtendedAgentCard", Version::V1, None),
    ("tasks/get", Version::V03, Some("id")),
    ("tasks/cancel", Version::V03, Some("id")),
    ("tasks/resubscribe", Version::V03, Some("id")),
    ("tasks/pushNotificationConfig/set", Version::V03, Some("taskId")),
    ("tasks/pushNotificationConfig/get", Version::V03, Some("id")),
    ("tasks/pushNotificationConfig/delete", Version::V03, Some("id")),
    ("tasks/pushNotificationConfig/list", Version::V03, Some("id")),
    ("agent/getAuthenticatedExtendedCard", Version::V03, None),
];

/// One request's context.
struct RequestContext<S: AgentServer> {
    front: Front<S>,
    caller: S::Caller,
    binding: Binding,
    reservation: Reservation,
    /// Our own address, as the client reaches it.
    address: String,
}

impl<S: AgentServer> Front<S> {
    /// The routes of A2A: the card, JSON-RPC at `/`, and the HTTP+JSON binding of version 1.0.
    /// `channel` and `tls` describe the listener.
    pub fn a2a_router(&self, channel: Channel, tls: bool) -> Router {
        let front = self.clone();
        let card = get(move |headers: HeaderMap| async move {
            front.card(&front.address(&headers, tls)).await
        });
        let front = self.clone();
        let handle = move |request| async move { front.handle(request, channel, tls).await };
        let routes = Router::new()
            .route(CARD_PATHS[0], card.clone())
            .route(CARD_PATHS[1], card)
            .route("/", post(handle.clone()))
            .route("/message:send", post(handle.clone()))
            .route("/message:stream", post(handle.clone()))
            .route("/tasks/{task}", get(handle.clone()).post(handle));
        self.with_cors(routes)
    }

    /// The name on the remote agent's card, once that has been fetched.
    pub async fn agent_name(&self) -> Option<String> {
        let card = RemoteAgent::among(self.0.server.upstreams()).ok()?.card().await.ok()?;
        card["name"].as_str().map(Into::into)
    }

    async fn card(&self, address: &str) -> HttpResult<Response> {
        let agent = self.agent().map_err(|error| Rejection::new(StatusCode::NOT_FOUND, error))?;
        let card = agent.card().await.map_err(to_rpc_error);
        let card = card.map_err(|error| Rejection::new(StatusCode::BAD_GATEWAY, error))?;
        // The address may come from the request, so one client's card must not be kept for another.
        let card = card::with_gateway_address(card, address);
        Ok(([(CACHE_CONTROL, "no-store")], json(StatusCode::OK, &card)).into_response())
    }

    fn agent(&self) -> Result<RemoteAgent, RpcError> {
        RemoteAgent::among(self.0.server.upstreams()).map_err(RpcError::internal)
    }

    async fn handle(&self, request: Request, channel: Channel, tls: bool) -> HttpResult<Response> {
        let (head, body) = request.into_parts();
        let (caller, _) = self.authenticate(&head.headers, channel).await?;
        let (limits, reservation) = (self.0.server.limits(), self.0.server.reservation(&caller));
        let (binding, operation) = binding::read(&head, body, limits, &reservation).await?;
        let context = RequestContext {
            front: self.clone(),
            caller,
            binding: binding.clone(),
            reservation: reservation.clone(),
            address: self.address(&head.headers, tls),
        };
        let answer = match binding::check_version(&head) {
            Ok(()) => reservation.clone().scope(context.answer(operation)).await,
            Err(error) => Err(error),
        };
        let response = answer.unwrap_or_else(|error| binding.answer(Err(error)));
        Ok(hold_until_written(response, &reservation))
    }
}

impl<S: AgentServer> RequestContext<S> {
    async fn answer(self, Operation { method, params }: Operation) -> Result<Response, RpcError> {
        let agent = self.front.agent()?;
        if let Some(send_method) = SendMethod::of(&method) {
            return self.delegate(agent.send_tool, send_method, params).await;
        }
        match FORWARDED.into_iter().find(|(name, ..)| *name == method) {
            Some((method, version, task_param)) => {
                self.forward(&agent, method, version, task_param, params).await
            }
            None if method == "ListTasks" => Err(RpcError::new(
                a2a::UNSUPPORTED_OPERATION,
                "ListTasks is not served: it would show other callers' tasks",
            )),
            None => Err(RpcError::new(METHOD_NOT_FOUND, format!("unknown method {method:?}"))),
        }
    }

    async fn forward(
        self,
        agent: &RemoteAgent,
        method: &str,
        version: Version,
        task_param: Option<&str>,
        mut params: Object,
    ) -> Result<Response, RpcError> {
        if self.front.0.server.mask_credentials(&self.caller, &mut params) {
            return Err(RpcError::invalid_params(
                "the request holds a credential for this gateway, which the agent must not get; leave it out",
            ));
        }
        let (server, tool) = (self.front.0.server.clone(), agent.send_tool.clone());
        let caller = Arc::new(self.caller);
        let owner = caller.clone();
        let ownership =
            Ownership::new(agent.settings(), move |text| server.owner_hash(&owner, &tool, text));
        let params = ownership.untag_request(params, task_param)?;
        let streams = matches!(method, "SubscribeToTask" | "tasks/resubscribe");
        let (subject, filter) =
            (self.front.0.server.subject_token(&caller), self.front.0.server.filter());
        let (first, rest) = agent
            .forward(version, method, params, streams, subject, filter)
            .await
            .map_err(to_rpc_error)?;
        if task_param.is_none() {
            return Ok(self
                .binding
                .answer(Ok(card::with_gateway_address(first, &self.address).into())));
        }
        if !streams {
            return Ok(self.binding.answer(Ok(ownership.tag(first))));
        }
        self.reservation.shrink_to_answer(first.size());
        let rest = stream::unfold((rest, self.reservation), async |(mut rest, reservation)| {
            let event = reservation.clone().scope(rest.next()).await.transpose()?;
            reservation.shrink_to_answer(event.as_ref().map(Json::size).unwrap_or_default());
            Some((event, (rest, reservation)))
        });
        let (binding, stopping) = (self.binding.clone(), self.front.0.stopping.clone());
        let events = stream::iter([Ok(first)]).chain(rest).take_until(stopping.cancelled_owned());
        let tag = move |event: Result<Json, _>| Ok(ownership.tag(event.map_err(to_rpc_error)?));
        Ok(binding.stream(events.map(tag)))
    }
}

fn to_rpc_error(error: CallError) -> RpcError {
    match error {
        CallError::Rpc(error) => error,
        other => RpcError::internal(format!("the remote agent did not answer: {other}")),
    }
}
