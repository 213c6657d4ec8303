//! Copies the portal's tables when a log is backed up, restored or migrated.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use custody_log::registry::Table;
use custody_log::registry::sql::Database;
use custody_log::{Registry, sql};
use serde_json::Value;

use super::{Accounts, COMPONENT};
use crate::{PortalError, Result};

const TABLES: [Table; 8] = [
    Table::changing(
        "custody_portal_users",
        "id",
        "email name company password tenant_id role issuer subject totp_secret totp_since \
         #totp_step created_at",
    ),
    Table::changing("custody_portal_recovery_codes", "code_hash", "user_id"),
    Table::changing(
        "custody_portal_invitations",
        "tenant_id email",
        "role code_hash invited_by expires_at",
    ),
    Table::changing(
        "custody_portal_sso",
        "tenant_id",
        "issuer client_id client_secret default_role #enforced",
    ),
    Table::changing("custody_portal_domains", "domain", "tenant_id"),
    Table::growing("custody_portal_subscriptions", "id", "tenant_id customer standing #as_of"),
    Table::changing("custody_portal_checkouts", "tenant_id", "id url"),
    Table::growing("custody_portal_key", "#id", "public_key"),
];

/// Replaces the target's accounts with the source's, if the source has the portal's tables. Sessions
/// are not copied.
pub async fn copy_accounts(source: &Registry, target: &Registry) -> Result<()> {
    let used = sql!("SELECT version FROM custody_versions WHERE component = $1", COMPONENT);
    if source.database().row::<Value>(used).await?.is_none() {
        return Ok(());
    }
    let source = Accounts::open(source.clone()).await?;
    let target = Accounts::open(target.clone()).await?;
    // The target may be an earlier backup that others can read.
    if let Database::Sqlite(connection) = target.db()
        && let Some(path) = connection.lock().await.path()
    {
        fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(|error| {
            PortalError::Storage(format!("cannot make {path} private: {error}"))
        })?;
    }
    for table in TABLES {
        table.copy(source.db(), target.db()).await?;
    }
    target.seal_clear_secrets().await?;
    target.erase_old_values().await
}
