//! Logs one JSON line for each request, without any address, header, body or receipt digest.

use std::io::{self, Write};

use axum::extract::{MatchedPath, Request};
use axum::middleware::Next;
use axum::response::Response;
use custody_evidence::{Json, Time, object};

use crate::tool_definitions::TOOLS;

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

/// What a handler adds to the log line. Only the client's name and version are free text.
#[derive(Clone, Default)]
pub struct LogFields {
    rpc_method: Option<&'static str>,
    tool: Option<&'static str>,
    verdict: Json,
    producer: Option<&'static str>,
    client_name: Option<String>,
    client_version: Option<String>,
}

impl LogFields {
    /// The fields that come from an MCP message.
    pub fn message(message: &Json) -> Self {
        let params = &message["params"];
        let client = params
            .get("clientInfo")
            .unwrap_or(&params["_meta"]["io.modelcontextprotocol/clientInfo"]);
        let clipped =
            |key| client[key].as_str().map(|text| text.chars().take(MAX_CLIENT_CHARS).collect());
        Self {
            rpc_method: message["method"].as_str().map(|method| allowlisted(method, METHODS)),
            tool: params["name"]
                .as_str()
                .map(|name| allowlisted(name, TOOLS.iter().map(|tool| tool.name))),
            client_name: clipped("name"),
            client_version: clipped("version"),
            ..Self::default()
        }
    }

    /// Adds the fields that come from a check's result.
    pub fn with_result(self, result: &Json) -> Self {
        let family =
            |producer: &str| allowlisted(producer.split(' ').next().unwrap_or_default(), PRODUCERS);
        Self {
            verdict: result.get("verdict").unwrap_or(&result["classification"]).clone(),
            producer: result["summary"]["producer"].as_str().map(family),
            ..self
        }
    }
}

fn allowlisted(word: &str, words: impl IntoIterator<Item = &'static str>) -> &'static str {
    words.into_iter().find(|allowed| *allowed == word).unwrap_or("other")
}

pub async fn middleware(request: Request, next: Next) -> Response {
    let route =
        request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let method = allowlisted(request.method().as_str(), HTTP_METHODS);
    let mut response = next.run(request).await;
    let fields = response.extensions_mut().remove::<LogFields>().unwrap_or_default();
    let line = object! {
        "time": Time::now(),
        "route": route,
        "method": method,
        "status": u32::from(response.status().as_u16()),
        "rpc_method": fields.rpc_method,
        "tool": fields.tool,
        "verdict": fields.verdict,
        "producer": fields.producer,
        "client_name": fields.client_name,
        "client_version": fields.client_version,
    };
    // A closed standard output must not fail the request.
    writeln!(io::stdout(), "{line}").ok();
    response
}
