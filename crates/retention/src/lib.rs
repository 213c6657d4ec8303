//! Archives, extracts, erases and recovers a gateway's evidence.
//!
//! These jobs span a gateway's store, its receipts directory and its log file, which [`Storage`]
//! locates. What concerns the store alone is in `custody-store`.

mod archive;
mod erasure;
mod recovery;

use std::path::PathBuf;

use custody_evidence::PrivateKey;
use custody_store::{Database, Location, Reader};

pub use archive::{Archiver, extract_segment};
pub use erasure::{Erasure, Selection};
pub use recovery::{Reimported, reimport};

/// Why evidence cannot be archived, erased or recovered.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job needs a store, and none was named.
    #[error("name a store with --config, --policy, --store or --db-env")]
    NoStore,
    /// The job needs the gateway's key, and none was given.
    #[error("a tombstone must be signed; pass the gateway's key with --key")]
    NoKey,
    /// The store or the archive failed.
    #[error(transparent)]
    Store(#[from] custody_store::Error),
    /// Evidence cannot be searched.
    #[error(transparent)]
    Review(#[from] custody_review::Error),
    /// A bucket, a file or a signed statement cannot be read or written.
    #[error(transparent)]
    Io(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    fn io(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Io(error.into())
    }
}

type Result<T> = std::result::Result<T, Error>;

/// The places in which one gateway keeps evidence, as far as they are known.
#[derive(Default)]
pub struct Storage {
    /// The gateway's store.
    pub store: Option<Location>,
    /// The gateway's key, which signs tombstones.
    pub key: Option<PrivateKey>,
    /// The directory in which receipts are also written as files.
    pub receipts_dir: Option<PathBuf>,
    /// The gateway's own log file.
    pub log_file: Option<PathBuf>,
    /// The schema in which the gateway would look for its store on Postgres.
    pub schema: Option<String>,
}

impl Storage {
    /// The location of the store, which must have been named.
    pub fn location(&self) -> Result<&Location> {
        self.store.as_ref().ok_or(Error::NoStore)
    }

    /// Opens the store. It must exist, so that a mistyped path is not taken for an empty store.
    pub async fn open(&self) -> Result<Database> {
        Reader::open(self.location()?).await?;
        Ok(Database::open(self.location()?).await?)
    }

    fn key(&self) -> Result<&PrivateKey> {
        self.key.as_ref().ok_or(Error::NoKey)
    }
}
