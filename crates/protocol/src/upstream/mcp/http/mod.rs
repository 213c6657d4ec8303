//! MCP over Streamable HTTP: opening a session, or joining one that another replica opened.

mod session;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use custody_evidence::{Json, object};
use custody_settings::{self as settings, OAuthFlow, Protocol};
use http::HeaderValue;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::session::Session;
use super::connection::RequestError;
use super::message::Negotiated;
use crate::Limits;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Endpoint};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const TICKET_VERSION: u64 = 1;

/// Opens sessions with one server.
pub struct HttpConnector {
    endpoint: Arc<Endpoint>,
    relist: Arc<Notify>,
    /// Whether each caller's own token is exchanged. The server then binds a session to that user.
    pub acts_as_caller: bool,
}

/// A session, and the task that answers what the server sends outside any call.
pub struct HttpConnection {
    pub session: Arc<Session>,
    /// Whether it was joined and not opened, so that the server may have forgotten it long ago.
    pub was_joined: bool,
    /// Whether other replicas may be using it. This one then leaves it open when it lets go.
    is_shared: AtomicBool,
    _listener: AbortOnDropHandle<()>,
}

impl HttpConnector {
    pub fn new(
        settings: &settings::Endpoint,
        limits: Limits,
        relist: Arc<Notify>,
    ) -> Result<Self, String> {
        let flow = settings.oauth.as_ref().map(|oauth| oauth.flow);
        Ok(Self {
            endpoint: Arc::new(Endpoint::new(settings, limits)?),
            relist,
            acts_as_caller: flow == Some(OAuthFlow::TokenExchange),
        })
    }

    pub async fn open(
        &self,
        protocol: Option<Protocol>,
        actor: Actor<'_>,
    ) -> Result<HttpConnection, RequestError> {
        let mut session = self.session(Negotiated::PROBE, None);
        let handshake = timeout(HANDSHAKE_TIMEOUT, session.handshake(protocol, actor)).await;
        let silent = format!("it did not answer the handshake within {HANDSHAKE_TIMEOUT:?}");
        session.remember_caller(actor);
        match handshake.unwrap_or_else(|_| Err(CallError::NotSent(silent).into())) {
            Ok(()) => Ok(HttpConnection::new(session, false)),
            Err(failure) => {
                session.end();
                Err(failure)
            }
        }
    }

    /// Takes up the session that `ticket` describes, which needs no request.
    pub fn join(&self, ticket: &str, actor: Actor<'_>) -> Result<HttpConnection, CallError> {
        let problem = "another version of Custody opened this caller's session; finish the upgrade";
        let unreadable = || CallError::not_sent(problem);
        let ticket = Json::parse(ticket).ok().filter(|it| it["v"].as_u64() == Some(TICKET_VERSION));
        let ticket = ticket.ok_or_else(unreadable)?;
        let id = ticket["id"].parse_str::<HeaderValue>().ok_or_else(unreadable)?;
        let session = self.session(Negotiated::initialized(&ticket["terms"])?, Some(id));
        session.remember_caller(actor);
        Ok(HttpConnection::new(session, true))
    }

    fn session(&self, negotiated: Negotiated, id: Option<HeaderValue>) -> Session {
        let (endpoint, relist) = (self.endpoint.clone(), self.relist.clone());
        let (subject, retired) = Default::default();
        Session { endpoint, relist, negotiated, id, subject, retired }
    }
}

impl HttpConnection {
    fn new(session: Session, was_joined: bool) -> Self {
        let session = Arc::new(session);
        let listener = AbortOnDropHandle::new(tokio::spawn(session.clone().keep_listening()));
        Self { session, was_joined, is_shared: was_joined.into(), _listener: listener }
    }

    /// A bridge keeps its callers apart by itself.
    pub fn keeps_state(&self) -> bool {
        self.session.id.is_some() && !self.session.negotiated.is_bridge
    }

    /// What another replica needs to [join](HttpConnector::join) this session, if it keeps state.
    pub fn ticket(&self) -> Option<String> {
        let id = self.session.id.as_ref().filter(|_| self.keeps_state())?.to_str().ok()?;
        Some(
            object! {"v": TICKET_VERSION, "id": id, "terms": self.session.negotiated.to_object()}
                .to_compact(),
        )
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared.load(Ordering::Relaxed)
    }

    pub fn set_shared(&self, is_shared: bool) {
        self.is_shared.store(is_shared, Ordering::Relaxed);
    }

    pub async fn close(&self) {
        if !self.is_shared()
            && let Some(closing) = self.session.end()
        {
            timeout(CLOSE_TIMEOUT, closing).await.ok();
        }
    }
}

impl Drop for HttpConnection {
    fn drop(&mut self) {
        if !self.is_shared() {
            self.session.end();
        }
    }
}
