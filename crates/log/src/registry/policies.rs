//! Stores the policy texts that a tenant publishes, so that a receipt's policy digest can be looked up.

use custody_evidence::{Digest, Time};
use custody_sql::sql;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Registry, check_line};
use crate::{LogError, Result};

const MAX_POLICY_BYTES: usize = 64 << 10;

/// A published policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Policy {
    /// The same as its digest.
    pub id: Digest,
    /// What the tenant calls it.
    pub name: String,
    /// The SHA-256 of its text, as receipts carry it.
    pub digest: Digest,
    /// The length of its text.
    #[serde(default)]
    pub bytes: usize,
    /// When it was published.
    pub created_at: Time,
    /// Who published it.
    pub created_by: String,
    /// Its Cedar text.
    pub text: String,
}

impl Registry {
    /// The tenant's policies, newest first.
    pub async fn policies(&self, tenant: &str) -> Result<Vec<Policy>> {
        let select = "SELECT *, digest AS id FROM custody_log_policies
                      WHERE tenant_id = $1 ORDER BY created_at DESC";
        let mut policies: Vec<Policy> = self.db.rows(sql!(select, tenant)).await?;
        policies.iter_mut().for_each(|policy| policy.bytes = policy.text.len());
        Ok(policies)
    }

    /// Publishes a policy's text and returns its digest. The same text twice is a conflict.
    pub async fn add_policy(
        &self,
        actor: &str,
        tenant: &str,
        name: &str,
        text: &str,
    ) -> Result<Digest> {
        check_line("a policy's name", name)?;
        if text.is_empty() || text.len() > MAX_POLICY_BYTES || text.contains('\0') {
            return Err(LogError::invalid("a policy is text of 1 to 65536 bytes"));
        }
        self.existing_tenant(tenant).await?;
        let digest = Digest::of(text);
        let insert = "INSERT INTO custody_log_policies VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
        let audit =
            Self::audited(actor, "policy.add", tenant, json!({ "name": name, "digest": digest }));
        match self
            .db
            .change(sql!(insert, tenant, digest, name, text, Time::now(), actor), audit)
            .await?
        {
            0 => Err(LogError::Conflict("that text is published already".to_owned())),
            _ => Ok(digest),
        }
    }

    /// Withdraws a policy. False if the tenant has none with that digest.
    pub async fn remove_policy(&self, actor: &str, tenant: &str, digest: Digest) -> Result<bool> {
        let delete = "DELETE FROM custody_log_policies WHERE tenant_id = $1 AND digest = $2";
        let audit = Self::audited(actor, "policy.remove", tenant, json!({ "digest": digest }));
        Ok(self.db.change(sql!(delete, tenant, digest), audit).await? > 0)
    }
}
