//! The bodies of requests and answers over HTTP, within the limits and the budget.

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use custody_evidence::Json;
use custody_plumbing::http::{BodyError, read_upload};
use futures_util::TryStreamExt;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, StatusCode};

use super::http::{HttpResult, Rejection};
use crate::budget::{self, Overload, Reservation};
use crate::wire::headers::{self, JSON};
use crate::wire::{rpc, strict};
use crate::{Limits, RpcError};

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error(transparent)]
    Overload(#[from] Overload),
}

/// Reads a JSON body, and turns it into a `T`. Nothing is read before there is memory for it.
pub async fn read_json<T>(
    all: &HeaderMap,
    body: Body,
    limits: Limits,
    reservation: &Reservation,
    convert: impl FnOnce(Json) -> Result<T, RpcError>,
) -> HttpResult<T> {
    if !headers::has_type(all, JSON) && !headers::has_type(all, "application/a2a+json") {
        return Err(Rejection::refused(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send Content-Type: application/json",
        ));
    }
    let allow = |bytes| async move { Ok(reservation.admit(budget::cost_of_text(bytes)).await?) };
    let read = read_upload(body, limits.max_request_bytes as usize, allow).await;
    let bytes = read.map_err(|error| match error {
        ReadError::Overload(overload) => overload.into(),
        ReadError::Body(BodyError::TooLarge(_)) => {
            Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, strict::too_large(limits))
        }
        ReadError::Body(broken) => Rejection::refused(StatusCode::BAD_REQUEST, broken.to_string()),
    })?;
    let admitted = reservation.admit_parsed(&bytes).await.map_err(RpcError::from);
    admitted.and_then(|()| strict::parse(&bytes, limits)).and_then(convert).map_err(|error| {
        let mut rejection = Rejection::new(StatusCode::BAD_REQUEST, error);
        rejection.id = rpc::salvage_id(&bytes);
        rejection
    })
}

/// Keeps `reservation` until the client has read the last byte of `response`.
pub fn hold_until_written(mut response: Response, reservation: &Reservation) -> Response {
    /// A socket takes this much at once.
    const SMALL: u64 = 8 << 10;

    struct Chunk {
        bytes: Bytes,
        _reservation: Reservation,
    }

    impl AsRef<[u8]> for Chunk {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    match response.body().size_hint().exact() {
        Some(..=SMALL) => return response,
        Some(length) => {
            reservation.shrink(length as usize);
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        None => {}
    }
    let reservation = reservation.clone();
    let hold = move |bytes| Bytes::from_owner(Chunk { bytes, _reservation: reservation.clone() });
    response.map(|body| Body::from_stream(body.into_data_stream().map_ok(hold)))
}
