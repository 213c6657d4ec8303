//! A gateway that is configured by a `gateway.json`, and follows the files that it names.

mod check;
mod config;
mod consequential;
mod error;
mod exports;
mod file;
mod policy_files;
mod revocation_file;
mod source;
mod upstream;
mod watched;

pub use check::{Finding, Level, check};
pub use config::{Config, LogTarget};
pub use error::ConfigError;
pub use revocation_file::{revoke, revoked};
