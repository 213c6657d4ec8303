//! A trivial upstream that answers MCP, REST and A2A. It runs as a process of its own.

use std::process::Command;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use custody_e2e::{REVISION, Server};
use custody_evidence::{Json, Object, Secret, object};
use tokio::net::TcpListener;

use crate::varied;

/// How many tools it offers, named by [`tool`].
pub const TOOLS: usize = 100;
/// The customer of the standard call, who always gets the same answer.
pub const CUSTOMER: &str = "cust_123";
/// The URI of its one resource.
pub const RESOURCE: &str = "refunds://latest";
/// The revision of MCP that it speaks in a session.
pub const LEGACY: &str = "2025-11-25";
/// The header that names a session.
pub const SESSION: &str = "mcp-session-id";
const REFUND: &str = r#"{"id":"re_3PqL2x9KdTn4Vw8Z","object":"refund","amount":2500,"currency":"usd","charge":"ch_3PqL2x9KdTn4Vw8Z","status":"succeeded"}"#;

pub struct Upstream(Server);

impl Upstream {
    pub fn start() -> anyhow::Result<Self> {
        Ok(Self(Server::start(Command::new(std::env::current_exe()?).arg("--serve-upstream"))))
    }

    pub fn port(&self) -> u16 {
        self.0.port()
    }

    pub fn url(&self, path: &str) -> String {
        self.0.url(path)
    }
}

pub fn tool(number: usize) -> String {
    format!("refund.{number}")
}

pub async fn serve() -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let interface = object! { "url": format!("http://{address}/a2a"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0" };
    let card = object! { "name": "bench", "supportedInterfaces": vec![interface] }.to_compact();
    let routes = Router::new()
        .route("/mcp", post(answer))
        .route("/resources", post(answer_with_resources))
        .route("/sessions", post(answer_in_session))
        .route("/a2a", post(answer))
        .route("/rest", post(async |_: Bytes| json(REFUND.to_owned())))
        .route("/.well-known/agent-card.json", get(async move || json(card)))
        .layer(DefaultBodyLimit::disable());
    println!("{address}");
    custody_plumbing::http::serve(listener, routes, None, std::future::pending()).await;
    Ok(())
}

/// Answers as a legacy server that serves nothing outside a session.
async fn answer_in_session(headers: HeaderMap, body: Bytes) -> Response {
    if headers.contains_key(SESSION) {
        return answer(body).await.into_response();
    }
    let request = Json::parse(body).unwrap_or_default();
    if request["method"] != "initialize" {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let result = object! { "protocolVersion": LEGACY };
    ([(SESSION, Secret::generate().expose())], respond(&request, result)).into_response()
}

/// Answers as a server that has one resource and no tools.
async fn answer_with_resources(body: Bytes) -> impl IntoResponse {
    let request = Json::parse(body).unwrap_or_default();
    let result = match request["method"].as_str() {
        Some("resources/read") => {
            object! { "contents": vec![object! { "uri": RESOURCE, "text": REFUND }], "resultType": "complete" }
        }
        Some("resources/list") => {
            object! { "resources": vec![object! { "uri": RESOURCE, "name": "latest" }] }
        }
        Some("resources/templates/list") => object! { "resourceTemplates": Vec::<Json>::new() },
        Some("tools/list") => object! { "tools": Vec::<Json>::new() },
        _ => discovery("resources"),
    };
    respond(&request, result)
}

async fn answer(body: Bytes) -> impl IntoResponse {
    let request = Json::parse(body).unwrap_or_default();
    let result = match request["method"].as_str() {
        Some("tools/call") => call(&request["params"]["arguments"]).await,
        Some("tools/list") => {
            let definition = |number| object! { "name": tool(number), "inputSchema": object! { "type": "object" } };
            object! { "tools": Json::from_iter((0..TOOLS).map(definition)) }
        }
        Some("SendMessage") => {
            object! { "message": object! { "messageId": "m", "role": "ROLE_AGENT", "parts": vec![object! { "text": REFUND }] } }
        }
        _ => discovery("tools"),
    };
    respond(&request, result)
}

fn discovery(capability: &str) -> Object {
    object! { "supportedVersions": vec![REVISION], "capabilities": Object::new().with(capability, Object::new()) }
}

fn respond(request: &Json, result: Object) -> impl IntoResponse + use<> {
    json(object! { "jsonrpc": "2.0", "id": &request["id"], "result": result }.to_compact())
}

/// `delay_ms` makes it slow. `text_bytes` and `rows` make its result large, as prose or as structure.
/// `listing_bytes` makes it a list of varied refunds.
async fn call(args: &Json) -> Object {
    if let Some(delay) = args["delay_ms"].as_u64() {
        tokio::time::sleep(Duration::from_millis(delay)).await;
    }
    let line = "A line of a long document, such as a tool reads from a file.\n";
    let padding = line.repeat(args["text_bytes"].as_u64().unwrap_or(0) as usize / line.len());
    let row = |n| object! { "id": n, "name": "a row of a table", "score": 7 };
    let rows =
        args["rows"].as_u64().map(|count| object! { "rows": Json::from_iter((0..count).map(row)) });
    text_result(padding + &text(args)).with_some("structuredContent", rows)
}

fn text(args: &Json) -> String {
    if let Some(bytes) = args["listing_bytes"].as_u64() {
        return varied::listing(bytes as usize);
    }
    match (args["amount"].as_u64(), args["currency"].as_str()) {
        (Some(amount), Some(currency)) if args["customer_id"] != CUSTOMER => {
            varied::refund(amount, currency).to_string()
        }
        _ => REFUND.to_owned(),
    }
}

/// A tool's result that holds only `text`.
pub fn text_result(text: String) -> Object {
    object! { "content": vec![object! { "type": "text", "text": text }], "resultType": "complete" }
}

fn json(body: String) -> impl IntoResponse {
    ([("content-type", "application/json")], body)
}
