//! The errors of a store.

use std::time::Duration;

use custody_plumbing::files::FileError;

/// The result of a store's method.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to read or write a store.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The database failed or cannot be reached. A write may or may not have been kept.
    #[error("the evidence store failed: {0}")]
    Unavailable(String),
    /// Another process has changed the same rows meanwhile. Nothing was written.
    #[error("other processes keep changing the same rows")]
    Conflict,
    /// The remaining space is reserved for the calls in flight. Nothing was written.
    #[error(
        "the evidence store's volume has only {free_mib} MiB free; enlarge it, or archive and prune"
    )]
    Full {
        /// The free space.
        free_mib: u64,
    },
    /// The store cannot be used as it is; the text says why, and what to do.
    #[error("{0}")]
    Unusable(String),
    /// The store has lost its latest writes.
    #[error(
        "the evidence store is {leaves} leaves behind its log, so it may have forgotten spent \
         approvals and budgets. Restore a newer backup, or accept the loss with `custody store recover`"
    )]
    Behind {
        /// How many leaves of the log it does not know.
        leaves: u64,
    },
    /// Something that was stored cannot be read.
    #[error("the evidence store is damaged: {0}")]
    Damaged(String),
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<custody_sql::Error> for Error {
    fn from(error: custody_sql::Error) -> Self {
        use custody_sql::Error::{Conflict, Damaged, Newer, Unavailable, Url};
        match error {
            Unavailable(text) => Self::Unavailable(text),
            Conflict => Self::Conflict,
            Damaged(text) => Self::Damaged(text),
            Url(_) | Newer(..) => Self::Unusable(error.to_string()),
        }
    }
}

impl Error {
    pub(crate) fn no_store() -> Self {
        Self::Unusable("there is no evidence store here; a gateway makes one when it starts".into())
    }

    /// The store may come back, as during a restore, so an empty one is not created in its place.
    pub(crate) fn gone() -> Self {
        Self::Unavailable("it has been removed while in use; restore it from a backup".into())
    }

    pub(crate) fn in_use_by_older() -> Self {
        Self::Unusable(
            "a gateway of an older version still has the evidence store open, and this version has \
             to migrate it; stop all of those first"
                .into(),
        )
    }

    pub(crate) fn timed_out(limit: Duration) -> Self {
        Self::Unavailable(format!("it did not answer within {} seconds", limit.as_secs()))
    }

    pub(crate) fn unconfirmed() -> Self {
        Self::Unavailable(
            "its connection broke, and approvals and budgets wait until the other replicas and \
             the log have confirmed that it lost nothing; try again in a moment"
                .into(),
        )
    }

    pub(crate) fn closed() -> Self {
        Self::Unusable("the evidence store has been closed".into())
    }

    /// Prefixes the message with the store's location.
    pub(crate) fn at(mut self, place: impl std::fmt::Display) -> Self {
        if let Self::Unavailable(text) | Self::Unusable(text) | Self::Damaged(text) = &mut self {
            *text = format!("{place}: {text}");
        }
        self
    }
}
