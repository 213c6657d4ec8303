//! The formats that fronts and upstreams share.

pub mod a2a;
pub mod headers;
pub mod lines;
pub mod mcp;
pub mod rpc;
pub mod sse;
pub mod strict;
