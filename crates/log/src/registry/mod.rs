//! Tenants, tokens, usage, the audit trail and published checkpoints, on either backend.
//!
//! Every change names its actor and is recorded in the same transaction. A running server sees a
//! change within half a second, whichever process made it.

mod audit;
mod checkpoints;
mod policies;
mod tenants;
#[cfg(test)]
mod tests;
mod tokens;
mod transfer;
mod usage;

use std::collections::HashMap;
use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use custody_evidence::published::DEFAULT_TENANT;
use custody_evidence::{Digest, Secret};
use custody_plumbing::files::FileError;
use custody_sql::{Dialect, Migration, Pool, PostgresPool, Schema, Statement, sql};
use parking_lot::Mutex;

pub use self::audit::AuditEntry;
pub(crate) use self::checkpoints::StoredCheckpoint;
pub use self::policies::Policy;
pub use self::tenants::{Plan, Tenant, TenantSettings};
pub use self::tokens::Token;
pub use self::transfer::{Table, Transferred};
pub(crate) use self::usage::UsageLedger;
pub use self::usage::{Usage, usage_csv};
use crate::storage::Storage;
use crate::storage::file::{FileStorage, lock_file, with_suffix};
use crate::storage::postgres::{self, PostgresStorage};
use crate::tree::Snapshot;
use crate::{LogError, Result};

const SCHEMA: Schema = Schema {
    component: "log registry",
    migrations: &[
        Migration::portable(include_str!("../../migrations/registry/0001_initial.sql")),
        Migration::portable(include_str!("../../migrations/registry/0002_signer.sql")),
    ],
};

/// The publisher holds one connection, and each busy tenant uses one at a time to append.
const POOL_SIZE: usize = 16;

/// Where a log keeps its trees and its registry.
#[derive(Clone, Debug)]
pub enum Location {
    /// The default tenant's log file. Everything else is beside it, under names that begin with its name.
    File(PathBuf),
    /// A database's connection URL.
    Postgres(Secret),
}

impl Location {
    /// Whether a log may exist here. This is false only for a file path without any of a log's files.
    pub fn may_hold_a_log(&self) -> bool {
        !matches!(self, Self::File(path) if !path.exists() && !with_suffix(path, ".db").exists())
    }
}

type SharedStorage = Arc<tokio::sync::OnceCell<Arc<dyn Storage>>>;

/// A log's administration. Clones share their connections.
#[derive(Clone)]
pub struct Registry {
    db: Pool,
    /// The default tenant's file. It is unused on Postgres.
    file: Arc<Path>,
    trees: Arc<Mutex<HashMap<String, SharedStorage>>>,
}

impl Registry {
    /// Opens the log at `location`, making its tables if they are missing.
    pub async fn open(location: &Location) -> Result<Self> {
        let (db, file) = match location {
            Location::File(path) => (Pool::sqlite(&with_suffix(path, ".db"))?, path.as_path()),
            Location::Postgres(url) => {
                (Pool::Postgres(PostgresPool::new(url.expose(), POOL_SIZE)?), Path::new(""))
            }
        };
        db.with_connection(|db| {
            if db.dialect() == Dialect::Postgres {
                postgres::migrate(db)?;
            }
            Ok::<_, LogError>(SCHEMA.migrate(db)?)
        })
        .await?;
        Ok(Self { db, file: file.into(), trees: Arc::default() })
    }

    /// The registry's database, in which a program built on it may keep tables of its own.
    pub fn database(&self) -> &Pool {
        &self.db
    }

    /// Runs all of `statements` or none. Such transactions run one at a time.
    pub async fn transaction(&self, statements: Vec<Statement>) -> Result<()> {
        // The counter has one row, so this always changes it and locks it.
        let lock = sql!("UPDATE custody_log_counter SET last_id = last_id");
        self.db.change(lock, statements).await?;
        Ok(())
    }

    /// The size and root of a tenant's tree.
    pub async fn tree(&self, tenant: &str) -> Result<(u64, Digest)> {
        self.existing_tenant(tenant).await?;
        let snapshot = Snapshot::of(self.storage(tenant).await?).await?;
        Ok((snapshot.size(), snapshot.root().await?))
    }

    /// The storage of a tenant that exists.
    pub(crate) async fn storage(&self, tenant: &str) -> Result<Arc<dyn Storage>> {
        let shared = self.trees.lock().entry(tenant.to_owned()).or_default().clone();
        shared.get_or_try_init(|| self.open_storage(tenant)).await.cloned()
    }

    async fn open_storage(&self, tenant: &str) -> Result<Arc<dyn Storage>> {
        Ok(match &self.db {
            Pool::Postgres(pool) => Arc::new(PostgresStorage::open(pool.clone(), tenant).await?),
            Pool::Sqlite(_) => Arc::new(FileStorage::open(&self.file_of(tenant).await?).await?),
        })
    }

    async fn file_of(&self, tenant: &str) -> Result<PathBuf> {
        let select = sql!("SELECT path FROM custody_log_files WHERE tenant_id = $1", tenant);
        Ok(match self.db.scalar::<String>(select).await? {
            Some(path) => path.into(),
            None if tenant == DEFAULT_TENANT => self.file.to_path_buf(),
            None => with_suffix(&self.file, ".tenants").join(tenant).join("log.jsonl"),
        })
    }

    /// Keeps the tenant's tree in the file at `path`, instead of beside the default tenant's.
    pub(crate) async fn set_tree_file(&self, tenant: &str, path: &Path) -> Result<()> {
        let absolute = |path| std::path::absolute(path).map_err(FileError::at("find", path));
        let path = absolute(path)?;
        if matches!(self.db, Pool::Sqlite(_)) && path == absolute(&self.file)? {
            return Err(LogError::Invalid(format!("tenant {tenant} needs a file of its own")));
        }
        let upsert = "INSERT INTO custody_log_files VALUES ($1, $2)
                      ON CONFLICT (tenant_id) DO UPDATE SET path = $2";
        let placed = self.db.execute(sql!(upsert, tenant, path.display().to_string())).await;
        placed.map(drop).map_err(|error| {
            LogError::Invalid(format!("tenant {tenant} needs a file of its own: {error}"))
        })
    }

    /// Runs `work` unless another process is publishing. A process that dies releases the lock.
    pub(crate) async fn with_publisher_lock(&self, work: impl Future<Output = ()>) -> Result<()> {
        match &self.db {
            Pool::Sqlite(_) => {
                let path = with_suffix(&self.file, ".publishing");
                let lock = lock_file(&path)?;
                match lock.try_lock() {
                    Ok(()) => work.await,
                    Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(cause)) => Err(FileError::at("lock", &path)(cause))?,
                }
            }
            Pool::Postgres(pool) => pool.with_try_lock("custody log publisher", work).await?,
        }
        Ok(())
    }
}

/// Checks that `text` is one short line, so that it cannot disturb a listing.
fn check_line(what: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() || text.len() > 200 || text.contains(char::is_control) {
        return Err(LogError::Invalid(format!("{what} must be one line of 1 to 200 bytes")));
    }
    Ok(())
}
