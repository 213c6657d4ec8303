//! Checks of evidence that carries all that is needed to check it.
//!
//! Each check is a function from bytes and pinned keys to a report. Nothing is stored and nothing
//! is fetched: this crate links no library for files or networks.
//!
//! - [`run`]: a signed record of an agent's run, built from the hash [`chain`]s that it embeds.
//! - [`receipt`]: the verdict on a receipt of either kind, which [`verdict`] signs.
//! - [`trace`]: TRACE Trust Records, their delegation chains, and their export from a gateway.
//! - [`manifest`]: signed agent manifests.

pub mod chain;
pub mod jwk;
pub mod manifest;
pub mod pins;
pub mod receipt;
pub mod run;
pub mod trace;
pub mod verdict;

mod check;
mod input;
mod schema;
#[cfg(test)]
mod tests;

pub use check::{Check, Checks, KeyTrust, Outcome, Verdict};
pub use input::{Input, Limits};

/// A digest as these formats write it: after the name of its algorithm.
fn prefixed(digest: custody_evidence::Digest) -> String {
    format!("sha256:{digest}")
}
