//! Finds out whether a server that has refused a request still knows the session.
//!
//! MCP has a server answer 404 then. Real ones also answer 400, 401 or 500, or put an error in a 200,
//! and a proxy gives the same answers while the session is alive. Giving it up costs the caller its
//! state, so in doubt the server is asked.

use std::time::Duration;

use custody_evidence::Object;
use tokio::time::timeout;

use super::refusal::{Failure, Refusal};
use super::session::Session;
use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Purpose};
use crate::upstream::mcp::connection::RequestError;
use crate::upstream::mcp::message::{self, McpRequest};
use crate::wire::mcp;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// A caller sees this only if a new session is refused too.
const KEEP_SESSIONS: &str = "if the server has several replicas, have its load balancer keep each \
                             session on one of them, by a cookie or by the header Mcp-Session-Id";

impl Session {
    /// The error for a request that was refused. A session that is gone is retired.
    pub(super) async fn recover(&self, refusal: Refusal, actor: Actor<'_>) -> RequestError {
        let has_session = self.id.is_some();
        if refusal.is_stale(has_session) {
            return RequestError::Stale(match refusal.error {
                CallError::NotSent(cause) if has_session => CallError::NotSent(format!(
                    "it does not know the session that it gave us ({cause}); {KEEP_SESSIONS}"
                )),
                error => error,
            });
        }
        if refusal.is_suspect(has_session)
            && let Some(later) = self.retire_if_forgotten(actor).await
            && refusal.came_before_running(&later)
        {
            return RequestError::Stale(refusal.error);
        }
        RequestError::Other(refusal.error)
    }

    /// If the session is gone, retires it and returns how the server refuses requests in it.
    pub(super) async fn retire_if_forgotten(&self, actor: Actor<'_>) -> Option<Box<Refusal>> {
        let asking = async {
            let _alone = self.checking.lock().await;
            let refusal = self.refusal_of_listing(actor).await?;
            if refusal.blames_session() || self.retired.is_cancelled() {
                return Some(refusal);
            }
            // If a new session fails too, the server is down and may come back with this one. If it
            // works, the server may have come back just now.
            let mut fresh = self.sibling();
            let opened = fresh.initialize(actor).await;
            fresh.end();
            opened.ok()?;
            self.refusal_of_listing(actor).await
        };
        let refusal = timeout(CHECK_TIMEOUT, asking).await.ok()??;
        self.retired.cancel();
        Some(refusal)
    }

    /// A ping would not do, since servers answer it outside a session too.
    async fn refusal_of_listing(&self, actor: Actor<'_>) -> Option<Box<Refusal>> {
        let (id, list) = (message::next_id(), McpRequest::new(mcp::LIST, Object::new()));
        // It is sent as a call is, so that it follows no redirect that a call would not.
        let response = self.post(&list, id, Purpose::Message, actor).await.ok()?;
        match self.read(response, &list, id).await {
            Err(Failure::Refused(refusal)) if refusal.is_suspect(self.id.is_some()) => {
                Some(refusal)
            }
            _ => None,
        }
    }
}
