//! A minimal MCP client. It sends one request at a time, and returns the response unchanged.

use custody_plumbing::http;
use reqwest::StatusCode;
use serde_json::{Value, json};

/// The revision of MCP that [`Agent`] speaks.
pub const REVISION: &str = "2026-07-28";

/// A client that calls a gateway over HTTP.
#[derive(Clone)]
pub struct Agent {
    client: reqwest::Client,
    url: String,
    bearer: String,
}

/// A tool's result.
#[derive(Clone, Debug)]
pub struct Answer(pub Value);

impl Agent {
    /// An agent that shows `bearer` to the MCP endpoint at `url`.
    pub fn new(url: impl Into<String>, bearer: impl Into<String>) -> Self {
        Self { client: client(), url: url.into(), bearer: bearer.into() }
    }

    /// Calls a tool, which may fail or be denied.
    pub async fn call(&self, tool: &str, arguments: Value) -> Answer {
        self.call_with(json!({"name": tool, "arguments": arguments})).await
    }

    /// Calls a tool with these `params`, which may hold `_meta`.
    pub async fn call_with(&self, params: Value) -> Answer {
        let (status, mut body) =
            self.request("tools/call", params).await.expect("the gateway answers");
        assert!(status.is_success() && body["result"].is_object(), "{status} {body}");
        Answer(body["result"].take())
    }

    /// The response to a request with any method.
    pub async fn response(&self, method: &str, params: Value) -> Value {
        self.request(method, params).await.expect("the gateway answers").1
    }

    /// The names of the tools that it is shown.
    pub async fn tools(&self) -> Vec<String> {
        let (_, body) = self.request("tools/list", json!({})).await.expect("the gateway answers");
        let tools = body["result"]["tools"].as_array().unwrap_or_else(|| panic!("no list: {body}"));
        tools.iter().filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect()
    }

    /// The message of the 403 that it gets, if it gets one.
    pub async fn refusal(&self) -> Option<String> {
        let (status, body) =
            self.request("tools/list", json!({})).await.expect("the gateway answers");
        body["error"]["message"]
            .as_str()
            .filter(|_| status == StatusCode::FORBIDDEN)
            .map(str::to_owned)
    }

    /// Sends one request, and returns the status and the last message of the answer.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
    ) -> reqwest::Result<(StatusCode, Value)> {
        let mut request = (self.client.post(&self.url).bearer_auth(&self.bearer))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", REVISION)
            .header("mcp-method", method);
        if let Some(name) = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str()) {
            request = request.header("mcp-name", name);
        }
        let response = request.json(&message(method, params)).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        let last =
            text.lines().filter_map(|line| line.strip_prefix("data:")).next_back().unwrap_or(&text);
        Ok((status, serde_json::from_str(last).unwrap_or(Value::Null)))
    }
}

/// A modern JSON-RPC request.
pub fn message(method: &str, mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = REVISION.into();
    let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    if capabilities.is_null() {
        *capabilities = json!({});
    }
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

/// The text at `url`.
pub async fn fetch(url: &str) -> String {
    let response = client().get(url).send().await.expect("the server answers");
    response.text().await.expect("the answer is text")
}

pub(crate) fn client() -> reqwest::Client {
    let builder = http::client(None).expect("there is no CA to refuse");
    builder.no_proxy().build().expect("a client can be built")
}

impl Answer {
    /// The first text item.
    pub fn text(&self) -> &str {
        self.0["content"][0]["text"].as_str().unwrap_or_default()
    }

    /// Whether the tool failed or was refused.
    pub fn is_error(&self) -> bool {
        self.0["isError"] == true
    }

    /// The id of its receipt.
    pub fn receipt(&self) -> &str {
        self.0["_meta"]["agent-custody/receipt"]
            .as_str()
            .unwrap_or_else(|| panic!("no receipt: {}", self.0))
    }

    /// Whether its receipt waits in the outbox.
    pub fn is_log_pending(&self) -> bool {
        self.0["_meta"]["agent-custody/log-pending"] == true
    }
}
