//! A client of MCP 2025-11-25.

use custody_e2e::Site;
use reqwest::{Response, StatusCode};
use serde_json::{Value, json};

use super::REFUND;

#[derive(Clone)]
pub struct Legacy {
    pub bearer: String,
    pub session: String,
}

impl Legacy {
    pub async fn open(url: &str, bearer: &str) -> Self {
        Self::open_with(url, bearer, json!({"elicitation": {}})).await
    }

    pub async fn open_with(url: &str, bearer: &str, capabilities: Value) -> Self {
        let mut client = Self { bearer: bearer.into(), session: String::new() };
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities});
        let opened =
            client.post(url, json!({"id": 0, "method": "initialize", "params": params})).await;
        client.session = opened.headers()["mcp-session-id"].to_str().unwrap().into();
        client
    }

    pub async fn post(&self, url: &str, mut message: Value) -> Response {
        message["jsonrpc"] = "2.0".into();
        let client = custody_plumbing::http::client(None).unwrap().build().unwrap();
        let mut request = (client.post(url).bearer_auth(&self.bearer).json(&message))
            .header("accept", "application/json, text/event-stream");
        if !self.session.is_empty() {
            request = request.header("mcp-session-id", &self.session);
        }
        request.send().await.unwrap()
    }

    pub async fn call(&self, url: &str, name: &str, arguments: Value) -> Response {
        let params = json!({"name": name, "arguments": arguments});
        self.post(url, json!({"id": 1, "method": "tools/call", "params": params})).await
    }

    /// The first message that answers a request.
    pub async fn request(&self, url: &str, method: &str, params: Value) -> Value {
        next(&mut self.post(url, json!({"id": 1, "method": method, "params": params})).await).await
    }

    /// Opens the stream of notifications.
    pub async fn listen(&self, url: &str) -> Response {
        let client = custody_plumbing::http::client(None).unwrap().build().unwrap();
        let request =
            client.get(url).bearer_auth(&self.bearer).header("accept", "text/event-stream");
        request.header("mcp-session-id", &self.session).send().await.unwrap()
    }

    pub async fn cancel(&self, url: &str) {
        let message = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
        assert_eq!(self.post(url, message).await.status(), StatusCode::ACCEPTED);
    }

    /// The same session in the hands of another agent.
    pub fn stranger(&self, site: &mut Site) -> Self {
        let mut claims = Site::claims(&["echo", REFUND]);
        claims.agent = "other".into();
        site.grant_claims(claims);
        Self { bearer: site.bearer.clone(), ..self.clone() }
    }
}

/// The next message of a response, whether it is a stream or not.
pub async fn next(response: &mut Response) -> Value {
    let mut text = String::new();
    loop {
        text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
        let mut lines = text.lines().map(|line| line.trim_start_matches("data:"));
        if let Some(message) = lines.find_map(|line| serde_json::from_str(line).ok()) {
            return message;
        }
    }
}

pub fn text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap()
}
