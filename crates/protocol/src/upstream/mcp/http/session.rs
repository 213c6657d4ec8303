//! Requests to one MCP server whose era is known.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use custody_evidence::{Json, Object, Secret};
use custody_settings::Protocol;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::upstream::CallError;
use crate::upstream::answer::parse_message;
use crate::upstream::backend::Backoff;
use crate::upstream::endpoint::{Actor, Endpoint, Outgoing};
use crate::upstream::mcp::connection::RequestError;
use crate::upstream::mcp::message::{self, McpRequest, Negotiated};
use crate::wire::headers::{self, EVENTS, JSON};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{Message, REFUSED};
use crate::wire::sse::Events;

const EITHER: &str = "application/json, text/event-stream";
const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(10);
const RESUME_PAUSE: Duration = Duration::from_millis(500);
/// A server that pings drops a session within seconds, so another replica must take over its stream
/// soon.
const TAKEOVER_PAUSE: Duration = Duration::from_secs(1);

pub struct Session {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) relist: Arc<Notify>,
    pub negotiated: Negotiated,
    pub id: Option<HeaderValue>,
    /// The latest token of the caller whose session this is, if the server sees them as themselves.
    pub(super) subject: Mutex<Option<Secret>>,
    /// Fires when the session is over.
    pub retired: CancellationToken,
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
    /// Probes with `server/discover` and falls back to `initialize`, unless `protocol` pins one.
    pub async fn handshake(
        &mut self,
        protocol: Option<Protocol>,
        actor: Actor<'_>,
    ) -> Result<(), RequestError> {
        if protocol != Some(Protocol::Legacy)
            && let Some(negotiated) = self.discover(actor).await?
        {
            self.negotiated = negotiated;
            return Ok(());
        }
        if protocol == Some(Protocol::Modern) {
            return Err(message::not_modern().into());
        }
        self.initialize(actor).await
    }

    async fn discover(&self, actor: Actor<'_>) -> Result<Option<Negotiated>, CallError> {
        let (id, discover) = (message::next_id(), McpRequest::discover());
        let response = self.post(&discover, id, actor).await?;
        let status = response.status();
        match self.read(response, &discover, id).await.map_err(CallError::from) {
            Ok(result) => Ok(Negotiated::discovered(&result)),
            Err(error) if is_inconclusive_probe(status) => Err(error),
            Err(CallError::Rpc(error))
                if mcp::is_modern_error(error.code) && error.code != mcp::UNSUPPORTED_VERSION =>
            {
                Err(error.into())
            }
            Err(_) => Ok(None),
        }
    }

    async fn initialize(&mut self, actor: Actor<'_>) -> Result<(), RequestError> {
        self.negotiated = Negotiated::OFFER;
        let (id, initialize) = (message::next_id(), McpRequest::initialize());
        let response = self.post(&initialize, id, actor).await?;
        let failure = if is_inconclusive_probe(response.status()) {
            RequestError::Other
        } else {
            RequestError::Stale
        };
        self.id = response.headers().get(headers::SESSION).cloned();
        let result = self.read(response, &initialize, id).await.map_err(CallError::from);
        self.negotiated =
            result.and_then(|result| Negotiated::initialized(&result)).map_err(failure)?;
        let initialized =
            self.outgoing(Method::POST).with_body(JSON, message::initialized().to_compact());
        self.endpoint.send(initialized, actor).await?;
        Ok(())
    }

    /// Stores the caller's token for the requests that belong to no call.
    pub fn remember_caller(&self, actor: Actor<'_>) {
        if let Some(token) = self.endpoint.subject(actor).filter(|_| self.id.is_some()) {
            *self.subject.lock() = Some(token.clone());
        }
    }

    pub async fn request(&self, rpc: &McpRequest<'_>) -> Result<Json, RequestError> {
        let (id, actor) = (message::next_id(), rpc.actor());
        self.remember_caller(actor);
        let is_legacy_call = rpc.call.is_some() && !self.negotiated.is_modern();
        let mut cancel_guard =
            CancelOnDrop { session: self, actor, id: is_legacy_call.then_some(id) };
        let outcome = match self.post(rpc, id, actor).await {
            Ok(response) => self.read(response, rpc, id).await,
            Err(error) => Err(error.into()),
        };
        cancel_guard.id = None;
        outcome
    }

    /// Holds a stream open on which the server announces changes and pings, whenever it offers one.
    pub async fn keep_listening(self: Arc<Self>) {
        if !self.negotiated.announces_changes && self.id.is_none() {
            return;
        }
        let mut backoff = Backoff::default();
        while self.retired.run_until_cancelled(self.listen()).await.is_some() {
            // The server may have gone, or come back with other tools.
            self.relist.notify_one();
            backoff.wait().await;
        }
    }

    /// Reads the stream until it ends. Never returns if the server offers none.
    async fn listen(&self) {
        let (id, listen) = (message::next_id(), McpRequest::listen());
        loop {
            let subject = self.subject.lock().clone();
            let actor = actor_for(subject.as_ref());
            let opened = match self.negotiated.is_modern() {
                true => self.post(&listen, id, actor).await,
                false => self.endpoint.send(self.outgoing(Method::GET), actor).await,
            };
            let Ok(response) = opened else { return };
            if headers::has_type(response.headers(), EVENTS) {
                // The tools may have changed before the stream was open.
                self.relist.notify_one();
                self.read_until_response(&mut self.events(response), &listen, id).await.ok();
                return;
            }
            let status = response.status();
            drop(response);
            match status {
                // A session has one stream, and another replica holds it for now.
                StatusCode::CONFLICT => sleep(TAKEOVER_PAUSE).await,
                _ if status.is_server_error() => return,
                _ => pending().await,
            }
        }
    }

    fn outgoing(&self, method: Method) -> Outgoing {
        let mut outgoing = Outgoing::new(method, self.endpoint.uri.clone(), EITHER);
        outgoing
            .headers
            .insert(headers::VERSION, HeaderValue::from_static(self.negotiated.version));
        outgoing.headers.extend(self.id.clone().map(|id| (headers::SESSION, id)));
        outgoing
    }

    async fn post(
        &self,
        rpc: &McpRequest<'_>,
        id: u64,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        let mut outgoing =
            self.outgoing(Method::POST).with_body(JSON, rpc.write(id, self.negotiated));
        if rpc.method == mcp::INITIALIZE {
            // An older server would refuse the version that we only offer.
            outgoing.headers.remove(headers::VERSION);
        } else if self.negotiated.is_modern() {
            outgoing.headers.insert(headers::METHOD, HeaderValue::from_static(rpc.method));
            if let Some((tool, request)) = rpc.call {
                outgoing.headers.insert(headers::NAME, headers::encode(&tool.own_name));
                tool.mirrors.write(request.arguments, &mut outgoing.headers);
            }
        }
        self.endpoint.send(outgoing, actor).await
    }

    /// Sends a notification or a response.
    fn notify(&self, message: &Object, actor: Actor<'_>) {
        self.send_in_background(
            self.outgoing(Method::POST).with_body(JSON, message.to_compact()),
            actor,
        );
    }

    /// Lets the server forget the session. Some keep each one for ever otherwise.
    pub fn end(&self) -> Option<JoinHandle<()>> {
        if self.id.is_none() || self.retired.is_cancelled() {
            return None;
        }
        self.retired.cancel();
        self.send_in_background(self.outgoing(Method::DELETE), Actor::Gateway)
    }

    fn send_in_background(&self, outgoing: Outgoing, actor: Actor<'_>) -> Option<JoinHandle<()>> {
        let subject = self.endpoint.subject(actor).cloned();
        let (endpoint, subject) =
            (self.endpoint.clone(), subject.or_else(|| self.subject.lock().clone()));
        Some(Handle::try_current().ok()?.spawn(async move {
            let sending = endpoint.send(outgoing, actor_for(subject.as_ref()));
            timeout(NOTIFY_TIMEOUT, sending).await.ok();
        }))
    }

    async fn read(
        &self,
        response: Response<Body>,
        rpc: &McpRequest<'_>,
        id: u64,
    ) -> Result<Json, RequestError> {
        if !response.status().is_success() {
            return Err(Box::pin(self.read_error(response, id)).await);
        }
        if headers::has_type(response.headers(), EVENTS) {
            return Ok(Box::pin(self.read_stream(response, rpc, id)).await?);
        }
        let body = self.endpoint.read(response.into_body()).await?;
        match parse_message(&body, self.endpoint.limits).await? {
            Message::Response { outcome: Err(error), .. } => Err(CallError::Rpc(error).into()),
            Message::Response { id: answered, outcome: Ok(result) }
                if answered.as_u64() == Some(id) =>
            {
                Ok(result)
            }
            _ => Err(CallError::unreadable("it is not the response to our request").into()),
        }
    }

    async fn read_error(&self, response: Response<Body>, id: u64) -> RequestError {
        let status = response.status();
        let body = self.endpoint.read(response.into_body()).await.unwrap_or_default();
        let (error, is_ours) = match parse_message(&body, self.endpoint.limits).await {
            Ok(Message::Response { id: answered, outcome }) => {
                (outcome.err(), answered.as_u64() == Some(id))
            }
            _ => (None, false),
        };
        let code = error.as_ref().map(|error| error.code);
        let stale = match status {
            StatusCode::NOT_FOUND => self.id.is_some(),
            StatusCode::BAD_REQUEST => {
                !is_ours
                    || code == Some(mcp::UNSUPPORTED_VERSION)
                    || (self.id.is_some() && code == Some(REFUSED))
            }
            _ => false,
        };
        let detail = error.as_ref().map(|error| format!(": {}", error.message)).unwrap_or_default();
        let text = format!("the upstream answered {status}{detail}");
        let error = match error {
            Some(error) if is_ours => CallError::Rpc(error),
            _ if status.is_server_error() => CallError::Unknown(text),
            _ => CallError::NotSent(text),
        };
        if stale { RequestError::Stale(error) } else { RequestError::Other(error) }
    }

    fn events(&self, response: Response<Body>) -> Events {
        Events::new(response.into_body(), self.endpoint.limits.max_result_bytes as usize)
    }

    /// A legacy server may close the stream of a slow call, and expects us to come back for the rest.
    async fn read_stream(
        &self,
        response: Response<Body>,
        rpc: &McpRequest<'_>,
        id: u64,
    ) -> Result<Json, CallError> {
        let broken =
            || CallError::Unknown("the upstream closed the stream before its answer".into());
        let mut events = self.events(response);
        loop {
            if let Some(result) = self.read_until_response(&mut events, rpc, id).await? {
                events.finish();
                return Ok(result);
            }
            let last_id =
                events.last_id.filter(|_| !self.negotiated.is_modern()).ok_or_else(broken)?;
            sleep(RESUME_PAUSE).await;
            let mut resume = self.outgoing(Method::GET);
            resume.headers.insert(LAST_EVENT, last_id.clone());
            let resumed = self.endpoint.send(resume, rpc.actor()).await.ok();
            events = self.events(
                resumed
                    .filter(|next| headers::has_type(next.headers(), EVENTS))
                    .ok_or_else(broken)?,
            );
            events.last_id = Some(last_id);
        }
    }

    /// Handles messages up to the response to `id`. `None` if the stream ends first.
    async fn read_until_response(
        &self,
        events: &mut Events,
        rpc: &McpRequest<'_>,
        id: u64,
    ) -> Result<Option<Json>, CallError> {
        while let Some(data) = events.next().await? {
            match parse_message(&data, self.endpoint.limits).await? {
                Message::Response { id: answered, outcome } if answered.as_u64() == Some(id) => {
                    return Ok(Some(outcome?));
                }
                Message::Request(request) => self.notify(&message::answer(request), rpc.actor()),
                Message::Notification { method, .. } if method == mcp::TOOLS_CHANGED => {
                    self.relist.notify_one()
                }
                Message::Notification { method, params } if method == mcp::PROGRESS => {
                    if let Some(progress) =
                        rpc.progress().filter(|_| params[meta::PROGRESS_TOKEN].as_u64() == Some(id))
                    {
                        progress.report(params);
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

/// Whether an answer of this status says nothing of the server's era, so that a guess would stick.
fn is_inconclusive_probe(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403 | 429 | 502..)
}

fn actor_for(subject: Option<&Secret>) -> Actor<'_> {
    subject.map_or(Actor::Gateway, |token| Actor::Caller(Some(token)))
}
