//! The error that names the field of a document that is wrong.

use std::fmt::Display;

/// A field whose value cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}{}{problem}", if field.is_empty() { "" } else { ": " })]
pub struct FieldError {
    /// The path of the field, such as `spec.upstreams[0].mcp.url`. It is empty for the whole document.
    pub field: String,
    /// What is wrong, and how to correct it.
    pub problem: String,
}

impl FieldError {
    /// An error about `field`.
    pub fn new(field: impl Display, problem: impl Display) -> Self {
        Self { field: field.to_string(), problem: problem.to_string() }
    }
}

/// Turns any error into a [`FieldError`].
pub trait AtField<T> {
    /// Names the field that caused the error.
    fn at(self, field: impl Display) -> Result<T, FieldError>;
}

impl<T, E: Display> AtField<T> for Result<T, E> {
    fn at(self, field: impl Display) -> Result<T, FieldError> {
        self.map_err(|problem| FieldError::new(field, problem))
    }
}
