//! Reads HTTP bodies up to a size limit.

use std::error::Error;
use std::future::ready;
use std::pin::pin;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

use super::describe;

/// Why a body could not be read.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    /// It is longer than this many bytes.
    #[error("the body is larger than the limit of {0} bytes")]
    TooLarge(usize),
    /// The connection failed before its end.
    #[error("the body broke off: {0}")]
    Broken(String),
}

/// Reads a whole body of at most `limit` bytes. One that declares more is refused unread.
pub async fn read_body<B>(body: B, limit: usize) -> Result<Bytes, BodyError>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
{
    read_metered(body, limit, |_| ready(Ok(()))).await
}

/// As [`read_body`], but holds no more bytes than `allow` has agreed to. It is asked for the
/// declared length at once, or else for the total as that grows.
pub async fn read_metered<B, E, F>(
    body: B,
    limit: usize,
    mut allow: impl FnMut(usize) -> F,
) -> Result<Bytes, E>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
    E: From<BodyError>,
    F: Future<Output = Result<(), E>>,
{
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut body, mut bytes, mut allowed) = (pin!(body), Vec::new(), 0);
    loop {
        let needed = declared.max(bytes.len());
        if needed > limit {
            return Err(BodyError::TooLarge(limit).into());
        }
        if needed > allowed {
            allow(needed).await?;
            allowed = needed;
        }
        let chunk = match body.frame().await {
            None => return Ok(bytes.into()),
            Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            Some(Err(error)) => return Err(BodyError::Broken(describe(&*error.into())).into()),
        };
        bytes.reserve(declared.saturating_sub(bytes.len()));
        bytes.extend_from_slice(&chunk);
    }
}

/// [`read_body`] for an answer to a [`client`](super::client).
pub async fn read_response(response: reqwest::Response, limit: usize) -> Result<Bytes, BodyError> {
    read_body(reqwest::Body::from(response), limit).await
}
