//! The Kubernetes clients of gateway pods and of the command line.
//!
//! A [`Pod`] runs a gateway and keeps it current from the API server. The command line uses a
//! [`Cluster`] to stop grants, show problems, export keys and open a [`Tunnel`] to a gateway's
//! evidence.

mod control;
mod pod;
mod source;

pub use control::*;
pub use pod::{Admin, Pod, PodError, PodOptions, own_store, schema};
pub use source::GrantIndex;
