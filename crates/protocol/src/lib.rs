//! MCP, REST and A2A on the wire: the fronts that agents call and the upstreams that serve them.
//!
//! ```text
//! agent -> front (stdio, HTTP, A2A) -> ToolServer -> Upstreams (MCP, REST, A2A) -> tool
//! ```
//!
//! A [`ToolServer`] decides who may call what. A front reads a request once, hands it a [`Call`] and
//! writes the result in the client's own revision of MCP. Nothing here knows of grants or receipts.

mod call;
mod rpc;
mod server;

pub use call::{
    Call, Progress, Relay, Round, error_result, is_unfinished, json_result, text_result,
};
pub use custody_policy::settings::Limits;
pub use rpc::RpcError;
pub use server::{Channel, Presented, Refusal, ToolServer};
