//! One JSON line for each request. It never holds an address, a header, a body or a receipt's digest.

use std::io::{self, Write};

use axum::extract::{MatchedPath, Request};
use axum::middleware::Next;
use axum::response::Response;
use custody_evidence::{Json, Time, object};

use crate::definitions::TOOLS;

const METHODS: [&str; 6] = [
    "initialize",
    "notifications/initialized",
    "ping",
    "server/discover",
    "tools/call",
    "tools/list",
];
const HTTP_METHODS: [&str; 6] = ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"];
const PRODUCERS: [&str; 3] = ["custody-attest", "bernstein-attest", "bernstein"];
const MAX_CLIENT_CHARS: usize = 64;

/// What a handler learned of a request. But for the client's name, all are words of our own.
#[derive(Clone, Default)]
pub struct Seen {
    rpc_method: Option<&'static str>,
    tool: Option<&'static str>,
    verdict: Json,
    producer: Option<&'static str>,
    client_name: Option<String>,
    client_version: Option<String>,
}

impl Seen {
    /// What an MCP message shows.
    pub fn message(message: &Json) -> Self {
        let params = &message["params"];
        let client = params
            .get("clientInfo")
            .unwrap_or(&params["_meta"]["io.modelcontextprotocol/clientInfo"]);
        let clipped =
            |key| client[key].as_str().map(|text| text.chars().take(MAX_CLIENT_CHARS).collect());
        Self {
            rpc_method: message["method"].as_str().map(|method| known(method, METHODS)),
            tool: params["name"]
                .as_str()
                .map(|name| known(name, TOOLS.iter().map(|tool| tool.name))),
            client_name: clipped("name"),
            client_version: clipped("version"),
            ..Self::default()
        }
    }

    /// Adds what a check's result shows.
    pub fn with_result(self, result: &Json) -> Self {
        let family =
            |producer: &str| known(producer.split(' ').next().unwrap_or_default(), PRODUCERS);
        Self {
            verdict: result.get("verdict").unwrap_or(&result["classification"]).clone(),
            producer: result["summary"]["producer"].as_str().map(family),
            ..self
        }
    }
}

fn known(word: &str, words: impl IntoIterator<Item = &'static str>) -> &'static str {
    words.into_iter().find(|known| *known == word).unwrap_or("other")
}

pub async fn around(request: Request, next: Next) -> Response {
    let route =
        request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let method = known(request.method().as_str(), HTTP_METHODS);
    let mut response = next.run(request).await;
    let seen = response.extensions_mut().remove::<Seen>().unwrap_or_default();
    let line = object! {
        "time": Time::now(),
        "route": route,
        "method": method,
        "status": u32::from(response.status().as_u16()),
        "rpc_method": seen.rpc_method,
        "tool": seen.tool,
        "verdict": seen.verdict,
        "producer": seen.producer,
        "client_name": seen.client_name,
        "client_version": seen.client_version,
    };
    // A log that nobody reads is no reason to fail a check.
    writeln!(io::stdout(), "{line}").ok();
    response
}
