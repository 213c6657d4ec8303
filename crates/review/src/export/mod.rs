//! A period of evidence in a directory, with the proof that nothing is missing.
//!
//! Two signed heads bracket the period. The export lists every leaf between them, and holds for each
//! the receipt or statement, or the tombstone of its pruning. Since the list must hash to the newer
//! head's root, nothing can be left out of it unseen. [`crate::audit`] does that check.

mod bounds;
pub(crate) mod layout;
mod prunings;
mod write;

pub use bounds::Period;
pub use layout::is_export;
pub use write::{Exported, write};
