//! `custody portal`, and the subcommands of `custody log-admin` that manage the portal.

pub mod serve;
pub mod sso;
pub mod user;
