//! Copies the portal's tables when a log is backed up, restored or migrated.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use custody_log::Registry;
use custody_log::registry::Table;
use custody_sql::Pool;

use super::{Accounts, SCHEMA};
use crate::{PortalError, Result};

const TABLES: [Table; 8] = [
    Table::with_deletions("custody_portal_users", &["id"]),
    Table::with_deletions("custody_portal_recovery_codes", &["code_hash"]),
    Table::with_deletions("custody_portal_invitations", &["tenant_id", "email"]),
    Table::with_deletions("custody_portal_sso", &["tenant_id"]),
    Table::with_deletions("custody_portal_domains", &["domain"]),
    Table::without_deletions("custody_portal_subscriptions", &["id"]),
    Table::with_deletions("custody_portal_checkouts", &["tenant_id"]),
    Table::without_deletions("custody_portal_key", &["id"]),
];

/// Replaces the target's accounts with the source's, if the source has the portal's tables. Sessions
/// are not copied.
pub async fn copy_accounts(source: &Registry, target: &Registry) -> Result<()> {
    if source.database().with_connection(|db| SCHEMA.version(db)).await? == 0 {
        return Ok(());
    }
    let source = Accounts::open(source.clone()).await?;
    let target = Accounts::open(target.clone()).await?;
    // The target may be an earlier backup that others can read.
    if let Pool::Sqlite(connection) = target.db() {
        let path = connection.lock().await.path().to_owned();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).map_err(|error| {
            PortalError::Storage(format!("cannot make {} private: {error}", path.display()))
        })?;
    }
    for table in TABLES {
        table.copy(source.registry(), target.registry()).await?;
    }
    target.seal_clear_secrets().await?;
    target.erase_old_values().await
}
