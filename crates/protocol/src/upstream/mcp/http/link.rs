//! What the requests of one session have in common, on either HTTP transport.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use custody_evidence::Secret;
use futures_util::future::BoxFuture;
use http::header::COOKIE;
use http::{HeaderValue, Method, Response, Uri};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::cookies::Cookies;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Endpoint, Outgoing, Purpose};
use crate::upstream::mcp::inbox::Question;
use crate::wire::headers::JSON;

const EITHER: &str = "application/json, text/event-stream";
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that asks faster than it takes our answers loses some of them.
const MAX_IN_BACKGROUND: usize = 1024;

pub struct Link {
    pub endpoint: Arc<Endpoint>,
    /// Where messages go, after any redirect that the handshake has met.
    pub uri: Uri,
    /// `None` at a server without sessions. Callers share that link, so it must remember nothing.
    state: Option<Mutex<State>>,
    background: Arc<Semaphore>,
}

struct State {
    cookies: Cookies,
    /// The latest token of the caller whose session this is, if the server sees them as themselves.
    subject: Option<Secret>,
}

impl Link {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        let background = Arc::new(Semaphore::new(MAX_IN_BACKGROUND));
        Self { uri: endpoint.uri.clone(), endpoint, state: None, background }
    }

    /// Gives the link to one session, which `actor` has opened or joined.
    pub fn dedicate(&mut self, cookies: Cookies, actor: Actor<'_>) {
        let subject = self.endpoint.subject(actor).cloned();
        self.state = Some(Mutex::new(State { cookies, subject }));
    }

    /// Stores the caller's token for the requests that belong to no call.
    pub fn remember_caller(&self, actor: Actor<'_>) {
        if let Some((state, token)) = self.state.as_ref().zip(self.endpoint.subject(actor)) {
            state.lock().subject = Some(token.clone());
        }
    }

    pub fn subject(&self) -> Option<Secret> {
        self.state.as_ref()?.lock().subject.clone()
    }

    pub fn cookies(&self) -> Option<HeaderValue> {
        self.state.as_ref()?.lock().cookies.header()
    }

    pub fn outgoing(&self, method: Method, purpose: Purpose) -> Outgoing {
        let mut outgoing = Outgoing::new(method, self.uri.clone(), EITHER).with_purpose(purpose);
        outgoing.headers.extend(self.cookies().map(|cookies| (COOKIE, cookies)));
        outgoing
    }

    pub async fn send(
        &self,
        outgoing: Outgoing,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        let response = self.endpoint.send(outgoing, actor).await?;
        self.state.iter().for_each(|state| state.lock().cookies.update(response.headers()));
        Ok(response)
    }

    pub fn send_in_background(
        &self,
        outgoing: Outgoing,
        actor: Actor<'_>,
    ) -> Option<JoinHandle<()>> {
        let permit = self.background.clone().try_acquire_owned().ok()?;
        let send = self.sender(actor);
        Some(Handle::try_current().ok()?.spawn(async move {
            send(outgoing).await;
            drop(permit);
        }))
    }

    /// Sends the response to `question` in `post`, once there is one.
    pub fn answer_in_background(&self, mut question: Question, post: Outgoing, actor: Actor<'_>) {
        let send = self.sender(actor);
        tokio::spawn(async move {
            if let Some(response) = question.response().await {
                send(post.with_body(JSON, response)).await;
            }
        });
    }

    /// Sends one request whose answer does not matter, and may outlive the link.
    fn sender(&self, actor: Actor<'_>) -> impl FnOnce(Outgoing) -> BoxFuture<'static, ()> + use<> {
        let subject = self.endpoint.subject(actor).cloned().or_else(|| self.subject());
        let endpoint = self.endpoint.clone();
        |outgoing| {
            Box::pin(async move {
                let sending = endpoint.send(outgoing, Actor::of(subject.as_ref()));
                timeout(BACKGROUND_TIMEOUT, sending).await.ok();
            })
        }
    }
}
