//! A connection to an MCP server over any transport.

use std::sync::Arc;

use custody_evidence::{Json, Object};
use custody_settings::Protocol;

use super::child::{Child, Launcher};
use super::http::{HttpConnection, HttpConnector, SseConnection};
use super::inbox::Inbox;
use super::message::{McpRequest, Negotiated};
use crate::upstream::CallError;
use crate::upstream::endpoint::Actor;

/// An open connection, or why there is none.
pub type Opened = Result<Arc<Connection>, RequestError>;

/// An MCP server, by the way that connections to it are opened.
pub enum Server {
    Stdio(Launcher),
    Http(HttpConnector),
}

/// It ends when it is dropped.
pub enum Connection {
    Child(Child),
    Http(HttpConnection),
    Sse(SseConnection),
}

pub enum RequestError {
    /// The server did not process the request: it has lost the session, or speaks another era.
    Stale(CallError),
    Other(CallError),
}

impl From<CallError> for RequestError {
    fn from(error: CallError) -> Self {
        Self::Other(error)
    }
}

impl From<RequestError> for CallError {
    fn from((RequestError::Stale(error) | RequestError::Other(error)): RequestError) -> Self {
        error
    }
}

impl Server {
    /// Without a `protocol`, the server is asked which era it speaks.
    pub async fn open(
        &self,
        protocol: Option<Protocol>,
        inbox: Arc<Inbox>,
        actor: Actor<'_>,
    ) -> Opened {
        Ok(Arc::new(match self {
            // A child that does not know the era may fail in any way.
            Self::Stdio(launcher) => Connection::Child(
                launcher.start(protocol, &inbox).await.map_err(RequestError::Stale)?,
            ),
            Self::Http(http_connector) => http_connector.open(protocol, inbox, actor).await?,
        }))
    }

    pub fn http_connector(&self) -> Option<&HttpConnector> {
        if let Self::Http(http_connector) = self { Some(http_connector) } else { None }
    }
}

impl Connection {
    pub async fn request(&self, rpc: &McpRequest<'_>) -> Result<Json, RequestError> {
        match self {
            Self::Child(child) => Ok(child.request(rpc).await?),
            Self::Http(http) => http.session.request(rpc).await,
            Self::Sse(sse) => sse.request(rpc).await,
        }
    }

    /// Sends a notification, without waiting.
    pub fn notify(&self, message: &Object, actor: Actor<'_>) {
        match self {
            Self::Child(child) => child.notify(message),
            Self::Http(http) => http.session.notify(message, actor),
            Self::Sse(sse) => sse.notify(message),
        }
    }

    pub fn inbox(&self) -> &Inbox {
        match self {
            Self::Child(child) => child.inbox(),
            Self::Http(http) => &http.session.inbox,
            Self::Sse(sse) => sse.inbox(),
        }
    }

    pub fn negotiated(&self) -> Negotiated {
        match self {
            Self::Child(child) => child.negotiated,
            Self::Http(http) => http.session.negotiated,
            Self::Sse(sse) => sse.negotiated,
        }
    }

    /// Whether one call on it may leave something that a later call finds.
    pub fn keeps_state(&self) -> bool {
        self.http().is_none_or(HttpConnection::keeps_state)
    }

    pub fn is_open(&self) -> bool {
        match self {
            Self::Child(child) => child.is_running(),
            Self::Http(http) => !http.session.retired.is_cancelled(),
            Self::Sse(sse) => sse.is_open(),
        }
    }

    /// Has the next request open another session. Returns false for a child, which has none to lose.
    pub fn retire(&self) -> bool {
        match self {
            Self::Child(_) => return false,
            Self::Http(http) => http.session.retired.cancel(),
            Self::Sse(sse) => sse.retire(),
        }
        true
    }

    pub fn http(&self) -> Option<&HttpConnection> {
        if let Self::Http(http) = self { Some(http) } else { None }
    }

    /// Ends it, and waits a little for the server to learn that.
    pub async fn close(&self) {
        match self {
            Self::Child(child) => child.stop().await,
            Self::Http(http) => http.close().await,
            Self::Sse(sse) => sse.close(),
        }
    }
}
