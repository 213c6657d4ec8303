//! The parts that several resources share.

mod keys;
mod network;
mod observed;
mod pod;
mod references;
mod storage;

pub use custody_settings::{FieldError, Interval, KeyRef, SecretValue, Source, StoredValue};
pub use keys::*;
pub use network::*;
pub use observed::*;
pub use pod::*;
pub use references::*;
pub use storage::*;

/// The CEL rule for the name of a resource that has pods. Their names add a suffix, and must fit in
/// a label.
pub(crate) const NAME_RULE: (&str, &str) = (
    "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')",
    "the name must start with a letter and be at most 40 lower-case letters, digits and dashes",
);
