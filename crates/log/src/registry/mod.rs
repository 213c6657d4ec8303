//! Tenants, tokens, usage, the audit trail and published checkpoints, on either backend.
//!
//! Every change names its actor and is recorded in the same transaction. A running server sees a
//! change within half a second, whichever process made it.

pub mod sql;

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
use parking_lot::Mutex;
use tokio::time::timeout;

pub use self::audit::AuditEntry;
pub(crate) use self::checkpoints::Published;
pub use self::policies::Policy;
use self::sql::Database;
pub use self::tenants::{Plan, Tenant, TenantSettings};
pub use self::tokens::Token;
pub use self::transfer::{Table, Transferred};
pub(crate) use self::usage::TenantLedger;
pub use self::usage::{Usage, usage_csv};
use crate::LogError;
use crate::storage::Storage;
use crate::storage::file::{FileStorage, beside, lock_file};
use crate::storage::postgres::{PostgresStorage, QUERY_TIMEOUT, in_time};
use crate::tree::Snapshot;

/// Times are text, which sorts as they do. Audit ids come from a counter, since the two
/// databases have no common way to generate them.
const SCHEMA: &[&str] = &[
    "
    CREATE TABLE custody_log_tenants (
        id TEXT PRIMARY KEY, log_id TEXT UNIQUE, plan TEXT NOT NULL, quota BIGINT,
        rate_limit BIGINT, created_at TEXT NOT NULL, disabled_at TEXT);
    CREATE UNIQUE INDEX custody_log_tenants_folded ON custody_log_tenants (lower(id));
    CREATE TABLE custody_log_files (tenant_id TEXT PRIMARY KEY, path TEXT NOT NULL UNIQUE);
    CREATE TABLE custody_log_tokens (
        tenant_id TEXT NOT NULL, token_hash TEXT NOT NULL, label TEXT NOT NULL,
        created_at TEXT NOT NULL, revoked_at TEXT, last_used_at TEXT,
        PRIMARY KEY (tenant_id, token_hash));
    CREATE TABLE custody_log_counter (last_id BIGINT NOT NULL);
    INSERT INTO custody_log_counter VALUES (0);
    CREATE TABLE custody_log_audit (
        id BIGINT PRIMARY KEY, at TEXT NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL,
        tenant_id TEXT NOT NULL, detail TEXT NOT NULL);
    CREATE INDEX custody_log_audit_by_tenant ON custody_log_audit (tenant_id, id);
    CREATE TABLE custody_log_months (
        tenant_id TEXT NOT NULL, month TEXT NOT NULL, first BIGINT NOT NULL,
        PRIMARY KEY (tenant_id, month));
    CREATE TABLE custody_log_checkpoints (
        tenant_id TEXT NOT NULL, tree_size BIGINT NOT NULL, envelope TEXT NOT NULL,
        note TEXT NOT NULL, PRIMARY KEY (tenant_id, tree_size));
    CREATE TABLE custody_log_latest (
        tenant_id TEXT PRIMARY KEY, tree_size BIGINT NOT NULL, envelope TEXT NOT NULL,
        note TEXT NOT NULL);
    CREATE TABLE custody_log_policies (
        tenant_id TEXT NOT NULL, digest TEXT NOT NULL, name TEXT NOT NULL, text TEXT NOT NULL,
        created_at TEXT NOT NULL, created_by TEXT NOT NULL, PRIMARY KEY (tenant_id, digest));
",
    "
    CREATE TABLE custody_log_signer (scope TEXT);
    INSERT INTO custody_log_signer VALUES (NULL);
",
];

/// Where a log keeps its trees and its registry.
#[derive(Clone, Debug)]
pub enum Location {
    /// The default tenant's log file. Everything else is beside it, under names that begin with its name.
    File(PathBuf),
    /// A database's connection URL.
    Postgres(Secret),
}

impl Location {
    /// False for a file at which no log has been kept.
    pub fn may_hold_a_log(&self) -> bool {
        !matches!(self, Self::File(path) if !path.exists() && !beside(path, ".db").exists())
    }
}

type SharedStorage = Arc<tokio::sync::OnceCell<Arc<dyn Storage>>>;

/// A log's administration. Clones share their connections.
#[derive(Clone)]
pub struct Registry {
    db: Database,
    /// The default tenant's file. Unused on Postgres.
    file: Arc<Path>,
    trees: Arc<Mutex<HashMap<String, SharedStorage>>>,
}

impl Registry {
    /// Opens the log at `location`, making its tables if they are missing.
    pub async fn open(location: &Location) -> Result<Self, LogError> {
        let (db, file) = match location {
            Location::File(path) => (Database::sqlite(&beside(path, ".db"))?, path.as_path()),
            Location::Postgres(url) => (Database::postgres(url.expose()).await?, Path::new("")),
        };
        db.migrate("log registry", SCHEMA).await?;
        Ok(Self { db, file: file.into(), trees: Arc::default() })
    }

    /// The registry's database, in which a program built on it may keep tables of its own.
    pub fn database(&self) -> &Database {
        &self.db
    }

    /// The size and root of a tenant's tree.
    pub async fn tree(&self, tenant: &str) -> Result<(u64, Digest), LogError> {
        self.existing_tenant(tenant).await?;
        let snapshot = Snapshot::of(self.storage(tenant).await?).await?;
        Ok((snapshot.size(), snapshot.root().await?))
    }

    /// The storage of a tenant that exists.
    pub(crate) async fn storage(&self, tenant: &str) -> Result<Arc<dyn Storage>, LogError> {
        let shared = self.trees.lock().entry(tenant.to_owned()).or_default().clone();
        shared.get_or_try_init(|| self.open_storage(tenant)).await.cloned()
    }

    async fn open_storage(&self, tenant: &str) -> Result<Arc<dyn Storage>, LogError> {
        Ok(match &self.db {
            Database::Postgres(pool) => {
                Arc::new(PostgresStorage::open(pool.clone(), tenant).await?)
            }
            Database::Sqlite(_) => Arc::new(FileStorage::open(&self.file_of(tenant).await?).await?),
        })
    }

    async fn file_of(&self, tenant: &str) -> Result<PathBuf, LogError> {
        #[derive(serde::Deserialize)]
        struct Row {
            path: PathBuf,
        }
        let select = crate::sql!("SELECT path FROM custody_log_files WHERE tenant_id = $1", tenant);
        Ok(match self.db.row(select).await? {
            Some(Row { path }) => path,
            None if tenant == DEFAULT_TENANT => self.file.to_path_buf(),
            None => beside(&self.file, ".tenants").join(tenant).join("log.jsonl"),
        })
    }

    /// Keeps the tenant's tree in the file at `path`, instead of beside the default tenant's.
    pub(crate) async fn place_file(&self, tenant: &str, path: &Path) -> Result<(), LogError> {
        let absolute = |path| std::path::absolute(path).map_err(FileError::at("find", path));
        let path = absolute(path)?;
        if matches!(self.db, Database::Sqlite(_)) && path == absolute(&self.file)? {
            return Err(LogError::Invalid(format!("tenant {tenant} needs a file of its own")));
        }
        let upsert = "INSERT INTO custody_log_files VALUES ($1, $2)
                      ON CONFLICT (tenant_id) DO UPDATE SET path = $2";
        let placed = self.db.execute(crate::sql!(upsert, tenant, path.display().to_string())).await;
        placed.map(drop).map_err(|error| {
            LogError::Invalid(format!("tenant {tenant} needs a file of its own: {error}"))
        })
    }

    /// Does `work` unless another process is doing its own. The turn ends with the process, at the latest.
    pub(crate) async fn take_turn(&self, work: impl Future<Output = ()>) -> Result<(), LogError> {
        match &self.db {
            Database::Sqlite(_) => {
                let path = beside(&self.file, ".publishing");
                let lock = lock_file(&path)?;
                match lock.try_lock() {
                    Ok(()) => work.await,
                    Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(cause)) => Err(FileError::at("lock", &path)(cause))?,
                }
            }
            Database::Postgres(pool) => {
                let mut client = pool.get().await?;
                let lock = "SELECT pg_try_advisory_xact_lock(hashtext('custody log publisher'))";
                let turn = async {
                    let begin = async {
                        let transaction = client.transaction().await?;
                        let is_ours: bool = transaction.query_one(lock, &[]).await?.try_get(0)?;
                        Ok((transaction, is_ours))
                    };
                    match timeout(QUERY_TIMEOUT, begin).await? {
                        Ok((transaction, is_ours)) => {
                            if is_ours {
                                work.await;
                            }
                            timeout(QUERY_TIMEOUT, transaction.commit()).await
                        }
                        Err(error) => Ok(Err(error)),
                    }
                };
                in_time(turn.await, client)?;
            }
        }
        Ok(())
    }
}

/// Refuses text that would not stay one short line in a listing.
fn check_line(what: &str, text: &str) -> Result<(), LogError> {
    if text.trim().is_empty() || text.len() > 200 || text.contains(char::is_control) {
        return Err(LogError::Invalid(format!("{what} must be one line of 1 to 200 bytes")));
    }
    Ok(())
}
