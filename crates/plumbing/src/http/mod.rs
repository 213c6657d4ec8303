//! HTTP clients and servers.

mod address;
mod body;
mod client;
mod connections;
mod pool;
mod request;
mod server;
mod socket;
mod tls;

use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE};

pub use address::{client_address, is_local_host, network};
pub use body::{BodyError, read_body, read_metered, read_response};
pub use client::{NO_COMPRESSION, USER_AGENT, client, describe};
pub use connections::Connection;
pub use pool::{Pool, SendError};
pub use request::{ORDINARY_BODY_BYTES, discard, limit_bodies, read_request, read_upload};
pub use server::{serve, shutdown_signal};
pub use tls::{ServerTls, TlsError, client_tls};

/// The token of an `Authorization: Bearer` header, however the scheme is capitalised.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Whether the body is of `media_type`, in any case and with any parameters.
pub fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let found = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    found.is_some_and(|found| found.trim().eq_ignore_ascii_case(media_type))
}
