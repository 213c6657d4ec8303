//! The error type of this crate.

use std::io;

use custody_plumbing::files::FileError;

/// The result of reading evidence.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why evidence could not be read. Evidence that does not verify is a finding, not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A store or a gateway failed.
    #[error(transparent)]
    Store(#[from] custody_store::Error),
    /// A file or a directory cannot be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A log or a witness failed.
    #[error(transparent)]
    Fetch(#[from] custody_log_client::FetchError),
    /// Output cannot be written.
    #[error(transparent)]
    Output(#[from] io::Error),
    /// The input does not allow what was asked; the text says why, and what to do.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn invalid(problem: impl ToString) -> Self {
        Self::Invalid(problem.to_string())
    }
}
