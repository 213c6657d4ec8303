//! An HTTP server that records its requests.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use custody_evidence::{Json, Object};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use url::Url;

use super::{listen, parse};
use crate::front::json;
use crate::wire::rpc;

#[derive(Clone)]
pub struct RecordedRequest {
    /// Such as `GET /path?query`.
    pub line: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl RecordedRequest {
    pub fn json(&self) -> Json {
        Json::parse(&self.body).unwrap_or_default()
    }

    /// The JSON-RPC response to this request.
    pub fn response(&self, result: &str) -> Object {
        rpc::response(self.json()["id"].clone(), Ok(parse(result)))
    }

    pub fn reply(&self, result: &str) -> Response {
        json(StatusCode::OK, &self.response(result))
    }
}

/// A server that remembers every request and answers as it is told.
pub struct RecordingServer {
    pub url: Url,
    seen: Arc<Mutex<Vec<RecordedRequest>>>,
}

impl RecordingServer {
    pub async fn start<R: IntoResponse>(
        answer: impl Fn(&RecordedRequest) -> R + Clone + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::<Mutex<Vec<RecordedRequest>>>::default();
        let record = seen.clone();
        let handler = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body =
                String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap().into())
                    .unwrap();
            let request = RecordedRequest {
                line: format!("{} {}", head.method, head.uri),
                headers: head.headers,
                body,
            };
            record.lock().push(request.clone());
            answer(&request).into_response()
        };
        Self { url: listen(Router::new().fallback(handler)).await, seen }
    }

    pub fn all(&self) -> Vec<RecordedRequest> {
        self.seen.lock().clone()
    }

    pub fn last(&self) -> RecordedRequest {
        self.all().pop().unwrap()
    }
}
