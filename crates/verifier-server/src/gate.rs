//! The limits that a request meets before anything is checked.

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

/// Why a request is turned away.
#[derive(Debug, thiserror::Error)]
pub enum TurnedAway {
    #[error(
        "more than {0} requests in a minute from this address; wait, or check locally with `custody verify`"
    )]
    TooOften(u32),
    #[error(
        "the request is larger than the limit of {0} bytes; check locally with `custody verify`"
    )]
    TooLarge(usize),
    #[error("{0}")]
    Malformed(String),
}

impl TurnedAway {
    /// The status and headers of the answer, around any `body`.
    pub fn answer(&self, body: impl IntoResponse) -> Response {
        match self {
            Self::TooOften(_) => {
                (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, MINUTE.as_secs())], body)
                    .into_response()
            }
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, body).into_response(),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, body).into_response(),
        }
    }
}

impl IntoResponse for TurnedAway {
    fn into_response(self) -> Response {
        self.answer(json(&match self {
            Self::TooOften(_) => object! { "error": "rate_limited", "message": self.to_string() },
            Self::TooLarge(_) => RpcError::new(TOO_LARGE, self.to_string()).into_response(),
            Self::Malformed(_) => RpcError::invalid_request(self.to_string()).into_response(),
        }))
    }
}

impl Service {
    /// Counts the request against its sender's rate, and reads its body.
    pub async fn admit(&self, head: &Parts, body: Body) -> Result<Bytes, TurnedAway> {
        self.count(head)?;
        read_request(body, self.options.max_body_bytes as usize).await.map_err(
            |error| match error {
                BodyError::TooLarge(limit) => TurnedAway::TooLarge(limit),
                BodyError::Broken(_) => TurnedAway::Malformed(error.to_string()),
            },
        )
    }

    fn count(&self, head: &Parts) -> Result<(), TurnedAway> {
        let burst = self.options.requests_per_minute;
        let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
        let Some((ConnectInfo(peer), interval)) = peer.zip(MINUTE.checked_div(burst)) else {
            return Ok(());
        };
        let sender = network(client_address(*peer, &head.headers, self.options.trust_proxy));
        self.senders.take(sender, Rate { interval, burst }).map_err(|_| TurnedAway::TooOften(burst))
    }
}
