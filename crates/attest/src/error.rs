//! The error type of this crate.

use std::path::{Path, PathBuf};

use custody_log_client::{AppendError, FetchError};
use custody_plumbing::files::FileError;

/// Why a session could not be recorded, or a hook not registered.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// A file's content is invalid.
    #[error("{}: {problem}", path.display())]
    Content {
        /// The file.
        path: PathBuf,
        /// What is wrong, and how to fix it.
        problem: String,
    },
    /// The agent sent something that is not an event.
    #[error("the hook's input was ignored: {0}")]
    Event(String),
    /// There is nowhere to keep the key.
    #[error("there is no home directory; set HOME or CUSTODY_ATTEST_HOME")]
    NoHome,
    /// The log's client could not be made.
    #[error(transparent)]
    LogClient(#[from] FetchError),
    /// The log did not accept the seals.
    #[error("{0}; the seals stay queued, and `custody attest seal` sends them again")]
    Log(#[from] AppendError),
}

impl Error {
    pub(crate) fn content(path: &Path, problem: impl ToString) -> Self {
        Self::Content { path: path.to_owned(), problem: problem.to_string() }
    }
}
