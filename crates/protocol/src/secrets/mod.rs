//! Keeping secrets out of what agents, receipts and logs show.

mod escapes;
mod matcher;

pub use self::matcher::{MASK, Matcher};
