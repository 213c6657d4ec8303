//! The parts that several resources share.

mod interval;
mod keys;
mod network;
mod observed;
mod pod;
mod references;
pub(crate) mod schema;
mod storage;

pub use interval::*;
pub use keys::*;
pub use network::*;
pub use observed::*;
pub use pod::*;
pub use references::*;
pub use storage::*;

/// A field whose value cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct FieldError {
    /// Its path, such as `spec.upstreams[0].mcp.url`.
    pub field: String,
    /// What is wrong, and how to mend it.
    pub problem: String,
}

impl FieldError {
    /// Blames `field` for `problem`.
    pub fn new(field: impl ToString, problem: impl ToString) -> Self {
        Self { field: field.to_string(), problem: problem.to_string() }
    }
}
