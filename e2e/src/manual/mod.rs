//! The manual, as tests read and follow it. CONTRIBUTING.md says how a page marks its blocks.

mod page;
mod session;

use serde_json::Value;

pub use page::{Block, Page};
pub use session::{Session, shell};

/// Puts the members of `patch` into `document`, object by object. Anything else is replaced.
pub fn merge(document: &mut Value, patch: Value) {
    match (document, patch) {
        (Value::Object(members), Value::Object(more)) => {
            for (key, value) in more {
                merge(members.entry(key).or_insert(Value::Null), value);
            }
        }
        (document, patch) => *document = patch,
    }
}
