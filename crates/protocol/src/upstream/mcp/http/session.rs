//! Requests to one MCP server over Streamable HTTP.

use std::sync::Arc;

use axum::body::Body;
use custody_evidence::{Json, Object};
use http::{HeaderValue, Method, Response};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::refusal::{Failure, Refusal};
use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Endpoint, Outgoing, Purpose, Unexpected};
use crate::upstream::mcp::connection::RequestError;
use crate::upstream::mcp::inbox::Inbox;
use crate::upstream::mcp::incoming::{self, Incoming};
use crate::upstream::mcp::message::{self, McpRequest, Negotiated};
use crate::wire::headers::{self, EVENTS, JSON};
use crate::wire::mcp;

pub struct Session {
    pub(super) link: Link,
    pub inbox: Arc<Inbox>,
    pub negotiated: Negotiated,
    pub id: Option<HeaderValue>,
    /// Fires when the session is over.
    pub retired: CancellationToken,
    /// Held while the server is asked whether it still knows the session.
    pub(super) checking: Mutex<()>,
}

/// Tells a legacy server when a call is given up. To a modern one the closed connection says so.
struct CancelOnDrop<'a> {
    session: &'a Session,
    actor: Actor<'a>,
    id: Option<u64>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.session.notify(&message::cancelled(id), self.actor);
        }
    }
}

impl Session {
    /// A session whose handshake is yet to come.
    pub fn new(endpoint: Arc<Endpoint>, inbox: Arc<Inbox>) -> Self {
        Self {
            link: Link::new(endpoint),
            inbox,
            negotiated: Negotiated::PROBE,
            id: None,
            retired: CancellationToken::new(),
            checking: Mutex::default(),
        }
    }

    /// Another session with the same server.
    pub(super) fn sibling(&self) -> Self {
        Self::new(self.link.endpoint.clone(), self.inbox.clone())
    }

    pub async fn request(&self, rpc: &McpRequest<'_>) -> Result<Json, RequestError> {
        let (id, actor) = (message::next_id(), rpc.actor());
        self.link.remember_caller(actor);
        let is_legacy_call = rpc.is_cancellable() && !self.negotiated.is_modern();
        let mut cancel_guard =
            CancelOnDrop { session: self, actor, id: is_legacy_call.then_some(id) };
        let outcome = match self.post(rpc, id, purpose_of(rpc), actor).await {
            Ok(response) => self.read(response, rpc, id).await,
            Err(error) => Err(Failure::Lost(error)),
        };
        cancel_guard.id = None;
        match outcome {
            Ok(result) => Ok(result),
            Err(Failure::Lost(error)) => Err(error.into()),
            Err(Failure::Refused(refusal)) => Err(Box::pin(self.recover(*refusal, actor)).await),
        }
    }

    pub(super) fn outgoing(&self, method: Method, purpose: Purpose) -> Outgoing {
        let mut outgoing = self.link.outgoing(method, purpose);
        outgoing
            .headers
            .insert(headers::VERSION, HeaderValue::from_static(self.negotiated.version));
        outgoing.headers.extend(self.id.clone().map(|id| (headers::SESSION, id)));
        outgoing
    }

    pub(super) async fn post(
        &self,
        rpc: &McpRequest<'_>,
        id: u64,
        purpose: Purpose,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        let mut outgoing =
            self.outgoing(Method::POST, purpose).with_body(JSON, rpc.write(id, self.negotiated));
        if rpc.method == mcp::INITIALIZE {
            // An older server would refuse the version that we only offer.
            outgoing.headers.remove(headers::VERSION);
        } else if self.negotiated.is_modern() {
            outgoing.headers.insert(headers::METHOD, HeaderValue::from_static(rpc.method));
            outgoing.headers.extend(rpc.subject().map(|it| (headers::NAME, headers::encode(it))));
            if let Some((tool, arguments)) = rpc.tool_call() {
                tool.mirrors.write(arguments, &mut outgoing.headers);
            }
        }
        self.link.send(outgoing, actor).await
    }

    /// Sends a notification or a response.
    pub fn notify(&self, message: &Object, actor: Actor<'_>) {
        let outgoing = self.outgoing(Method::POST, Purpose::Message);
        self.link.send_in_background(outgoing.with_body(JSON, message.to_compact()), actor);
    }

    /// Lets the server forget the session. Some keep each one for ever otherwise.
    pub fn end(&self) -> Option<JoinHandle<()>> {
        if self.id.is_none() || self.retired.is_cancelled() {
            return None;
        }
        self.retired.cancel();
        let delete = self.outgoing(Method::DELETE, Purpose::Message);
        self.link.send_in_background(delete, Actor::Gateway)
    }

    /// Reads the `response` to `rpc`, which was sent under `id`.
    pub(super) async fn read(
        &self,
        response: Response<Body>,
        rpc: &McpRequest<'_>,
        id: u64,
    ) -> Result<Json, Failure> {
        let endpoint = &*self.link.endpoint;
        let unexpected = if !response.status().is_success() {
            Box::pin(Unexpected::read(endpoint, response)).await
        } else if headers::has_type(response.headers(), EVENTS) {
            return Ok(Box::pin(self.read_stream(response, rpc, id)).await?);
        } else {
            let (head, body) = response.into_parts();
            let body = endpoint.read(body).await?;
            let found = incoming::from_text(&body, endpoint.limits).await;
            if let Some(outcome) = outcome_among(found, id) {
                return Ok(outcome?);
            }
            Unexpected::new(endpoint, Response::from_parts(head, body))
        };
        Err(Failure::Refused(Box::pin(Refusal::of(unexpected, endpoint, rpc, id)).await))
    }
}

fn purpose_of(rpc: &McpRequest<'_>) -> Purpose {
    if rpc.method.ends_with("/list") { Purpose::Harmless } else { Purpose::Message }
}

/// The outcome of the request `id` among what a whole body holds.
fn outcome_among(found: Vec<Incoming>, id: u64) -> Option<Result<Json, CallError>> {
    let answers = found.into_iter().filter_map(|incoming| match incoming {
        Incoming::Answer(answer) if answer.is_for(id) => Some(answer),
        _ => None,
    });
    answers.min_by_key(|answer| answer.id.is_none()).map(|answer| answer.outcome)
}
