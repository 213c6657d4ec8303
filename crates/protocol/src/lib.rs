//! MCP, REST and A2A on the wire: the fronts that agents call and the upstreams that serve them.
//!
//! ```text
//! agent -> Front (stdio, HTTP, A2A) -> ToolServer -> Upstreams (MCP, REST, A2A) -> tool
//! ```
//!
//! A [`ToolServer`] decides who may call what. A [`Front`] reads a request once, hands it a [`Call`]
//! and writes the result in the client's own revision of MCP: "modern" is 2026-07-28, "legacy" any
//! earlier one. Nothing here knows of grants or receipts.

pub mod budget;
pub mod secrets;
pub mod upstream;
// Public only for the fuzz targets.
#[doc(hidden)]
pub mod wire;

mod call;
mod capabilities;
mod client;
mod front;
mod method;
mod passthrough;
mod server;
#[cfg(test)]
mod tests;

pub use call::{Call, Relay, Round, error_result, is_unfinished, json_result, text_result};
pub use capabilities::{Capabilities, Features, Profile};
pub use client::{Client, Listener, Progress, Response, rename_task};
pub use custody_settings::Limits;
pub use front::{AgentServer, Front, Ownership};
pub use method::Method;
pub use passthrough::{Bridge, Connector};
pub use server::{AuthError, AuthInfo, Channel, Description, ToolServer};
pub use wire::headers::Mirrors;
pub use wire::rpc::RpcError;
