//! The audit trail of changes to tenants.

use custody_evidence::Time;
use custody_sql::{Statement, sql};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Registry;
use crate::Result;

/// One change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct AuditEntry {
    /// Its number, which increases with each entry.
    pub id: u64,
    /// The time of the change.
    pub at: Time,
    /// Who made it, such as `cli:<user>@<host>`.
    pub actor: String,
    /// The kind of change, such as `token.add`.
    pub action: String,
    /// The tenant that was changed.
    pub tenant_id: String,
    /// The details, which never include a token.
    #[serde(deserialize_with = "custody_evidence::encoding::from_text")]
    pub detail: Value,
}

impl Registry {
    /// The statements that record a change, to be run in its transaction.
    pub fn audited(actor: &str, action: &str, tenant: &str, detail: Value) -> Vec<Statement> {
        let actor: String = actor.chars().filter(|c| !c.is_control()).take(300).collect();
        let insert = "INSERT INTO custody_log_audit
                      SELECT last_id, $1, $2, $3, $4, $5 FROM custody_log_counter";
        vec![
            sql!("UPDATE custody_log_counter SET last_id = last_id + 1"),
            sql!(insert, Time::now(), actor, action, tenant, detail.to_string()),
        ]
    }

    /// Records a change that was made elsewhere.
    pub async fn record(
        &self,
        actor: &str,
        action: &str,
        tenant: &str,
        detail: Value,
    ) -> Result<()> {
        self.transaction(Self::audited(actor, action, tenant, detail)).await
    }

    /// The newest `limit` changes to a tenant whose ids are below `before`, newest first.
    pub async fn audit_before(
        &self,
        tenant: &str,
        before: u64,
        limit: u64,
    ) -> Result<Vec<AuditEntry>> {
        let select = "SELECT * FROM custody_log_audit WHERE tenant_id = $1 AND id < $2
                      ORDER BY id DESC LIMIT $3";
        Ok(self.db.rows(sql!(select, tenant, before, limit)).await?)
    }

    /// The newest `limit` changes, to one tenant or to all, newest first.
    pub async fn audit(&self, tenant: Option<&str>, limit: u64) -> Result<Vec<AuditEntry>> {
        let of_all = sql!("SELECT * FROM custody_log_audit ORDER BY id DESC LIMIT $1", limit);
        match tenant {
            Some(tenant) => self.audit_before(tenant, u64::MAX, limit).await,
            None => Ok(self.db.rows(of_all).await?),
        }
    }
}
