//! The errors of the log.

use std::time::Duration;

use custody_log_client::AppendError;
use custody_log_client::logfile::LogFileError;
use custody_plumbing::files::FileError;
use custody_plumbing::objects::BucketError;

/// A result that fails with [`LogError`], unless it names another error.
pub type Result<T, E = LogError> = std::result::Result<T, E>;

/// A failure of the log. It can be cloned, because every request in a failed batch gets it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    /// The request is invalid.
    #[error("{0}")]
    Invalid(String),
    /// The request, or one leaf of its batch, exceeds a size limit.
    #[error("{reason}")]
    TooLarge {
        /// The limit that was exceeded.
        reason: String,
        /// The position of that leaf in the batch.
        leaf: Option<usize>,
    },
    /// The token is missing or wrong.
    #[error("this needs a valid token, sent as `Authorization: Bearer TOKEN`")]
    Unauthorized,
    /// The tenant, route or file does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The request contradicts what is stored.
    #[error("{0}")]
    Conflict(String),
    /// A rate or an allowance is used up.
    #[error("{reason}")]
    Limited {
        /// The limit that was reached.
        reason: String,
        /// How long to wait before trying again.
        retry_after: Duration,
    },
    /// The stored tree lacks what the log once signed, so continuing would fork its history.
    #[error(
        "the log is frozen: its storage does not hold the tree of {0} leaves that it once signed; \
         restore the newest copy, or bring the missing leaves in with `custody log-admin import`"
    )]
    Frozen(u64),
    /// A file or a database failed.
    #[error("{0}")]
    Storage(String),
    /// The signer gave no signature.
    #[error("the signer is unavailable: {0}")]
    Signer(String),
}

impl LogError {
    pub(crate) fn invalid(reason: impl ToString) -> Self {
        Self::Invalid(reason.to_string())
    }

    pub(crate) fn storage(cause: impl ToString) -> Self {
        Self::Storage(cause.to_string())
    }

    pub(crate) fn no_tenant(name: &str) -> Self {
        Self::NotFound(format!("there is no tenant {name:?}"))
    }
}

macro_rules! storage_failures {
    ($($cause:ty),*) => {$(
        impl From<$cause> for LogError {
            fn from(cause: $cause) -> Self {
                Self::storage(cause)
            }
        }
    )*};
}

storage_failures!(BucketError, FileError, LogFileError, custody_sql::Error, tokio::task::JoinError);

impl From<LogError> for AppendError {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Storage(_) | LogError::Signer(_) => Self::Down(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}
