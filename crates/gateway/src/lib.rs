//! The call pipeline: checks each tool call, forwards it and leaves a receipt.
//!
//! A [`Gateway`] is started from its [`Dependencies`] and a [`Snapshot`], which a source replaces whenever
//! settings, policy or [`Grants`] change. This crate knows nothing of Kubernetes or of
//! `gateway.json`.

pub mod approvals;
pub mod history;
pub mod identity;
pub mod operations;

mod active_config;
mod background;
mod export;
mod gateway;
mod grants;
mod guards;
mod isolation;
mod metrics;
mod offer;
mod pipeline;
mod protocol_adapter;
mod recorder;
mod redaction;
mod rollback;
mod routes;
mod seal;
mod settings_status;
mod snapshot;
#[cfg(test)]
mod testing;
mod tool_names;
mod upstream_sessions;

pub use gateway::{Dependencies, Gateway, StartError};
pub use grants::{Authenticator, Caller, Grants, Identity};
pub use guards::{Fallback, KnownTools, UnknownTools, pin_of};
pub use offer::hints;
pub use seal::SealingSecret;
pub use settings_status::{ChangedTool, Status, ask_upstreams};
pub use snapshot::{Snapshot, Source};
pub use tool_names::tool_names_warning;
