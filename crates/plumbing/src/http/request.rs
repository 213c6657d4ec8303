//! Reading the body of a request, so that a sender who is refused learns why.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{self, Next};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::{BodyError, read_body};

/// The limit of a route that has no reason for another.
pub const ORDINARY_BODY_BYTES: usize = 2 << 20;

/// How long the rest of an oversized body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);
/// A sender may not hold a buffer for ever by never finishing.
const PATIENCE: Duration = Duration::from_secs(30);

/// Reads a body of at most `limit` bytes, for however long that takes.
pub async fn read_upload(mut body: Body, limit: usize) -> Result<Bytes, BodyError> {
    let read = read_body(&mut body, limit).await;
    if let Err(BodyError::TooLarge(_)) = read {
        // A connection that is closed on a client in mid-upload is reset, and the answer lost.
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    read
}

/// Reads a body of at most `limit` bytes that arrives within 30 seconds.
pub async fn read_request(body: Body, limit: usize) -> Result<Bytes, BodyError> {
    let late = |_| BodyError::Broken(format!("it did not arrive within {PATIENCE:?}"));
    timeout(PATIENCE, read_upload(body, limit)).await.map_err(late)?
}

/// Puts [`read_request`] before the extractors of `routes`, whose own refusal names no limit.
pub fn limit_bodies<S: Clone + Send + Sync + 'static>(
    routes: Router<S>,
    limit: usize,
) -> Router<S> {
    let read = move |request: Request, next: Next| async move {
        let (head, body) = request.into_parts();
        match read_request(body, limit).await {
            Ok(body) => Ok(next.run(Request::from_parts(head, body.into())).await),
            Err(error @ BodyError::Broken(_)) => Err((StatusCode::BAD_REQUEST, error.to_string())),
            Err(error) => Err((StatusCode::PAYLOAD_TOO_LARGE, error.to_string())),
        }
    };
    routes.route_layer(DefaultBodyLimit::disable()).route_layer(middleware::from_fn(read))
}
