//! The HTTP+SSE transport of MCP 2024-11-05. A session is one event stream, whose first event says
//! where to post. Every answer comes on that stream, and the session ends with it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Json, Object};
use http::Method;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::cookies::Cookies;
use super::link::Link;
use super::refusal::{Refusal, WRONG_ADDRESS};
use super::streams::is_stream;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Endpoint, Outgoing, Purpose, Unexpected};
use crate::upstream::mcp::connection::RequestError;
use crate::upstream::mcp::inbox::{Inbox, Question};
use crate::upstream::mcp::message::{self, McpRequest, Negotiated, PROBE_TIMEOUT};
use crate::upstream::mcp::multiplexer::{Multiplexer, Output};
use crate::wire::headers::{EVENTS, JSON};
use crate::wire::sse::{EventKind, Events};
use crate::wire::{mcp, rpc};

/// Proxies cut a stream after 30 or 60 silent seconds, and many servers send nothing by themselves.
const PING_INTERVAL: Duration = Duration::from_secs(20);

/// A session, which ends when this is dropped.
pub struct SseConnection {
    pub negotiated: Negotiated,
    multiplexer: Arc<Multiplexer<Link>>,
    retired: CancellationToken,
    stop: DropGuard,
}

impl SseConnection {
    /// `None` if the server does not speak this transport.
    pub async fn open(
        endpoint: &Arc<Endpoint>,
        inbox: Arc<Inbox>,
        actor: Actor<'_>,
    ) -> Result<Option<Self>, CallError> {
        let Ok(opened) = timeout(PROBE_TIMEOUT, open_stream(endpoint, actor)).await else {
            return Ok(None);
        };
        let Some((link, events)) = opened? else { return Ok(None) };
        let multiplexer = Multiplexer::new(link, endpoint.limits, inbox);
        let stop = CancellationToken::new();
        tokio::spawn(run(multiplexer.clone(), events, stop.clone()));
        let stop = stop.drop_guard();
        let initialize = McpRequest::initialize(multiplexer.inbox.profile.capabilities);
        let result = multiplexer.exchange(&initialize, Negotiated::OFFER, actor).await?;
        let negotiated = multiplexer.inbox.initialized(result)?;
        let initialized = multiplexer.output.post(message::initialized().to_compact());
        multiplexer.output.send(initialized, actor).await?;
        Ok(Some(Self { negotiated, multiplexer, retired: CancellationToken::new(), stop }))
    }

    pub async fn request(&self, rpc: &McpRequest<'_>) -> Result<Json, RequestError> {
        self.multiplexer.output.remember_caller(rpc.actor());
        self.multiplexer.exchange(rpc, self.negotiated, rpc.actor()).await
    }

    pub fn notify(&self, message: &Object) {
        self.multiplexer.output.notify(message);
    }

    pub fn inbox(&self) -> &Inbox {
        &self.multiplexer.inbox
    }

    pub fn is_open(&self) -> bool {
        self.multiplexer.is_open() && !self.retired.is_cancelled()
    }

    /// No further call is given the session. Those that are running may still get their answers.
    pub fn retire(&self) {
        self.retired.cancel();
    }

    pub fn close(&self) {
        self.stop.token().cancel();
    }
}

/// The stream, and a link to the address that its `endpoint` event names.
async fn open_stream(
    endpoint: &Arc<Endpoint>,
    actor: Actor<'_>,
) -> Result<Option<(Link, Events)>, CallError> {
    let get = Outgoing::new(Method::GET, endpoint.uri.clone(), EVENTS);
    let Ok(response) = endpoint.send(get.with_purpose(Purpose::Harmless), actor).await else {
        return Ok(None);
    };
    if matches!(response.status().as_u16(), 401 | 403 | 429 | 502..) {
        let refusal = Unexpected::read(endpoint, response).await;
        return Err(CallError::NotSent(refusal.explain(endpoint, WRONG_ADDRESS)));
    } else if !is_stream(&response) {
        return Ok(None);
    }
    let (base, mut link) = (endpoint.source_of(&response).clone(), Link::new(endpoint.clone()));
    link.dedicate(Cookies::set_by(response.headers()), actor);
    let mut events = Events::new(response.into_body(), endpoint.limits.max_result_bytes as usize);
    while let Ok(Some(event)) = events.next().await {
        if event.kind == EventKind::Endpoint {
            let named = String::from_utf8_lossy(event.data.bytes());
            link.uri = endpoint.resolve(&base, &named).map_err(|elsewhere| {
                CallError::NotSent(format!(
                    "its `endpoint` event names {elsewhere}, and Custody sends nothing to another \
                     origin; have the server name a path, or put that origin in the URL"
                ))
            })?;
            return Ok(Some((link, events)));
        }
    }
    Ok(None)
}

async fn run(multiplexer: Arc<Multiplexer<Link>>, mut events: Events, stop: CancellationToken) {
    let reading = async {
        while let Ok(Some(event)) = events.next().await {
            // Unlike a child's output, a stream has a proper place for everything but messages.
            if event.kind == EventKind::Message {
                multiplexer.receive(&event.data).await;
            }
        }
    };
    tokio::select! {
        () = reading => {}
        () = stop.cancelled() => {}
        _ = keep_pinging(&multiplexer.output) => {}
    }
    multiplexer
        .close(&CallError::Unknown("the upstream closed the stream before its answer".into()));
}

/// A server that is busy with a call may answer late, so nothing waits for the answers.
async fn keep_pinging(link: &Link) -> Infallible {
    loop {
        sleep(PING_INTERVAL).await;
        link.notify(&rpc::request(message::next_id(), mcp::PING, Object::new()));
    }
}

impl Link {
    fn post(&self, message: String) -> Outgoing {
        self.outgoing(Method::POST, Purpose::Message).with_body(JSON, message)
    }
}

impl Output for Link {
    async fn request(
        &self,
        message: String,
        rpc: &McpRequest<'_>,
        id: u64,
        actor: Actor<'_>,
    ) -> Result<(), RequestError> {
        let response = self.send(self.post(message), actor).await?;
        let answer = Unexpected::read(&self.endpoint, response).await;
        if answer.status().is_success() {
            return Ok(());
        }
        let refusal = Refusal::of(answer, &self.endpoint, rpc, id).await;
        Err(match refusal.is_stale(true) {
            true => RequestError::Stale(refusal.error),
            false => RequestError::Other(refusal.error),
        })
    }

    fn notify(&self, message: &Object) {
        self.send_in_background(self.post(message.to_compact()), Actor::Gateway);
    }

    fn answer(&self, question: Question) {
        let post = self.outgoing(Method::POST, Purpose::Message);
        self.answer_in_background(question, post, Actor::Gateway);
    }

    fn closed() -> RequestError {
        RequestError::Stale(CallError::not_sent("the upstream has closed the session's stream"))
    }
}
