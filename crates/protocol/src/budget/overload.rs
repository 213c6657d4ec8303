//! The error for a request that exceeds the memory budget, and its HTTP status.

use std::time::Duration;

use custody_evidence::{Json, object};
use http::StatusCode;

use crate::RpcError;
use crate::wire::rpc::REFUSED;

/// A request that there is no room for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct Overload {
    reason: String,
    status: StatusCode,
    retry_after: Option<Duration>,
}

impl Overload {
    /// The default for `Retry-After`.
    pub const SOON: Duration = Duration::from_secs(1);

    /// A 429: the caller's own requests take all of its share.
    pub fn of_caller(reason: impl Into<String>, retry_after: Duration) -> Self {
        let status = StatusCode::TOO_MANY_REQUESTS;
        Self { reason: reason.into(), status, retry_after: Some(retry_after) }
    }

    /// A 503: the requests of others leave no room.
    pub fn of_server(reason: impl Into<String>) -> Self {
        let status = StatusCode::SERVICE_UNAVAILABLE;
        Self { reason: reason.into(), status, retry_after: Some(Self::SOON) }
    }

    /// A 413: there will never be room.
    pub(super) fn too_large(reason: String) -> Self {
        Self { reason, status: StatusCode::PAYLOAD_TOO_LARGE, retry_after: None }
    }

    /// The HTTP status and the seconds of `Retry-After`, if the `error` of a response is an overload.
    pub(crate) fn read(error: &Json) -> Option<(StatusCode, Option<u64>)> {
        let data = error.get("data").filter(|_| error["code"].as_i64() == Some(REFUSED))?;
        let status = StatusCode::from_u16(data["httpStatus"].as_u64()?.try_into().ok()?).ok()?;
        Some((status, data["retryAfterSeconds"].as_u64()))
    }
}

/// The status is in the error too, since stdio and an event stream have no other place for it.
impl From<Overload> for RpcError {
    fn from(Overload { reason, status, retry_after }: Overload) -> Self {
        let seconds = retry_after.map(|wait| wait.as_secs_f64().ceil() as u64);
        let data = object! {"httpStatus": u32::from(status.as_u16())};
        Self::new(REFUSED, reason).with_data(data.with_some("retryAfterSeconds", seconds))
    }
}
