//! The location of a store: a directory, or a schema in Postgres.

use std::fmt;
use std::path::{Path, PathBuf};

use custody_evidence::Secret;
use custody_sql::PostgresConfig;

/// The name of the database in a store's directory.
pub(crate) const SQLITE_FILE: &str = "store.sqlite";

/// Where a store is. It displays without its password.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// SQLite, in a directory on a local disk.
    Dir(PathBuf),
    /// Postgres.
    Postgres {
        /// The connection URL.
        url: Secret,
        /// The schema that holds this store's tables and no other's.
        schema: String,
    },
}

impl Location {
    /// The default schema. It must not be a likely name for a role: Postgres looks first in the
    /// schema that is named like the role, which would hide the tables of a log beside it.
    pub const DEFAULT_SCHEMA: &str = "custody_store";

    /// Whether `dir` holds a store.
    pub fn is_store(dir: &Path) -> bool {
        dir.join(SQLITE_FILE).is_file()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dir(dir) => dir.display().fmt(f),
            Self::Postgres { url, schema } => match PostgresConfig::from_url(url.expose()) {
                Ok(server) => write!(f, "schema {schema} of {server}"),
                Err(_) => write!(f, "schema {schema}"),
            },
        }
    }
}
