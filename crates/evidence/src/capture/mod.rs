//! Private evidence: which parts of a call a receipt shows, and which it only commits to.
//!
//! [`Rules`] say what each tool keeps private. A [`Capture`] applies them to one call's predicate,
//! putting a commitment in place of each withheld value and naming its path in the predicate's note.
//! [`Opened`] is the way back, for a reader with a capture key or a disclosure.

mod commitment;
mod key;
mod layout;
mod open;
mod path;
mod refusal;
mod rules;
mod withhold;

pub use commitment::{Salt, Salts, is_commitment};
pub use key::{Key, KeyError};
pub use open::{Fault, Opened, Sources, State};
pub use path::Path;
pub use rules::{Mode, Rule, Rules, Side};
pub use withhold::{Capture, Lookup, UNKNOWN_TOOL};

/// The member that stands for all of an object's withheld fields, so that not even their names show.
pub const REST: &str = "$rest";
