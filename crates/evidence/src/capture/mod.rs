//! Private evidence: which parts of a call a receipt shows, and which it only commits to.

mod rules;

pub use rules::{Mode, Rule, Rules, Side};
