//! A legacy MCP server that requires sessions.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use custody_evidence::Json;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use tower::ServiceExt;
use url::Url;

use super::{Tools, listen};
use crate::wire::mcp::{self, meta};
use crate::{Channel, Front};

/// [`Tools`] as a server from before 2026-07-28, which insists on a session that it knows.
#[derive(Clone, Default)]
pub struct Legacy {
    pub sessions: Arc<Mutex<Vec<String>>>,
}

impl Legacy {
    pub async fn serve(&self, tools: Arc<Tools>) -> Url {
        let (legacy, inner) = (self.clone(), Front::new(tools).router(Channel::Loopback));
        let router =
            Router::new().route("/mcp", any(move |request| legacy.respond(inner, request)));
        listen(router).await.join("mcp").unwrap()
    }

    async fn respond(self, inner: Router, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let message = Json::parse(&body).unwrap_or_default();
        match head.headers.get("mcp-session-id") {
            None if message["method"] != mcp::INITIALIZE => {
                return StatusCode::BAD_REQUEST.into_response();
            }
            Some(session) if !self.sessions.lock().iter().any(|known| known == session) => {
                return StatusCode::NOT_FOUND.into_response();
            }
            Some(session) if head.method == Method::DELETE => {
                self.sessions.lock().retain(|known| known != session)
            }
            _ => assert!(message["params"]["_meta"].get(meta::VERSION).is_none()),
        }
        let response = inner.oneshot(Request::from_parts(head, Body::from(body))).await.unwrap();
        self.sessions
            .lock()
            .extend(response.headers().get("mcp-session-id").map(|id| id.to_str().unwrap().into()));
        response
    }
}
