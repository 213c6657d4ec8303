//! What pods and the command line need from Kubernetes.
//!
//! A [`Pod`] is a gateway that the API server keeps current. A [`Cluster`] is the command line's
//! way in: it stops grants, shows what is wrong, exports keys and opens a [`Tunnel`] to a gateway's
//! evidence.

mod control;
mod pod;
mod source;

pub use control::*;
pub use pod::{Admin, Pod, PodError, PodOptions, own_store, schema};
pub use source::Roster;
