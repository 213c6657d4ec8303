//! Where this service's `/mcp` differs from a gateway's: it has no sessions and no streams, and its
//! own answers to bad input.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::ACCEPT;
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use custody_evidence::Json;
use custody_protocol::RpcError;

use crate::gate::TurnedAway;
use crate::request_log::Seen;
use crate::{Service, json};

const SESSION: &str = "mcp-session-id";

pub async fn around(
    State(service): State<Arc<Service>>,
    request: Request,
    front: Next,
) -> Result<Response, TurnedAway> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(SESSION);
    head.headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    if head.method != Method::POST {
        return Ok(front.run(Request::from_parts(head, body)).await);
    }
    let body = service.admit(&head, body).await?;
    let seen = match Json::parse_to_depth(&body, service.options.limits.max_depth) {
        Ok(message) => Seen::message(&message),
        Err(error) => return Ok(json(&RpcError::unparsable(error.to_string()).into_response())),
    };
    let (mut head, answer) = front.run(Request::from_parts(head, body.into())).await.into_parts();
    let answer = to_bytes(answer, usize::MAX).await.unwrap_or_default();
    head.headers.remove(SESSION);
    head.extensions.insert(
        seen.with_result(&Json::parse(&answer).unwrap_or_default()["result"]["structuredContent"]),
    );
    Ok(Response::from_parts(head, Body::from(answer)))
}
