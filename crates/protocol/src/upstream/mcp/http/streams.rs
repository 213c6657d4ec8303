//! The event streams of a session: those that answer a request, and the one that stays open.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use custody_evidence::Json;
use custody_plumbing::http::BodyError;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use tokio::time::{Instant, sleep};

use super::session::Session;
use crate::upstream::CallError;
use crate::upstream::backend::Backoff;
use crate::upstream::endpoint::{Actor, Purpose};
use crate::upstream::mcp::inbox::Reply;
use crate::upstream::mcp::incoming::{self, Answer, Incoming};
use crate::upstream::mcp::message::{self, McpRequest};
use crate::wire::headers::{self, EVENTS};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::Message;
use crate::wire::sse::{EventKind, Events};

const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");
/// The pause before a stream is resumed, unless the server names one, and the bounds on that one.
const RESUME_PAUSE: Duration = Duration::from_millis(250);
const SHORTEST_RESUME_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_RESUME_PAUSE: Duration = Duration::from_secs(30);
/// The pause doubles after each attempt, so together they outlast the restart of a proxy.
const RESUME_ATTEMPTS: u32 = 5;
/// A server that pings drops a session within seconds, so its stream must be open again soon.
const REOPEN_PAUSE: Duration = Duration::from_secs(1);

/// How the reading of a stream has ended.
enum End {
    Answered(Result<Json, CallError>),
    /// The stream has ended first. The error stands unless the stream can be resumed.
    Cut(CallError),
}

/// What came of an attempt to open the stream that stays open.
enum Listened {
    /// It was open for this long.
    For(Duration),
    /// A session has one such stream, and another replica holds it for now.
    Taken,
    Unreachable,
    Refused,
}

impl Session {
    /// A legacy server or a proxy may close the stream of a slow call. The rest is then fetched anew.
    pub(super) async fn read_stream(
        &self,
        response: Response<Body>,
        rpc: &McpRequest<'_>,
        id: u64,
    ) -> Result<Json, CallError> {
        let mut events = self.events(response);
        loop {
            let error = match self.read_until_response(&mut events, rpc, id).await {
                End::Answered(outcome) => return outcome.inspect(|_| events.finish()),
                End::Cut(error) => error,
            };
            let Events { last_id: Some(last_id), retry, .. } = events else { return Err(error) };
            events = self.events(self.resume(&last_id, retry, rpc.actor()).await.ok_or(error)?);
            (events.last_id, events.retry) = (Some(last_id), retry);
        }
    }

    async fn resume(
        &self,
        last_id: &HeaderValue,
        retry: Option<Duration>,
        actor: Actor<'_>,
    ) -> Option<Response<Body>> {
        let attempts = if self.negotiated.is_modern() { 0 } else { RESUME_ATTEMPTS };
        let least =
            retry.unwrap_or(RESUME_PAUSE).clamp(SHORTEST_RESUME_PAUSE, LONGEST_RESUME_PAUSE);
        for attempt in 0..attempts {
            sleep(if attempt == 0 { least } else { least.max(RESUME_PAUSE * (1 << attempt)) })
                .await;
            let mut resume = self.outgoing(Method::GET, Purpose::Harmless);
            resume.headers.insert(LAST_EVENT, last_id.clone());
            match self.link.send(resume, actor).await {
                Ok(response) if is_stream(&response) => return Some(response),
                Ok(response) if !may_pass(response.status()) => break,
                _ => {}
            }
        }
        None
    }

    /// Holds a stream open on which the server announces changes and pings, whenever it offers one.
    pub async fn keep_listening(self: Arc<Self>) {
        if self.negotiated.is_modern() && !self.negotiated.announces_changes {
            return;
        }
        self.retired.run_until_cancelled(Box::pin(self.listen_again_and_again())).await;
        // The server may have come back with other tools.
        self.inbox.relist();
    }

    async fn listen_again_and_again(&self) {
        let (mut backoff, mut has_been_open) = (Backoff::default(), false);
        loop {
            let subject = self.link.subject();
            let actor = Actor::of(subject.as_ref());
            match self.listen(actor).await {
                Listened::For(time) => {
                    has_been_open = true;
                    if time >= REOPEN_PAUSE {
                        backoff = Backoff::default();
                    }
                }
                Listened::Taken => {
                    sleep(REOPEN_PAUSE).await;
                    continue;
                }
                Listened::Unreachable => {}
                Listened::Refused if has_been_open => _ = self.retire_if_forgotten(actor).await,
                Listened::Refused => return std::future::pending().await,
            }
            if has_been_open {
                self.relist_if_it_may_have_changed();
            }
            backoff.wait().await;
            sleep(self.link.endpoint.requested_pause()).await;
        }
    }

    async fn listen(&self, actor: Actor<'_>) -> Listened {
        let (id, listen) = (message::next_id(), McpRequest::listen());
        let opened = match self.negotiated.is_modern() {
            true => self.post(&listen, id, Purpose::Harmless, actor).await,
            false => self.link.send(self.outgoing(Method::GET, Purpose::Harmless), actor).await,
        };
        match opened {
            Ok(response) if is_stream(&response) => {
                let start = Instant::now();
                self.relist_if_it_may_have_changed();
                self.read_until_response(&mut self.events(response), &listen, id).await;
                Listened::For(start.elapsed())
            }
            Ok(response) if response.status() == StatusCode::CONFLICT => Listened::Taken,
            Ok(response) if !may_pass(response.status()) => Listened::Refused,
            _ => Listened::Unreachable,
        }
    }

    /// While the stream was not open, the server may have gone or changed its tools. A server
    /// without sessions or announcements may close every stream at once, which means nothing.
    fn relist_if_it_may_have_changed(&self) {
        if self.negotiated.announces_changes || self.id.is_some() {
            self.inbox.relist();
        }
    }

    fn events(&self, response: Response<Body>) -> Events {
        Events::new(response.into_body(), self.link.endpoint.limits.max_result_bytes as usize)
    }

    /// Handles messages up to the response to `id`.
    async fn read_until_response(&self, events: &mut Events, rpc: &McpRequest<'_>, id: u64) -> End {
        let mut fallback = None;
        loop {
            let event = match events.next().await {
                Ok(Some(event)) => event,
                Ok(None) => break,
                Err(error @ BodyError::Broken(_)) => return End::Cut(error.into()),
                Err(error) => return End::Answered(Err(error.into())),
            };
            if event.kind == EventKind::Endpoint && rpc.is_handshake() {
                return End::Cut(CallError::not_sent("it speaks the HTTP+SSE transport"));
            }
            for incoming in incoming::from_event(&event, self.link.endpoint.limits).await {
                match incoming {
                    Incoming::Answer(Answer { id: Some(own), outcome, is_misplaced: false })
                        if own == id =>
                    {
                        return End::Answered(outcome);
                    }
                    Incoming::Answer(answer) if answer.is_for(id) => {
                        fallback = Some(answer.outcome)
                    }
                    Incoming::Answer(_) => {}
                    Incoming::Message(message) => self.receive(message, rpc, id),
                }
            }
        }
        match fallback {
            Some(Ok(result)) => End::Answered(Ok(result)),
            Some(Err(error)) => End::Cut(error),
            None => End::Cut(CallError::Unknown(
                "the upstream closed the stream before its answer".into(),
            )),
        }
    }

    fn receive(&self, message: Message, rpc: &McpRequest<'_>, id: u64) {
        match message {
            Message::Notification { method, params } if method == mcp::PROGRESS => {
                let is_ours = incoming::own_id(&params[meta::PROGRESS_TOKEN]) == Some(id);
                if let Some(progress) = rpc.progress().filter(|_| is_ours) {
                    progress.report(params);
                }
            }
            message => match self.inbox.receive(message, Some(rpc)) {
                Some(Reply::Now(response)) => self.notify(&response, rpc.actor()),
                Some(Reply::Later(question)) => {
                    let post = self.outgoing(Method::POST, Purpose::Message);
                    self.link.answer_in_background(question, post, rpc.actor());
                }
                None => {}
            },
        }
    }
}

pub fn is_stream(response: &Response<Body>) -> bool {
    response.status().is_success() && headers::has_type(response.headers(), EVENTS)
}

/// Whether a request for a stream that is refused with this status may work a little later.
fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..)
}
