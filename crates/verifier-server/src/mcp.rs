//! Middleware for `/mcp` that disables sessions and streams, and applies this service's limits.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::ACCEPT;
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use custody_evidence::Json;
use custody_protocol::RpcError;

use crate::limits::Rejection;
use crate::request_log::LogFields;
use crate::{Service, json};

const SESSION: &str = "mcp-session-id";

pub async fn middleware(
    State(service): State<Arc<Service>>,
    request: Request,
    front: Next,
) -> Result<Response, Rejection> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(SESSION);
    head.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    if head.method != Method::POST {
        return Ok(front.run(Request::from_parts(head, body)).await);
    }
    let body = service.admit(&head, body).await?;
    let fields = match Json::parse_to_depth(&body, service.options.limits.max_depth) {
        Ok(message) => LogFields::message(&message),
        Err(error) => return Ok(json(&RpcError::unparsable(error.to_string()).into_response())),
    };
    let (mut head, answer) = front.run(Request::from_parts(head, body.into())).await.into_parts();
    let answer = to_bytes(answer, usize::MAX).await.unwrap_or_default();
    head.headers.remove(SESSION);
    let message = Json::parse(&answer).unwrap_or_default();
    head.extensions.insert(fields.with_result(&message["result"]["structuredContent"]));
    Ok(Response::from_parts(head, Body::from(answer)))
}
