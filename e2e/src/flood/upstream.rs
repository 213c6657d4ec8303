//! An upstream whose answers are as large and as slow as its caller likes.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path};
use axum::response::IntoResponse;
use axum::routing::post;
use futures_util::{FutureExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::REVISION;

/// Offers the MCP tool [`Bulk::TOOL`] and the REST tool [`Bulk::REST_TOOL`].
pub struct Bulk {
    url: String,
    calls: Arc<AtomicU64>,
    _stop: oneshot::Sender<()>,
}

/// What is read of a request. The rest, which may be large, is passed over.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Value,
    method: String,
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    arguments: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    delay_ms: u64,
    text_bytes: usize,
    value_bytes: usize,
    streamed: bool,
}

impl Bulk {
    /// Waits `delay_ms`, and answers with `text_bytes` of text and `value_bytes` of `[0],[0],...`.
    /// The answer is an event if `streamed`.
    pub const TOOL: &str = "bulk";
    /// Answers with `bytes` control characters, each of which takes six bytes in JSON.
    pub const REST_TOOL: &str = "bulk.rest";

    /// Serves on loopback until it is dropped. It has threads of its own, so that it is never behind.
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
        let url = format!("http://{}", listener.local_addr().expect("it has an address"));
        let calls = Arc::<AtomicU64>::default();
        let (of_mcp, of_rest) = (calls.clone(), calls.clone());
        let rest = async move |Path(bytes): Path<usize>| {
            of_rest.fetch_add(1, Ordering::Relaxed);
            ([("content-type", "text/plain")], body(repeated("\u{1}", bytes).collect()))
        };
        let routes = Router::new()
            .route("/mcp", post(async move |request: Bytes| answer(&of_mcp, request).await))
            .route("/rest/{bytes}", post(rest))
            .layer(DefaultBodyLimit::disable());
        let (stop, stopped) = oneshot::channel();
        let serve = async move {
            listener.set_nonblocking(true)?;
            let listener = TcpListener::from_std(listener)?;
            custody_plumbing::http::serve(listener, routes, None, stopped.map(drop)).await;
            io::Result::Ok(())
        };
        thread::spawn(|| {
            Runtime::new().and_then(|it| it.block_on(serve)).expect("the upstream serves")
        });
        Self { url, calls, _stop: stop }
    }

    /// Its entries for the `upstreams` of a `gateway.json`.
    pub fn upstreams(&self) -> [Value; 2] {
        let tool = json!({"name": Self::REST_TOOL, "method": "POST", "path": "/rest/{bytes}"});
        [
            json!({"name": "bulk", "url": format!("{}/mcp", self.url)}),
            json!({"name": "bulk-rest", "rest": {"baseUrl": self.url, "tools": [tool]}}),
        ]
    }

    /// How many calls have reached it.
    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }
}

async fn answer(calls: &AtomicU64, request: Bytes) -> impl IntoResponse + use<> {
    let read = tokio::task::spawn_blocking(move || serde_json::from_slice::<Message>(&request));
    let Message { id, method, params } = read.await.ok().and_then(Result::ok).unwrap_or_default();
    let Arguments { delay_ms, text_bytes, value_bytes, streamed } = params.arguments;
    let text = |text: String| vec![Bytes::from(text)];
    let result = match method.as_str() {
        "tools/call" => {
            calls.fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_millis(delay_ms)).await;
            let mut pieces = text(r#"{"content":[{"type":"text","text":""#.into());
            pieces.extend(repeated("word", text_bytes));
            pieces.push(r#""}],"structuredContent":{"rows":["#.into());
            pieces.extend(repeated("[0],", value_bytes).chain(["0]}}".into()]));
            pieces
        }
        "tools/list" => {
            text(json!({"tools": [{"name": Bulk::TOOL, "inputSchema": {}}]}).to_string())
        }
        _ => text(json!({"supportedVersions": [REVISION], "capabilities": {}}).to_string()),
    };
    let (media_type, before, after) = if streamed {
        ("text/event-stream", "data: ", "\n\n")
    } else {
        ("application/json", "", "")
    };
    let start = text(format!(r#"{before}{{"jsonrpc":"2.0","id":{id},"result":"#));
    ([("content-type", media_type)], body([start, result, text(format!("}}{after}"))].concat()))
}

/// About `bytes` of `unit`, as pieces that share one allocation.
fn repeated(unit: &str, bytes: usize) -> impl Iterator<Item = Bytes> + use<> {
    const PIECE: usize = 64 << 10;
    let (piece, bytes) = (Bytes::from(unit.repeat(PIECE / unit.len())), bytes - bytes % unit.len());
    (0..bytes).step_by(PIECE).map(move |sent| piece.slice(..PIECE.min(bytes - sent)))
}

fn body(pieces: Vec<Bytes>) -> Body {
    Body::from_stream(stream::iter(pieces.into_iter().map(Ok::<_, Infallible>)))
}
