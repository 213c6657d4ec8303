//! Custody's four Kubernetes resources, and the documents that the operator and its gateways
//! exchange. Nothing here does I/O.
//!
//! ```text
//! AgentGrant --policyRef--> CustodyPolicy --log.ref--> CustodyLog <--logs.ref-- Witness
//! ```
//!
//! The comment on each field of a resource is the text that `kubectl explain` shows. [`names`] has
//! every name, label, port and path. [`conditions`] has the types and reasons of status conditions.
//! [`contract`] describes how the operator and a gateway communicate.

pub mod conditions;
pub mod contract;
pub mod names;

mod common;
mod grant;
mod log;
mod policy;
mod witness;

pub use common::*;
pub use grant::*;
pub use log::*;
pub use policy::*;
pub use witness::*;
