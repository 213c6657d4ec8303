//! The errors of both databases.

use custody_plumbing::files::FileError;

/// The result of using a database.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to use a database. No message contains a URL, because that may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The connection URL is invalid.
    #[error("bad Postgres URL: {0}; expected postgres://USER:PASSWORD@HOST:5432/DATABASE")]
    Url(String),
    /// A connection or a statement failed. A write may or may not have been committed.
    #[error("{0}")]
    Unavailable(String),
    /// A [required](crate::Command::required) statement found other rows than were expected. Nothing
    /// was committed, so the transaction can be rolled back and tried again.
    #[error("other processes keep changing the same rows")]
    Conflict,
    /// Stored data cannot be read.
    #[error("{0}")]
    Damaged(String),
    /// A later release has migrated the tables of the named component to the given version.
    #[error("the {0} tables were written by a newer Custody (version {1}); upgrade this one")]
    Newer(&'static str, u64),
}

impl Error {
    pub(crate) fn missing_row() -> Self {
        Self::Damaged("a row is missing".to_owned())
    }

    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::unavailable(error)
    }
}
