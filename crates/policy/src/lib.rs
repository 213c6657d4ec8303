//! What a gateway is told to do: its Cedar policy, and its [`settings`] as plain data. Nothing here does I/O.
//!
//! A [`Policy`] answers a [`Query`] with a [`Decision`]. [`Rules`] are what a gateway loads: the
//! enforced policy and perhaps a candidate, accepted only if the policy's [`cases`] pass.

pub mod cases;
pub mod presets;
pub mod settings;
pub mod yaml;

mod cedar;
mod rules;
mod starter;

pub use cedar::{CedarError, Condition, Decision, Policy, Query, Rule, Warning};
pub use rules::{Rules, RulesError, Sources};
pub use starter::starter;
