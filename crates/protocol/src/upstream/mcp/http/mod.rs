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
use super::connection::Failure;
use super::message::{Ask, Terms};
use crate::Limits;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Acting, Endpoint};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);
const TICKET_VERSION: u64 = 1;

/// Opens sessions with one server.
pub struct Dialer {
    endpoint: Arc<Endpoint>,
    stale: Arc<Notify>,
    /// Whether the server sees each caller as themselves. It then ties a session to its user.
    pub acts_as_caller: bool,
}

/// A session, and the task that answers what the server sends outside any call.
pub struct Remote {
    session: Arc<Session>,
    /// Whether it was joined and not opened, so that the server may have forgotten it long ago.
    pub was_joined: bool,
    /// Whether other replicas may be using it. This one then leaves it open when it lets go.
    is_shared: AtomicBool,
    _listener: AbortOnDropHandle<()>,
}

impl Dialer {
    pub fn new(
        settings: &settings::Endpoint,
        limits: Limits,
        stale: Arc<Notify>,
    ) -> Result<Self, String> {
        let flow = settings.oauth.as_ref().map(|oauth| oauth.flow);
        Ok(Self {
            endpoint: Arc::new(Endpoint::new(settings, limits)?),
            stale,
            acts_as_caller: flow == Some(OAuthFlow::TokenExchange),
        })
    }

    pub async fn open(
        &self,
        protocol: Option<Protocol>,
        acting: Acting<'_>,
    ) -> Result<Remote, Failure> {
        let mut session = self.session(Terms::PROBE, None);
        let handshake = timeout(HANDSHAKE_TIMEOUT, session.handshake(protocol, acting)).await;
        let silent = format!("it did not answer the handshake within {HANDSHAKE_TIMEOUT:?}");
        session.act(acting);
        match handshake.unwrap_or_else(|_| Err(CallError::NotSent(silent).into())) {
            Ok(()) => Ok(Remote::new(session, false)),
            Err(failure) => {
                session.end();
                Err(failure)
            }
        }
    }

    /// Takes up the session that `ticket` describes, which needs no request.
    pub fn join(&self, ticket: &str, acting: Acting<'_>) -> Result<Remote, CallError> {
        let unreadable = || {
            CallError::NotSent(
                "another version of Custody opened this caller's session; finish the upgrade"
                    .into(),
            )
        };
        let ticket = Json::parse(ticket).ok().filter(|it| it["v"].as_u64() == Some(TICKET_VERSION));
        let ticket = ticket.ok_or_else(unreadable)?;
        let id = ticket["id"].parse_str::<HeaderValue>().ok_or_else(unreadable)?;
        let session = self.session(Terms::initialized(&ticket["terms"])?, Some(id));
        session.act(acting);
        Ok(Remote::new(session, true))
    }

    fn session(&self, terms: Terms, id: Option<HeaderValue>) -> Session {
        Session::new(self.endpoint.clone(), self.stale.clone(), terms, id)
    }
}

impl Remote {
    fn new(session: Session, was_joined: bool) -> Self {
        let session = Arc::new(session);
        let listener = AbortOnDropHandle::new(tokio::spawn(session.clone().keep_listening()));
        Self { session, was_joined, is_shared: was_joined.into(), _listener: listener }
    }

    pub async fn request(&self, ask: &Ask<'_>) -> Result<Json, Failure> {
        self.session.request(ask).await
    }

    pub fn terms(&self) -> Terms {
        self.session.terms
    }

    /// A bridge keeps its callers apart by itself.
    pub fn keeps_state(&self) -> bool {
        self.session.id.is_some() && !self.terms().is_bridge
    }

    pub fn is_open(&self) -> bool {
        !self.session.retired.is_cancelled()
    }

    /// Gives up a session that the server no longer knows.
    pub fn retire(&self) {
        self.session.retired.cancel();
    }

    /// What another replica needs to [join](Dialer::join) this session, if it keeps state.
    pub fn ticket(&self) -> Option<String> {
        let id = self.session.id.as_ref().filter(|_| self.keeps_state())?.to_str().ok()?;
        Some(
            object! {"v": TICKET_VERSION, "id": id, "terms": self.terms().to_object()}.to_compact(),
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
            && let Some(farewell) = self.session.end()
        {
            timeout(FAREWELL_TIMEOUT, farewell).await.ok();
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if !self.is_shared() {
            self.session.end();
        }
    }
}
