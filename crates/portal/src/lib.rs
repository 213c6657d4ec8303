//! Self-service for the tenants of a log that is run for others.
//!
//! ```text
//! web (routes -> authorization -> handlers, pages) -> accounts -> the log's registry
//!        '-> stripe
//! ```
//!
//! [`Portal`] is the web application. [`Accounts`] holds its rules and its tables, which live in
//! the log's own database, and is also what the log's operator administers.

mod accounts;
mod error;
mod input;
mod passwords;
mod role;
mod sealing;
mod stripe;
#[cfg(test)]
mod tests;
mod web;

pub use accounts::{Accounts, Sso, User, copy_accounts};
pub use error::PortalError;
pub use input::Email;
pub use role::Role;
pub use stripe::Stripe;
pub use web::{Options, Portal};

type Result<T, E = PortalError> = std::result::Result<T, E>;
