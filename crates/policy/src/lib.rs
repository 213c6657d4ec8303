//! Compiles, evaluates and tests Cedar policies. Nothing here does I/O.
//!
//! A [`Policy`] answers a [`Query`] with a [`Decision`]. [`Rules`] are what a gateway loads: the
//! enforced policy and perhaps a candidate, accepted only if the policy's [`cases`] pass.

pub mod cases;

mod cedar;
mod conditions;
mod rules;
mod starter;

pub use cedar::{CedarError, Condition, Decision, Policy, Query, Rule, Warning};
pub use conditions::{approval_conditions, check_settings};
pub use rules::{Rules, RulesError, Sources};
pub use starter::starter;
