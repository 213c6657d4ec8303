//! Enforces the rate limit and the body size limit before anything is verified.

use std::net::SocketAddr;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use custody_evidence::object;
use custody_plumbing::http::{BodyError, client_address, network, read_request};
use custody_plumbing::throttle::Rate;
use custody_protocol::RpcError;

use crate::{Service, json};

const MINUTE: Duration = Duration::from_secs(60);
const TOO_LARGE: i64 = -32001;

/// Why a request is rejected.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error(
        "more than {0} requests in a minute from this address; wait, or check locally with `custody verify`"
    )]
    RateLimited(u32),
    #[error(
        "the request is larger than the limit of {0} bytes; check locally with `custody verify`"
    )]
    TooLarge(usize),
    #[error("{0}")]
    Malformed(String),
}

impl Rejection {
    /// A response with this rejection's status and headers.
    pub fn with_body(&self, body: impl IntoResponse) -> Response {
        match self {
            Self::RateLimited(_) => {
                (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, MINUTE.as_secs())], body)
                    .into_response()
            }
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, body).into_response(),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, body).into_response(),
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        self.with_body(json(&match self {
            Self::RateLimited(_) => {
                object! { "error": "rate_limited", "message": self.to_string() }
            }
            Self::TooLarge(_) => RpcError::new(TOO_LARGE, self.to_string()).into_response(),
            Self::Malformed(_) => RpcError::invalid_request(self.to_string()).into_response(),
        }))
    }
}

impl Service {
    /// Counts the request against its sender's rate, and reads its body.
    pub async fn admit(&self, head: &Parts, body: Body) -> Result<Bytes, Rejection> {
        self.count(head)?;
        let limit = self.options.max_body_bytes as usize;
        read_request(body, limit).await.map_err(|error| match error {
            BodyError::TooLarge(limit) => Rejection::TooLarge(limit),
            BodyError::Broken(_) => Rejection::Malformed(error.to_string()),
        })
    }

    fn count(&self, head: &Parts) -> Result<(), Rejection> {
        let burst = self.options.requests_per_minute;
        let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
        let Some((ConnectInfo(peer), interval)) = peer.zip(MINUTE.checked_div(burst)) else {
            return Ok(());
        };
        let client = network(client_address(*peer, &head.headers, self.options.trust_proxy));
        self.rate_limiter
            .take(client, Rate { interval, burst })
            .map_err(|_| Rejection::RateLimited(burst))
    }
}
