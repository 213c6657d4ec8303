//! Reads a `gateway.json` and the files that it names.
//!
//! This crate starts no gateway, so the auditor's tools can use it too. `custody-standalone` runs a
//! gateway from a [`Config`].

mod checker;
mod config;
mod file;
mod policy_files;
mod revocation_file;
mod upstream;
mod watched_file;

pub use checker::{Checker, Finding, Level};
pub use config::{Config, LogTarget};
pub use policy_files::PolicyFiles;
pub use revocation_file::{RevocationFile, revoke, revoked};
