//! One conversation with an MCP server, whichever transport carries it.

use std::sync::Arc;

use custody_evidence::Json;
use custody_settings::Protocol;

use super::child::{Child, Launcher};
use super::http::{Dialer, Remote};
use super::message::{Ask, Terms};
use crate::upstream::CallError;
use crate::upstream::endpoint::Acting;

/// What connections are opened to.
pub enum Server {
    Stdio(Launcher),
    Http(Dialer),
}

/// It ends when it is dropped.
pub enum Connection {
    Child(Child),
    Http(Remote),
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

impl Server {
    /// Without a `protocol`, the server is asked which era it speaks.
    pub async fn open(
        &self,
        protocol: Option<Protocol>,
        acting: Acting<'_>,
    ) -> Result<Arc<Connection>, Failure> {
        Ok(Arc::new(match self {
            Self::Stdio(launcher) => Connection::Child(launcher.start(protocol).await?),
            Self::Http(dialer) => Connection::Http(dialer.open(protocol, acting).await?),
        }))
    }

    pub fn dialer(&self) -> Option<&Dialer> {
        if let Self::Http(dialer) = self { Some(dialer) } else { None }
    }
}

impl Connection {
    pub async fn request(&self, ask: &Ask<'_>) -> Result<Json, Failure> {
        match self {
            Self::Child(child) => Ok(child.request(ask).await?),
            Self::Http(remote) => remote.request(ask).await,
        }
    }

    pub fn terms(&self) -> Terms {
        match self {
            Self::Child(child) => child.terms,
            Self::Http(remote) => remote.terms(),
        }
    }

    /// Whether one call on it may leave something that a later call finds.
    pub fn keeps_state(&self) -> bool {
        self.remote().is_none_or(Remote::keeps_state)
    }

    pub fn is_open(&self) -> bool {
        match self {
            Self::Child(child) => child.is_running(),
            Self::Http(remote) => remote.is_open(),
        }
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Self::Http(remote) = self { Some(remote) } else { None }
    }

    /// Ends it, and waits a little for the server to learn that.
    pub async fn close(&self) {
        match self {
            Self::Child(child) => child.stop().await,
            Self::Http(remote) => remote.close().await,
        }
    }
}
