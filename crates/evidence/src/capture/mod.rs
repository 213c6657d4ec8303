//! Private evidence: which parts of a call a receipt shows, and which it only commits to.
//!
//! [`Rules`] say what each tool keeps private. A [`Capture`] applies them to one call's predicate. It
//! puts a commitment in place of each withheld value, and lists the value's path in the predicate's
//! `capture` member, the capture note. [`Opened`] restores the values for a reader who has a capture
//! key or a disclosure.

mod clear_fields;
mod commitment;
mod key;
mod open;
mod path;
mod rules;
mod size_limit;
mod withhold;

pub use commitment::{Salt, Salts, is_commitment};
pub use key::{Key, KeyError};
pub use open::{OpenError, OpenWith, Opened, PathState};
pub use path::Path;
pub use rules::{Mode, Rule, Rules, Side};
pub use withhold::{Capture, Lookup, UNKNOWN_TOOL};

/// The member that stands for all of an object's withheld fields, so that not even their names show.
pub const REST: &str = "$rest";
