use std::time::Duration;

use custody_log_client::AppendError;
use custody_log_client::logfile::LogFileError;
use custody_plumbing::files::FileError;
use custody_plumbing::objects::BucketError;

/// Why the log did not do something. One failure is told to everybody in a batch, so it can be cloned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    /// The request makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The request, or the leaf at this place in its batch, is past a limit of size.
    #[error("{reason}")]
    TooLarge {
        /// Which limit.
        reason: String,
        /// The leaf at fault.
        leaf: Option<usize>,
    },
    /// The token is missing or wrong.
    #[error("this needs a valid token, sent as `Authorization: Bearer TOKEN`")]
    Unauthorized,
    /// There is no such thing.
    #[error("{0}")]
    NotFound(String),
    /// The request contradicts what is stored.
    #[error("{0}")]
    Conflict(String),
    /// A rate or an allowance is used up.
    #[error("{reason}")]
    Limited {
        /// Which, with its numbers.
        reason: String,
        /// When it is worth asking again.
        retry_after: Duration,
    },
    /// The stored tree lacks what the log once signed, so to go on would fork its history.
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
