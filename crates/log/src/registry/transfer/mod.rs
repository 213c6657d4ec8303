//! Imports leaves from a file, and copies a whole log for a backup, a restore or a migration.
//!
//! Both only ever add to a tree that is the beginning of the source, so either can be run again
//! after it was interrupted or the source has grown.

mod extender;
mod table;

use std::path::Path;

use custody_evidence::Time;
use custody_evidence::published::DEFAULT_TENANT;
use custody_log_client::{MAX_BATCH, logfile};
use custody_sql::{Pool, sql};
use serde::Deserialize;
use serde_json::json;

use self::extender::{TreeExtender, begins_with};
pub use self::table::Table;
use super::{Registry, Tenant, TenantSettings};
use crate::{LogError, Result};

const TABLES: [Table; 7] = [
    Table::without_deletions("custody_log_tenants", &["id"]),
    Table::with_deletions("custody_log_tokens", &["tenant_id", "token_hash"]),
    Table::without_deletions("custody_log_audit", &["id"]),
    Table::without_deletions("custody_log_months", &["tenant_id", "month"]),
    Table::with_deletions("custody_log_policies", &["tenant_id", "digest"]),
    Table::without_deletions("custody_log_latest", &["tenant_id"]),
    Table::without_deletions("custody_log_checkpoints", &["tenant_id", "tree_size"]),
];

/// The result of importing or copying one tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transferred {
    /// The tree's tenant.
    pub tenant: String,
    /// How many leaves were added.
    pub added: u64,
    /// How many leaves the source has.
    pub total: u64,
}

/// The start and length of an audit trail. Copies of one log have the same start.
#[derive(Default, Deserialize)]
struct AuditExtent {
    began: Option<Time>,
    length: u64,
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
    ) -> Result<Transferred> {
        // The whole file is read first, so that nothing is added from a damaged one.
        logfile::leaves(path)?.try_for_each(|leaf| leaf.map(drop))?;
        self.ensure_tenant(actor, tenant, settings).await?;
        let mut extender = TreeExtender::of(self, tenant).await?;
        for leaf in logfile::leaves(path)? {
            extender.push(leaf?.hash.into()).await?;
        }
        let done = extender.finish().await?;
        let detail = json!({ "added": done.added, "total": done.total });
        self.record(actor, "leaves.import", tenant, detail).await?;
        Ok(done)
    }

    /// Makes `target` a copy of this log, which may be serving meanwhile. The target must be new,
    /// or an earlier copy that has taken no leaves of its own.
    pub async fn copy_to(&self, target: &Registry) -> Result<Vec<Transferred>> {
        // A gateway's own log file has a tree, but no server has ever named its tenant.
        if self.tenants().await?.is_empty() {
            self.ensure_tenant("copy", DEFAULT_TENANT, &TenantSettings::default()).await?;
        }
        self.check_is_ahead_of(target).await?;
        // Rows are copied first, so that an unfinished copy has checkpoints without leaves, and
        // freezes.
        for table in TABLES {
            table.copy(self, target).await?;
        }
        let count = "UPDATE custody_log_counter SET last_id = (SELECT COALESCE(MAX(id), 0) FROM custody_log_audit)";
        target.db.execute(sql!(count)).await?;
        let mut done = Vec::new();
        for tenant in target.tenants().await? {
            done.push(self.copy_tree(target, &tenant.id).await?);
        }
        Ok(done)
    }

    /// An old backup must neither drop what the target has signed, nor bring a revoked token back.
    async fn check_is_ahead_of(&self, target: &Registry) -> Result<()> {
        let conflict = |what: String| {
            LogError::Conflict(format!(
                "the target has {what} that the source lacks; copy to an empty target"
            ))
        };
        for Tenant { id, log_id, .. } in target.tenants().await? {
            if self.tenant(&id).await?.is_none_or(|ours| ours.log_id != log_id) {
                return Err(conflict(format!("a tenant {id}, or a log id for it,")));
            }
            let published = target.latest(&id).await?.map(|latest| latest.signed.head.tree());
            for tree in published.into_iter().chain([target.tree(&id).await?]) {
                if !begins_with(self.storage(&id).await?, tree).await? {
                    return Err(conflict(format!("leaves of tenant {id}")));
                }
            }
        }
        let (ours, theirs) = (self.audit_extent().await?, target.audit_extent().await?);
        if ours.began == theirs.began && ours.length < theirs.length {
            return Err(conflict("changes to its tenants".to_owned()));
        }
        Ok(())
    }

    async fn audit_extent(&self) -> Result<AuditExtent> {
        let select = "SELECT MIN(at) AS began, COUNT(*) AS length FROM custody_log_audit";
        Ok(self.db.row(sql!(select)).await?.unwrap_or_default())
    }

    async fn copy_tree(&self, target: &Registry, tenant: &str) -> Result<Transferred> {
        let source = self.storage(tenant).await?;
        let (size, frozen) = (source.size().await?, source.frozen().await?);
        let mut extender = TreeExtender::of(target, tenant).await?;
        if let Pool::Sqlite(_) = self.db {
            for leaf in logfile::leaves(&self.file_of(tenant).await?)?.take(size as usize) {
                extender.push(leaf?).await?;
            }
        } else {
            for start in (0..size).step_by(MAX_BATCH) {
                for hash in source.hashes(0, start..size.min(start + MAX_BATCH as u64)).await? {
                    extender.push(hash.into()).await?;
                }
            }
        }
        let done = extender.finish().await?;
        if frozen.is_some() {
            target.storage(tenant).await?.set_frozen(frozen).await?;
        }
        Ok(done)
    }
}
