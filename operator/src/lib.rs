//! Custody's Kubernetes operator.
//!
//! There is one reconciler for each kind: `policy`, `grant`, `log` and `witness`. Each fetches
//! what the spec refers to, validates it, renders manifests, applies them and says how things stand.
//! Validating and rendering need no cluster.
//!
//! A reconciler reads through a `Pass`, which remembers what was read and wakes it
//! when any of that changes or first appears. So resources may arrive in any order, and no
//! reconciler lists what it watches.

mod apply;
mod deploy;
mod fault;
mod fetch;
#[cfg(test)]
mod generated;
mod grant;
mod keyring;
mod kinds;
mod log;
mod metrics;
mod options;
mod policy;
mod render;
mod rollout;
mod runtime;
mod server;
mod status;
mod storage;
#[cfg(test)]
mod testing;
mod tokens;
mod witness;

pub use options::Options;
pub use runtime::{StartError, run};

/// What is wrong with this build, if a panic would end it. The Dockerfile refuses such a build.
pub const PANIC_WARNING: Option<&str> = if cfg!(panic = "unwind") {
    None
} else {
    Some(
        "this build aborts on a panic, so a bug on one resource stops all; build with --profile operator",
    )
};
