//! Compiles, evaluates and tests Cedar policies. Nothing here does I/O.
//!
//! A [`Policy`] answers a [`Query`] with a [`Decision`]. [`Rules`] are what a gateway loads: the
//! enforced policy and perhaps a candidate, accepted only if the policy's [`cases`] pass. Rules can
//! read arguments in [`parsed`] form, and the call's [`circumstances`], among them its [`history`].

pub mod cases;
pub mod circumstances;
pub mod history;
pub mod parsed;
pub mod redact;

mod cedar;
mod conditions;
mod rules;
mod starter;

pub use cedar::{CedarError, Condition, Decision, Policy, Query, Rule, Warning};
pub use conditions::{ApprovalConditions, check_settings, settings_warnings};
pub use rules::{Rules, RulesError, Sources};
pub use starter::{OfferedTool, Writes, injection_settings, starter};
