//! An HTTP server that keeps every request, and answers it with JSON.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Uri};
use axum::{Json, Router};
use serde_json::Value;
use tokio::net::TcpListener;

#[derive(Clone, Debug)]
pub struct Seen {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Recorder {
    pub port: u16,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Recorder {
    pub async fn start(respond: impl Fn(&Seen) -> Value + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let recorder = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let (seen, respond) = (recorder.seen.clone(), Arc::new(respond));
        let handler = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let request = Seen { uri, headers, body };
            seen.lock().unwrap().push(request.clone());
            Json(respond(&request))
        };
        let router = Router::new().fallback(handler);
        tokio::spawn(custody_plumbing::http::serve(listener, router, None, std::future::pending()));
        recorder
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The requests for `path` so far.
    pub fn seen(&self, path: &str) -> Vec<Seen> {
        self.seen.lock().unwrap().iter().filter(|seen| seen.uri.path() == path).cloned().collect()
    }
}
