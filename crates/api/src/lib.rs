//! Custody's four Kubernetes resources, and their translation into settings. Nothing here does I/O.
//!
//! ```text
//! AgentGrant --policyRef--> CustodyPolicy --log.ref--> CustodyLog <--logs.ref-- Witness
//! ```
//!
//! The comment on each field of a resource is the text that `kubectl explain` shows. [`names`] has
//! every name, label, port and path, [`conditions`] what a status can say, and [`contract`] how the
//! operator and a gateway talk to each other.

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
