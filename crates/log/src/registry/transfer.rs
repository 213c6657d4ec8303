//! Bringing leaves in from a file, and copying a whole log: for backup, restore and migration.
//!
//! Both only ever add to a tree that is the beginning of the source, so either can be run again
//! after it was interrupted or the source has grown.

use std::path::Path;
use std::sync::Arc;

use custody_evidence::Digest;
use custody_evidence::merkle::Frontier;
use custody_log_client::{Leaf, MAX_BATCH, logfile};
use serde_json::{Map, Value, json};

use super::sql::{Database, Param, Statement};
use super::{Registry, TenantSettings};
use crate::storage::{Position, Storage};
use crate::tree::Snapshot;
use crate::{LogError, sql};

/// Each table's key, and its other columns. `#` marks those that hold numbers.
const TABLES: [(&str, &str, &str); 7] = [
    ("tenants", "id", "log_id plan #quota #rate_limit created_at disabled_at"),
    ("tokens", "tenant_id token_hash", "label created_at revoked_at last_used_at"),
    ("audit", "#id", "at actor action tenant_id detail"),
    ("months", "tenant_id month", "#first"),
    ("policies", "tenant_id digest", "name text created_at created_by"),
    ("latest", "tenant_id", "#tree_size envelope note"),
    ("checkpoints", "tenant_id #tree_size", "envelope note"),
];
const ROWS_AT_ONCE: u64 = 2000;

/// What came of bringing one tree over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transferred {
    /// Whose tree it is.
    pub tenant: String,
    /// The leaves that were new.
    pub added: u64,
    /// The leaves of the source.
    pub total: u64,
}

impl Registry {
    /// Adds, as hashes, those leaves of the log file at `path` that the tenant's tree lacks.
    /// A tenant that does not exist is made with `settings`.
    pub async fn import(
        &self,
        actor: &str,
        tenant: &str,
        settings: &TenantSettings,
        path: &Path,
    ) -> Result<Transferred, LogError> {
        // A damaged file is found out before anything is added.
        logfile::leaves(path)?.try_for_each(|leaf| leaf.map(drop))?;
        self.ensure_tenant(actor, tenant, settings).await?;
        let mut extension = Extension::of(self, tenant).await?;
        for leaf in logfile::leaves(path)? {
            extension.push(leaf?.hash.into()).await?;
        }
        let done = extension.finish().await?;
        let detail = json!({ "added": done.added, "total": done.total });
        self.record(actor, "leaves.import", tenant, detail).await?;
        Ok(done)
    }

    /// Makes `target` a copy of this log, which may be serving meanwhile. The target must be new,
    /// or an earlier copy that has taken no leaves of its own.
    pub async fn copy_to(&self, target: &Registry) -> Result<Vec<Transferred>, LogError> {
        for tenant in target.tenants().await? {
            let is_ours =
                self.tenant(&tenant.id).await?.is_some_and(|ours| ours.log_id == tenant.log_id);
            let tree = target.tree(&tenant.id).await?;
            if !is_ours || !begins_with(self.storage(&tenant.id).await?, tree).await? {
                return Err(LogError::Conflict(format!(
                    "the target has a tenant {} that is not an earlier state of the source's; \
                     copy to an empty target",
                    tenant.id
                )));
            }
        }
        // Rows go first: a checkpoint without its leaves freezes an unfinished copy, as it should.
        for table in TABLES {
            self.copy_table(target, table).await?;
        }
        let count = "UPDATE custody_log_counter SET last_id = (SELECT COALESCE(MAX(id), 0) FROM custody_log_audit)";
        target.db.execute(sql!(count)).await?;
        let mut done = Vec::new();
        for tenant in target.tenants().await? {
            done.push(self.copy_tree(target, &tenant.id).await?);
        }
        Ok(done)
    }

    async fn copy_tree(&self, target: &Registry, tenant: &str) -> Result<Transferred, LogError> {
        let source = self.storage(tenant).await?;
        let (size, frozen) = (source.size().await?, source.frozen().await?);
        let mut extension = Extension::of(target, tenant).await?;
        if let Database::Sqlite(_) = self.db {
            for leaf in logfile::leaves(&self.file_of(tenant).await?)?.take(size as usize) {
                extension.push(leaf?).await?;
            }
        } else {
            for start in (0..size).step_by(MAX_BATCH) {
                for hash in source.hashes(0, start..size.min(start + MAX_BATCH as u64)).await? {
                    extension.push(hash.into()).await?;
                }
            }
        }
        extension.frozen = frozen.or(extension.frozen);
        extension.finish().await
    }

    async fn copy_table(
        &self,
        target: &Registry,
        (table, key, rest): (&str, &str, &str),
    ) -> Result<(), LogError> {
        let columns: Vec<_> = key.split(' ').chain(rest.split(' ')).collect();
        let list = |columns: &str| columns.replace('#', "").replace(' ', ", ");
        let marks = |count| (1..=count).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ");
        let renewed = rest.replace('#', "");
        let renewed: Vec<_> =
            renewed.split(' ').map(|name| format!("{name} = excluded.{name}")).collect();
        let (keys, key_len) = (list(key), key.split(' ').count());
        let upsert = format!(
            "INSERT INTO custody_log_{table} ({keys}, {}) VALUES ({}) ON CONFLICT ({keys}) DO UPDATE SET {}",
            list(rest),
            marks(columns.len()),
            renewed.join(", ")
        );
        let mut last_key = Vec::new();
        loop {
            let after = format!("WHERE ({keys}) > ({})", marks(key_len));
            let after = if last_key.is_empty() { "" } else { &after };
            let text = format!(
                "SELECT * FROM custody_log_{table} {after} ORDER BY {keys} LIMIT {ROWS_AT_ONCE}"
            );
            let rows: Vec<Map<String, Value>> =
                self.db.rows(Statement { text, params: last_key }).await?;
            let statement = |row| Statement { text: upsert.clone(), params: params(row, &columns) };
            let mut statements: Vec<_> = rows.iter().map(statement).collect();
            let Some(last) = statements.pop() else { return Ok(()) };
            last_key = last.params[..key_len].to_vec();
            target.db.change(last, statements).await?;
        }
    }
}

async fn begins_with(
    storage: Arc<dyn Storage>,
    (size, root): (u64, Digest),
) -> Result<bool, LogError> {
    let stored = Snapshot::of(storage).await?;
    Ok(size <= stored.size() && stored.at(Some(size))?.root().await? == root)
}

fn params(row: &Map<String, Value>, columns: &[&str]) -> Vec<Param> {
    let param = |column: &&str| match column.strip_prefix('#') {
        Some(name) => row.get(name).and_then(Value::as_i64).into(),
        None => row.get(*column).and_then(Value::as_str).into(),
    };
    columns.iter().map(param).collect()
}

/// Is given every leaf of a source, and appends those past the end of the target.
struct Extension {
    tenant: String,
    storage: Arc<dyn Storage>,
    /// The target's size and root at the start.
    before: (u64, Digest),
    /// What the target must hold in the end, or stay frozen.
    frozen: Option<(u64, Digest)>,
    source: Frontier,
    pending: Vec<Leaf>,
}

impl Extension {
    async fn of(target: &Registry, tenant: &str) -> Result<Self, LogError> {
        let (storage, before) = (target.storage(tenant).await?, target.tree(tenant).await?);
        let frozen = storage.frozen().await?;
        let (source, pending) = Default::default();
        Ok(Self { tenant: tenant.to_owned(), storage, before, frozen, source, pending })
    }

    async fn push(&mut self, leaf: Leaf) -> Result<(), LogError> {
        self.source.push(leaf.hash);
        let size = self.source.size();
        if size > self.before.0 {
            self.pending.push(leaf);
        } else if size == self.before.0 && self.source.root() != self.before.1 {
            return Err(self.conflict("has another history than the source"));
        }
        if self.pending.len() == MAX_BATCH { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<(), LogError> {
        let leaves = std::mem::take(&mut self.pending);
        let first = self.source.size() - leaves.len() as u64;
        if !leaves.is_empty()
            && self.storage.append(Position::Exactly(first), leaves.into()).await?.is_none()
        {
            return Err(self.conflict("took other leaves meanwhile"));
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<Transferred, LogError> {
        self.flush().await?;
        let total = self.source.size();
        if !begins_with(self.storage.clone(), (total, self.source.root())).await? {
            return Err(self.conflict("has another history than the source"));
        }
        if self.frozen.is_some() {
            // A server thaws the tree once it sees that this one is in it.
            self.storage.set_frozen(self.frozen).await?;
        }
        Ok(Transferred { tenant: self.tenant, added: total.saturating_sub(self.before.0), total })
    }

    fn conflict(&self, problem: &str) -> LogError {
        LogError::Conflict(format!(
            "the tree of tenant {} {problem}; use a new tenant",
            self.tenant
        ))
    }
}
