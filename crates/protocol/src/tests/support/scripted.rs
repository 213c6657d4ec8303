//! A legacy MCP server with sessions, whose every answer a test can replace.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use custody_evidence::{Json, object};
use futures_util::{Stream, StreamExt};
use http::StatusCode;
use parking_lot::Mutex;
use uuid::Uuid;

use super::{RecordedRequest, RecordingServer, connect, mcp};
use crate::upstream::Upstreams;
use crate::wire::mcp::{CALL, DISCOVER, INITIALIZE, LIST};

pub const INITIALIZED: &str = r#"{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}"#;
pub const ONE_TOOL: &str = r#"{"tools":[{"name":"t"}]}"#;

/// Its tool `t` answers with the id of the call's session.
pub struct ScriptedServer {
    pub recorder: RecordingServer,
    pub sessions: OpenSessions,
}

#[derive(Clone, Default)]
pub struct OpenSessions(Arc<Mutex<Vec<String>>>);

impl OpenSessions {
    pub fn forget_all(&self) {
        self.0.lock().clear();
    }

    /// Whether the request names a session that is not open.
    pub fn lack(&self, seen: &RecordedRequest) -> bool {
        seen.header("mcp-session-id").is_some_and(|id| !self.0.lock().iter().any(|it| it == id))
    }

    /// The answer of a server that keeps to the specification.
    pub fn answer(&self, seen: &RecordedRequest) -> Response {
        match seen.json()["method"].as_str() {
            _ if self.lack(seen) => StatusCode::NOT_FOUND.into_response(),
            _ if seen.line.starts_with("GET") => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            Some(DISCOVER) => StatusCode::BAD_REQUEST.into_response(),
            Some(INITIALIZE) => {
                let id = Uuid::new_v4().to_string();
                self.0.lock().push(id.clone());
                ([("mcp-session-id", id)], seen.reply(INITIALIZED)).into_response()
            }
            Some(LIST) => seen.reply(ONE_TOOL),
            Some(CALL) => {
                seen.reply(&object! {"session": seen.header("mcp-session-id")}.to_compact())
            }
            _ => StatusCode::ACCEPTED.into_response(),
        }
    }
}

impl ScriptedServer {
    /// Where `script` has no answer, the server keeps to the specification.
    pub async fn start(
        script: impl Fn(&RecordedRequest, &OpenSessions) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let (sessions, script) = (OpenSessions::default(), Arc::new(script));
        let open = sessions.clone();
        let answer =
            move |seen: &RecordedRequest| script(seen, &open).unwrap_or_else(|| open.answer(seen));
        Self { recorder: RecordingServer::start(answer).await, sessions }
    }

    /// A server whose calls `on_call` answers.
    pub async fn on_call(
        on_call: impl Fn(&RecordedRequest) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::start(move |seen, _| seen.is(CALL).then(|| on_call(seen))).await
    }

    pub async fn connect(&self) -> Upstreams {
        connect(&[mcp("u", &self.recorder.url.join("mcp").unwrap())]).await
    }

    /// The requests of this method that have arrived.
    pub fn received(&self, method: &str) -> Vec<RecordedRequest> {
        self.recorder.all().into_iter().filter(|seen| seen.is(method)).collect()
    }
}

impl RecordedRequest {
    pub fn is(&self, method: &str) -> bool {
        self.json()["method"] == method
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    /// `text`, with this request's id in place of each `$id`.
    pub fn fill_in(&self, text: &str) -> String {
        text.replace("$id", &self.json()["id"].to_compact())
    }

    pub fn arguments(&self) -> Json {
        self.json()["params"]["arguments"].clone()
    }
}

pub fn with_status(status: u16, rest: impl IntoResponse) -> Response {
    (StatusCode::from_u16(status).unwrap(), rest).into_response()
}

pub fn event_stream(chunks: impl Stream<Item = String> + Send + 'static) -> Response {
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    ([("content-type", "text/event-stream")], body).into_response()
}

pub fn events(text: String) -> Response {
    event_stream(futures_util::stream::iter([text]))
}
