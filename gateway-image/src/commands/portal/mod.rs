//! The tenants' portal, and the parts of `log-admin` that belong to it.

pub mod serve;
pub mod sso;
pub mod user;
