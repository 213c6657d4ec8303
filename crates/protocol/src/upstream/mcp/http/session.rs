//! Requests to one MCP server whose era is known.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use custody_evidence::{Json, Object};
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::upstream::endpoint::{Acting, Endpoint, Outgoing};
use crate::upstream::mcp::message::{self, Ask, Terms};
use crate::upstream::request::{CallError, parse_message};
use crate::wire::headers::{self, EVENTS, JSON};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{Message, REFUSED};
use crate::wire::sse::Events;

const EITHER: &str = "application/json, text/event-stream";
const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(10);
const RESUME_PAUSE: Duration = Duration::from_millis(500);

pub struct Session {
    endpoint: Arc<Endpoint>,
    stale: Arc<Notify>,
    terms: Terms,
    id: Option<HeaderValue>,
    /// Fires when the session is over, or another has taken its place.
    pub retired: CancellationToken,
}

pub enum Failure {
    /// Turned away unread: the server has forgotten the session, or speaks another era.
    Stale(CallError),
    Other(CallError),
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for CallError {
    fn from((Failure::Stale(error) | Failure::Other(error)): Failure) -> Self {
        error
    }
}

/// Tells a legacy server when a call is given up. To a modern one the closed connection says so.
struct Awaited<'a> {
    session: &'a Session,
    acting: Acting<'a>,
    id: Option<u64>,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.session.tell(&message::cancelled(id), self.acting);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}

impl Session {
    /// Probes with `server/discover`, and falls back to `initialize`.
    pub async fn open(
        endpoint: Arc<Endpoint>,
        stale: Arc<Notify>,
        acting: Acting<'_>,
    ) -> Result<Self, CallError> {
        let mut session = Self {
            endpoint,
            stale,
            terms: Terms::PROBE,
            id: None,
            retired: CancellationToken::new(),
        };
        let (id, discover) = (message::next_id(), Ask::discover());
        let response = session.post(&discover, id, acting).await?;
        let status = response.status();
        let discovered = session.read(response, &discover, id).await.map_err(CallError::from);
        match discovered.map(|result| Terms::discovered(&result)) {
            Ok(Some(terms)) => {
                session.terms = terms;
                return Ok(session);
            }
            // These say nothing of the era, and a guess would stick.
            Err(error) if matches!(status.as_u16(), 401 | 403 | 429 | 502..) => return Err(error),
            Err(CallError::Rpc(error))
                if mcp::is_modern_error(error.code) && error.code != mcp::UNSUPPORTED_VERSION =>
            {
                return Err(error.into());
            }
            _ => session.terms = Terms::OFFER,
        }

        let (id, initialize) = (message::next_id(), Ask::initialize());
        let response = session.post(&initialize, id, acting).await?;
        session.id = response.headers().get(headers::SESSION).cloned();
        session.terms = Terms::initialized(&session.read(response, &initialize, id).await?)?;
        let initialized =
            session.outgoing(Method::POST).with_body(JSON, message::initialized().to_compact());
        session.endpoint.send(initialized, acting).await?;
        Ok(session)
    }

    pub async fn request(&self, ask: &Ask<'_>) -> Result<Json, Failure> {
        let (id, acting) = (message::next_id(), ask.acting());
        let is_legacy_call = ask.call.is_some() && !self.terms.is_modern();
        let mut awaited = Awaited { session: self, acting, id: is_legacy_call.then_some(id) };
        let outcome = match self.post(ask, id, acting).await {
            Ok(response) => self.read(response, ask, id).await,
            Err(error) => Err(error.into()),
        };
        awaited.id = None;
        outcome
    }

    /// Reads announcements until their stream ends. Never returns if the server offers none.
    pub async fn listen(&self) {
        if self.terms.announces_changes {
            let (id, listen) = (message::next_id(), Ask::listen());
            let opened = match self.terms.is_modern() {
                true => self.post(&listen, id, Acting::AsGateway).await,
                false => self.endpoint.send(self.outgoing(Method::GET), Acting::AsGateway).await,
            };
            let Ok(response) = opened else { return };
            if headers::has_type(response.headers(), EVENTS) {
                // The tools may have changed before the stream was open.
                self.stale.notify_one();
                self.follow(&mut self.events(response), &listen, id).await.ok();
                return;
            }
            if response.status().is_server_error() {
                return;
            }
        }
        pending().await
    }

    fn outgoing(&self, method: Method) -> Outgoing {
        let mut outgoing = Outgoing::new(method, self.endpoint.uri.clone(), EITHER);
        outgoing.headers.insert(headers::VERSION, HeaderValue::from_static(self.terms.version));
        outgoing.headers.extend(self.id.clone().map(|id| (headers::SESSION, id)));
        outgoing
    }

    async fn post(
        &self,
        ask: &Ask<'_>,
        id: u64,
        acting: Acting<'_>,
    ) -> Result<Response<Body>, CallError> {
        let mut outgoing = self.outgoing(Method::POST).with_body(JSON, ask.write(id, self.terms));
        if ask.method == mcp::INITIALIZE {
            // An older server would refuse the version that we only offer.
            outgoing.headers.remove(headers::VERSION);
        } else if self.terms.is_modern() {
            outgoing.headers.insert(headers::METHOD, HeaderValue::from_static(ask.method));
            if let Some((tool, request)) = ask.call {
                outgoing.headers.insert(headers::NAME, headers::encode(&tool.own_name));
                tool.mirrors.write(request.arguments, &mut outgoing.headers);
            }
        }
        self.endpoint.send(outgoing, acting).await
    }

    /// Sends a notification or a response.
    fn tell(&self, message: &Object, acting: Acting<'_>) {
        self.send_in_background(
            self.outgoing(Method::POST).with_body(JSON, message.to_compact()),
            acting,
        );
    }

    /// Lets the server forget the session. Some keep each one for ever otherwise.
    pub fn end(&self) -> Option<JoinHandle<()>> {
        if self.id.is_none() || self.retired.is_cancelled() {
            return None;
        }
        self.retired.cancel();
        self.send_in_background(self.outgoing(Method::DELETE), Acting::AsGateway)
    }

    fn send_in_background(&self, outgoing: Outgoing, acting: Acting<'_>) -> Option<JoinHandle<()>> {
        let (endpoint, subject) = (self.endpoint.clone(), self.endpoint.subject(acting).cloned());
        Some(Handle::try_current().ok()?.spawn(async move {
            let acting =
                subject.as_ref().map_or(Acting::AsGateway, |token| Acting::ForCaller(Some(token)));
            timeout(NOTIFY_TIMEOUT, endpoint.send(outgoing, acting)).await.ok();
        }))
    }

    async fn read(
        &self,
        response: Response<Body>,
        ask: &Ask<'_>,
        id: u64,
    ) -> Result<Json, Failure> {
        if !response.status().is_success() {
            return Err(Box::pin(self.refusal(response, id)).await);
        }
        if headers::has_type(response.headers(), EVENTS) {
            return Ok(Box::pin(self.read_stream(response, ask, id)).await?);
        }
        let body = self.endpoint.read(response.into_body()).await?;
        match parse_message(&body, self.endpoint.limits)? {
            Message::Response { outcome: Err(error), .. } => Err(CallError::Rpc(error).into()),
            Message::Response { id: answered, outcome: Ok(result) }
                if answered.as_u64() == Some(id) =>
            {
                Ok(result)
            }
            _ => Err(CallError::unreadable("it is not the response to our request").into()),
        }
    }

    async fn refusal(&self, response: Response<Body>, id: u64) -> Failure {
        let status = response.status();
        let body = self.endpoint.read(response.into_body()).await.unwrap_or_default();
        let (error, is_ours) = match parse_message(&body, self.endpoint.limits) {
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
        if stale { Failure::Stale(error) } else { Failure::Other(error) }
    }

    fn events(&self, response: Response<Body>) -> Events {
        Events::new(response.into_body(), self.endpoint.limits.max_result_bytes as usize)
    }

    /// A legacy server may close the stream of a slow call, and expects us to come back for the rest.
    async fn read_stream(
        &self,
        response: Response<Body>,
        ask: &Ask<'_>,
        id: u64,
    ) -> Result<Json, CallError> {
        let broken =
            || CallError::Unknown("the upstream closed the stream before its answer".into());
        let mut events = self.events(response);
        loop {
            if let Some(result) = self.follow(&mut events, ask, id).await? {
                events.finish();
                return Ok(result);
            }
            let last_id = events.last_id.filter(|_| !self.terms.is_modern()).ok_or_else(broken)?;
            sleep(RESUME_PAUSE).await;
            let mut resume = self.outgoing(Method::GET);
            resume.headers.insert(LAST_EVENT, last_id.clone());
            let resumed = self.endpoint.send(resume, ask.acting()).await.ok();
            events = self.events(
                resumed
                    .filter(|next| headers::has_type(next.headers(), EVENTS))
                    .ok_or_else(broken)?,
            );
            events.last_id = Some(last_id);
        }
    }

    /// Handles messages up to the response to `id`. `None` if the stream ends first.
    async fn follow(
        &self,
        events: &mut Events,
        ask: &Ask<'_>,
        id: u64,
    ) -> Result<Option<Json>, CallError> {
        while let Some(data) = events.next().await? {
            match parse_message(&data, self.endpoint.limits)? {
                Message::Response { id: answered, outcome } if answered.as_u64() == Some(id) => {
                    return Ok(Some(outcome?));
                }
                Message::Request(request) => self.tell(&message::answer(request), ask.acting()),
                Message::Notification { method, .. } if method == mcp::TOOLS_CHANGED => {
                    self.stale.notify_one()
                }
                Message::Notification { method, params } if method == mcp::PROGRESS => {
                    if let Some(progress) =
                        ask.progress().filter(|_| params[meta::PROGRESS_TOKEN].as_u64() == Some(id))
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
