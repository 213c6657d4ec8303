//! The formats that fronts and upstreams share.

pub mod a2a;
pub(crate) mod compression;
pub mod headers;
pub mod lines;
pub mod mcp;
pub mod rpc;
pub mod sse;
pub mod strict;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

/// All but the unreserved characters of RFC 3986.
pub(crate) const NOT_UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
