//! A raw MCP client for either era.

use axum::body::Body;
use custody_evidence::{Json, Object, object};
use http::{Method, StatusCode};
use url::Url;

use super::object;
use crate::wire::headers::{EVENTS, has_type};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc;
use crate::wire::sse::Events;

pub fn request(method: Method, url: &Url) -> reqwest::RequestBuilder {
    custody_plumbing::http::client(None).unwrap().build().unwrap().request(method, url.clone())
}

/// An MCP client that exposes the HTTP exchange. With a session it is a legacy one.
#[derive(Clone)]
pub struct Agent {
    pub url: Url,
    pub token: &'static str,
    pub session: Option<String>,
}

impl Agent {
    pub fn modern(url: &Url) -> Self {
        Self { url: url.clone(), token: "alice", session: None }
    }

    pub async fn legacy(url: &Url, capabilities: &str) -> Self {
        let params =
            object! {"protocolVersion": "2025-06-18", "capabilities": object(capabilities)};
        let response = Self::modern(url)
            .raw(rpc::request(0, mcp::INITIALIZE, params).to_compact())
            .send()
            .await
            .unwrap();
        let session = Some(response.headers()["mcp-session-id"].to_str().unwrap().into());
        assert_eq!(
            TestResponse::from(response).last().await["result"]["protocolVersion"],
            "2025-06-18"
        );
        Self { session, ..Self::modern(url) }
    }

    pub async fn of_both_eras(url: &Url) -> [Self; 2] {
        [Self::modern(url), Self::legacy(url, "{}").await]
    }

    fn start(&self, method: Method) -> reqwest::RequestBuilder {
        let request = request(method, &self.url)
            .bearer_auth(self.token)
            .header("accept", "application/json, text/event-stream");
        self.session
            .iter()
            .fold(request, |request, session| request.header("mcp-session-id", session))
    }

    pub fn raw(&self, body: impl Into<String>) -> reqwest::RequestBuilder {
        self.start(Method::POST).header("content-type", "application/json").body(body.into())
    }

    /// A request with the id 1, and whatever else this era asks for.
    pub fn prepare(&self, method: &str, params: &str) -> reqwest::RequestBuilder {
        let mut params = object(params);
        if self.session.is_some() {
            return self.raw(rpc::request(1, method, params).to_compact());
        }
        params.child("_meta").insert(meta::VERSION, mcp::MODERN);
        params.child("_meta").insert(meta::CAPABILITIES, object! {"elicitation": Object::new()});
        let name = params["name"].as_str().unwrap_or_default().to_owned();
        let request = self.raw(rpc::request(1, method, params).to_compact());
        request
            .header("mcp-protocol-version", mcp::MODERN)
            .header("mcp-method", method)
            .header("mcp-name", name)
    }

    pub async fn send(&self, method: &str, params: &str) -> TestResponse {
        TestResponse::to(self.prepare(method, params)).await
    }

    pub async fn result(&self, method: &str, params: &str) -> Json {
        let response = self.send(method, params).await.last().await;
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    /// Starts a call of `wait`, and returns once its progress shows that it runs.
    pub async fn start_waiting(&self, tag: usize) -> TestResponse {
        let params = format!(
            r#"{{"name":"wait","arguments":{{"tag":{tag}}},"_meta":{{"progressToken":"p"}}}}"#
        );
        let mut answer = self.send(mcp::CALL, &params).await;
        let progress = answer.next().await.unwrap();
        assert_eq!(
            progress["params"],
            Json::from(object! {"progress": 1, "message": tag, "progressToken": "p"})
        );
        answer
    }

    pub async fn cancel(&self) {
        let message = rpc::notification(mcp::CANCELLED, object! {"requestId": 1});
        assert_eq!(
            TestResponse::to(self.raw(message.to_compact())).await.status,
            StatusCode::ACCEPTED
        );
    }

    pub async fn subscribe(&self) -> TestResponse {
        if self.session.is_some() {
            return TestResponse::to(self.start(Method::GET)).await;
        }
        let mut answer =
            self.send(mcp::LISTEN, r#"{"notifications":{"toolsListChanged":true}}"#).await;
        assert_eq!(answer.next().await.unwrap()["method"], mcp::ACKNOWLEDGED);
        answer
    }
}

/// The messages of a response, whether it is a stream or not.
pub struct TestResponse {
    pub status: StatusCode,
    pub headers: http::HeaderMap,
    single: Option<Body>,
    events: Option<Events>,
}

impl From<reqwest::Response> for TestResponse {
    fn from(response: reqwest::Response) -> Self {
        let (head, body) = http::Response::from(response).map(Body::new).into_parts();
        let (single, events) = match has_type(&head.headers, EVENTS) {
            true => (None, Some(Events::new(body, 1 << 20))),
            false => (Some(body), None),
        };
        Self { status: head.status, headers: head.headers, single, events }
    }
}

impl TestResponse {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        request.send().await.unwrap().into()
    }

    pub async fn next(&mut self) -> Option<Json> {
        let bytes = match self.single.take() {
            Some(body) => axum::body::to_bytes(body, usize::MAX).await.unwrap().into(),
            None => self.events.as_mut()?.next().await.unwrap()?.data.bytes().to_vec(),
        };
        Some(Json::parse(bytes).unwrap())
    }

    pub async fn all(mut self) -> Vec<Json> {
        let mut messages = Vec::new();
        while let Some(message) = self.next().await {
            messages.push(message);
        }
        messages
    }

    pub async fn last(self) -> Json {
        self.all().await.pop().unwrap()
    }

    /// The HTTP status, the error's code and its message.
    pub async fn error(self) -> (u16, i64, String) {
        let status = self.status.as_u16();
        let response = self.last().await;
        let error = response.get("error").unwrap_or_else(|| panic!("{response}"));
        (status, error["code"].as_i64().unwrap(), error["message"].as_str().unwrap().into())
    }
}
