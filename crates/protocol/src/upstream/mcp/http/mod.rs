//! MCP over HTTP: opening a session, or joining one that another replica opened.

mod cookies;
mod handshake;
mod link;
mod old_transport;
mod recovery;
mod refusal;
mod session;
mod streams;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use custody_evidence::{Json, object};
use custody_settings::{self as settings, OAuthFlow, Protocol};
use http::HeaderValue;
use http::uri::PathAndQuery;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::cookies::Cookies;
pub use self::old_transport::SseConnection;
use self::session::Session;
use super::connection::{Connection, RequestError};
use super::inbox::Inbox;
use super::message::Negotiated;
use crate::Limits;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Endpoint};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const TICKET_VERSION: u64 = 1;

/// Opens sessions with one server.
pub struct HttpConnector {
    pub endpoint: Arc<Endpoint>,
    /// Whether the server has left the probe unanswered. The next session is then spared the wait.
    ignores_probe: AtomicBool,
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
    /// It is written once, since replicas compare tickets and a session's cookies change.
    ticket: Option<String>,
    _listener: AbortOnDropHandle<()>,
}

impl HttpConnector {
    pub fn new(settings: &settings::Endpoint, limits: Limits) -> Result<Self, String> {
        let flow = settings.oauth.as_ref().map(|oauth| oauth.flow);
        Ok(Self {
            endpoint: Arc::new(Endpoint::new(settings, limits)?),
            ignores_probe: AtomicBool::new(false),
            acts_as_caller: flow == Some(OAuthFlow::TokenExchange),
        })
    }

    pub async fn open(
        &self,
        protocol: Option<Protocol>,
        inbox: Arc<Inbox>,
        actor: Actor<'_>,
    ) -> Result<Connection, RequestError> {
        let mut session = Session::new(self.endpoint.clone(), inbox);
        let opened =
            timeout(HANDSHAKE_TIMEOUT, self.handshake(&mut session, protocol, actor)).await;
        let silent = format!(
            "it did not answer the handshake within {HANDSHAKE_TIMEOUT:?}; check that the URL is \
             that of an MCP server, and that no proxy holds its answers back"
        );
        match opened.unwrap_or_else(|_| Err(CallError::NotSent(silent).into())) {
            Ok(Some(old)) => Ok(Connection::Sse(old)),
            Ok(None) => Ok(Connection::Http(HttpConnection::new(session, None))),
            Err(failure) => {
                self.ignores_probe.store(false, Ordering::Relaxed);
                session.end();
                Err(failure)
            }
        }
    }

    /// Opens `session`. If the server does not take that, returns one on the older transport instead.
    async fn handshake(
        &self,
        session: &mut Session,
        protocol: Option<Protocol>,
        actor: Actor<'_>,
    ) -> Result<Option<SseConnection>, RequestError> {
        let known = self.ignores_probe.load(Ordering::Relaxed).then_some(Protocol::Legacy);
        let on_silence = || self.ignores_probe.store(true, Ordering::Relaxed);
        match session.handshake(protocol.or(known), actor, on_silence).await {
            Err(refused @ RequestError::Stale(_)) if session.id.is_none() => {
                let old = SseConnection::open(&self.endpoint, session.inbox.clone(), actor).await?;
                old.map(Some).ok_or(refused)
            }
            opened => opened.map(|()| None),
        }
    }

    /// Takes up the session that `ticket` describes, which needs no request.
    pub fn join(
        &self,
        ticket: &str,
        inbox: Arc<Inbox>,
        actor: Actor<'_>,
    ) -> Result<HttpConnection, CallError> {
        let problem = "another version of Custody opened this caller's session; finish the upgrade";
        let unreadable = || CallError::not_sent(problem);
        let read = Json::parse(ticket).ok().filter(|it| it["v"].as_u64() == Some(TICKET_VERSION));
        let read = read.ok_or_else(unreadable)?;
        let mut session = Session::new(self.endpoint.clone(), inbox);
        session.id = Some(read["id"].parse_str::<HeaderValue>().ok_or_else(unreadable)?);
        session.negotiated = Negotiated::initialized(&read["terms"])?;
        if let Some(path) = read["path"].as_str() {
            session.link.uri = self.endpoint.at(path)?;
        }
        session.link.dedicate(Cookies::parse(read["cookies"].as_str().unwrap_or_default()), actor);
        Ok(HttpConnection::new(session, Some(ticket.into())))
    }
}

fn ticket_for(session: &Session) -> Option<String> {
    let id = session.id.as_ref()?.to_str().ok()?;
    let (link, cookies) = (&session.link, session.link.cookies());
    let path = link.uri.path_and_query().filter(|_| link.uri != link.endpoint.uri);
    let ticket = object! {"v": TICKET_VERSION, "id": id, "terms": session.negotiated.to_object()}
        .with_some("path", path.map(PathAndQuery::as_str))
        .with_some("cookies", cookies.as_ref().and_then(|header| header.to_str().ok()));
    Some(ticket.to_compact())
}

impl HttpConnection {
    /// `joined` is the ticket of a session that another replica has opened.
    fn new(session: Session, joined: Option<String>) -> Self {
        let (was_joined, ticket) = (joined.is_some(), joined.or_else(|| ticket_for(&session)));
        let session = Arc::new(session);
        let listener = AbortOnDropHandle::new(tokio::spawn(session.clone().keep_listening()));
        Self { session, was_joined, is_shared: was_joined.into(), ticket, _listener: listener }
    }

    pub fn keeps_state(&self) -> bool {
        self.session.id.is_some()
    }

    /// What another replica needs to [join](HttpConnector::join) this session, if it keeps state.
    pub fn ticket(&self) -> Option<String> {
        self.ticket.clone()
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
