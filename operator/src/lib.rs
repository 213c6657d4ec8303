//! Custody's Kubernetes operator.
//!
//! There is one reconciler for each kind: `policy`, `grant`, `log` and `witness`. Each fetches what
//! the spec refers to, validates it, renders manifests, applies them and updates the status.
//! Validating and rendering need no cluster.
//!
//! One run of a reconciler is a `Pass`. It records what the reconciler reads, and the resource is
//! queued again when any of that changes or first appears. So resources may arrive in any order.

mod apply;
mod error;
mod fetch;
mod grant;
mod keyring;
mod log;
mod metrics;
mod object_key;
mod options;
mod policy;
mod render;
mod rollout;
mod runtime;
mod service_client;
mod status;
mod storage;
mod sync_objects;
#[cfg(test)]
mod tests;
mod tokens;
mod witness;

pub use options::Options;
pub use policy::STORE_VERSION;
pub use runtime::{StartError, run};

/// A warning if this build aborts on a panic. The Dockerfile refuses such a build.
pub const PANIC_WARNING: Option<&str> = if cfg!(panic = "unwind") {
    None
} else {
    Some(
        "this build aborts on a panic, so a bug on one resource stops all; build with --profile operator",
    )
};
