//! Extractors for the log's routes. Every failure is a [`LogError`], so all errors look alike.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequestParts, Query, Request};
use axum::http::request::Parts;
use custody_evidence::published::DEFAULT_TENANT;
use custody_plumbing::http::{BodyError, bearer, read_request};
use serde::de::DeserializeOwned;

use crate::service::{ActiveTenant, Caller};
use crate::{LogError, Result, Service};

/// The tenant that the path names, for a route that anybody may use.
pub struct Public(pub Arc<ActiveTenant>);

impl FromRequestParts<Arc<Service>> for Public {
    type Rejection = LogError;

    async fn from_request_parts(parts: &mut Parts, log: &Arc<Service>) -> Result<Self> {
        let named = parts.uri.path().strip_prefix("/t/").and_then(|rest| rest.split('/').next());
        log.tenant(named.unwrap_or(DEFAULT_TENANT)).await.map(Self)
    }
}

/// The tenant that the path names, and a caller who holds one of its tokens.
pub struct Authorized(pub Arc<ActiveTenant>, pub Caller);

impl FromRequestParts<Arc<Service>> for Authorized {
    type Rejection = LogError;

    async fn from_request_parts(parts: &mut Parts, log: &Arc<Service>) -> Result<Self> {
        let Public(active) = Public::from_request_parts(parts, log).await?;
        let caller = active.authorize(log, bearer(&parts.headers)).await?;
        Ok(Self(active, caller))
    }
}

/// The query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = LogError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Query(params) = Query::try_from_uri(&parts.uri).map_err(LogError::invalid)?;
        Ok(Self(params))
    }
}

/// Returns `requested` or else `default`, and checks that it is between 1 and `max`.
pub fn limit(requested: Option<u64>, default: u64, max: u64) -> Result<u64> {
    let limit = Some(requested.unwrap_or(default)).filter(|limit| (1..=max).contains(limit));
    limit.ok_or_else(|| LogError::Invalid(format!("`limit` must be between 1 and {max}")))
}

/// A JSON body of at most `limit` bytes.
pub async fn read_json<T: DeserializeOwned>(request: Request, limit: usize) -> Result<T> {
    parse(&read(request, limit).await?)
}

pub async fn read(request: Request, limit: usize) -> Result<Bytes> {
    read_request(request.into_body(), limit).await.map_err(|error| match error {
        BodyError::TooLarge(_) => LogError::TooLarge { reason: error.to_string(), leaf: None },
        BodyError::Broken(_) => LogError::invalid(error),
    })
}

/// Parses a JSON body. An empty one is read as `{}`.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(|error| {
        LogError::Invalid(format!("the body is not what this route takes: {error}"))
    })
}
