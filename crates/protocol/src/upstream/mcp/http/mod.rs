//! MCP over Streamable HTTP: finding out the server's era, and keeping a session with it.

mod session;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use custody_evidence::{Digest, Json, Secret};
use custody_policy::settings;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use self::session::{Failure, Session};
use super::message::Ask;
use crate::Limits;
use crate::upstream::CallError;
use crate::upstream::backend::Backoff;
use crate::upstream::endpoint::{Acting, Endpoint};
use crate::upstream::oauth::MAX_SUBJECTS;
use crate::wire::mcp;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Http {
    endpoint: Arc<Endpoint>,
    stale: Arc<Notify>,
    /// One for everybody, unless the server sees each caller as themselves: it then ties a session
    /// to its user. Such sessions are kept by the hash of the caller's token.
    sessions: Mutex<HashMap<Option<Digest>, Arc<Session>>>,
    connecting: tokio::sync::Mutex<()>,
    connected: Notify,
}

impl Http {
    pub fn new(
        endpoint: &settings::Endpoint,
        limits: Limits,
        stale: Arc<Notify>,
    ) -> Result<Self, String> {
        Ok(Self {
            endpoint: Arc::new(Endpoint::new(endpoint, limits)?),
            stale,
            sessions: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
            connected: Notify::new(),
        })
    }

    /// Sends a request, and sends it once more if the server turned it away for a stale session.
    pub async fn request(&self, ask: &Ask<'_>) -> Result<Json, CallError> {
        let owner = self.endpoint.subject(ask.acting()).map(Secret::hash);
        let mut first_try = true;
        loop {
            let session = match self.session(owner) {
                Some(session) => session,
                None => Box::pin(self.connect(owner, ask.acting()))
                    .await
                    .map_err(CallError::before_call)?,
            };
            let error = match session.request(ask).await {
                Ok(result) => return Ok(result),
                // A server that has changed era can refuse a listing in any number of ways.
                Err(Failure::Other(error @ CallError::Rpc(_))) if ask.method == mcp::LIST => error,
                Err(Failure::Stale(error)) => error.before_call(),
                Err(Failure::Other(error)) => return Err(error),
            };
            self.sessions.lock().retain(|_, kept| !Arc::ptr_eq(kept, &session));
            session.retired.cancel();
            if !std::mem::take(&mut first_try) {
                return Err(error);
            }
        }
    }

    fn session(&self, owner: Option<Digest>) -> Option<Arc<Session>> {
        self.sessions.lock().get(&owner).cloned()
    }

    async fn connect(
        &self,
        owner: Option<Digest>,
        acting: Acting<'_>,
    ) -> Result<Arc<Session>, CallError> {
        let handshake = async {
            let _alone = self.connecting.lock().await;
            if let Some(session) = self.session(owner) {
                return Ok(session);
            }
            let session =
                Arc::new(Session::open(self.endpoint.clone(), self.stale.clone(), acting).await?);
            let mut sessions = self.sessions.lock();
            if sessions.len() > MAX_SUBJECTS {
                sessions.retain(|owner, _| owner.is_none());
            }
            sessions.insert(owner, session.clone());
            self.connected.notify_one();
            Ok(session)
        };
        let silent = || {
            CallError::NotSent(format!(
                "it did not answer the handshake within {HANDSHAKE_TIMEOUT:?}"
            ))
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await.map_err(|_| silent())?
    }

    pub async fn close(&self) {
        let session = self.sessions.lock().remove(&None);
        if let Some(farewell) = session.and_then(|session| session.end()) {
            timeout(FAREWELL_TIMEOUT, farewell).await.ok();
        }
    }

    /// Holds a stream open on which the server announces changes, whenever it offers one.
    pub async fn listen(&self) {
        let mut backoff = Backoff::default();
        loop {
            let Some(session) = self.session(None) else {
                self.connected.notified().await;
                continue;
            };
            session.retired.run_until_cancelled(session.listen()).await;
            // The server may have gone, or come back with other tools.
            self.stale.notify_one();
            backoff.wait().await;
        }
    }
}
