//! Stores the hashes of tenants' tokens.

use custody_evidence::{Digest, Secret, Time};
use custody_sql::sql;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Registry, check_line};
use crate::{LogError, Result};

/// The label of tokens that their holder generated, and of which the log was given only the hash.
const DECLARED: &str = "declared";
/// A shorter prefix could revoke a token through a typing mistake.
const MIN_PREFIX_LENGTH: usize = 6;

/// A token's record, without the token itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Token {
    /// The tenant that it belongs to.
    pub tenant_id: String,
    /// What it is for.
    pub label: String,
    /// The SHA-256 of its text.
    pub token_hash: Digest,
    /// When it was made.
    pub created_at: Time,
    /// When it was revoked, if it is.
    pub revoked_at: Option<Time>,
    /// When it was last accepted, to the minute.
    pub last_used_at: Option<Time>,
}

impl Registry {
    /// The tenant's tokens, oldest first, revoked ones included.
    pub async fn tokens(&self, tenant: &str) -> Result<Vec<Token>> {
        self.existing_tenant(tenant).await?;
        let select =
            "SELECT * FROM custody_log_tokens WHERE tenant_id = $1 ORDER BY created_at, token_hash";
        Ok(self.db.rows(sql!(select, tenant)).await?)
    }

    /// Creates a token and returns it. Only its hash is stored.
    pub async fn mint_token(&self, actor: &str, tenant: &str, label: &str) -> Result<Secret> {
        check_line("a label", label)?;
        if label == DECLARED {
            return Err(LogError::Invalid(format!(
                "the label {DECLARED:?} is reserved; choose another"
            )));
        }
        self.existing_tenant(tenant).await?;
        let token = Secret::generate();
        self.add_token(actor, tenant, label, token.hash()).await?;
        Ok(token)
    }

    /// Makes `hashes` the whole set of the tenant's declared tokens. One that is left out is forgotten,
    /// and can be declared again; one that was revoked stays revoked. Minted ones are left alone.
    pub async fn declare_tokens(&self, actor: &str, tenant: &str, hashes: &[Digest]) -> Result<()> {
        let tokens = self.tokens(tenant).await?;
        for hash in hashes.iter().filter(|hash| tokens.iter().all(|t| t.token_hash != **hash)) {
            self.add_token(actor, tenant, DECLARED, *hash).await?;
        }
        for token in tokens.iter().filter(|t| t.label == DECLARED && t.revoked_at.is_none()) {
            if !hashes.contains(&token.token_hash) {
                let delete = "DELETE FROM custody_log_tokens
                              WHERE tenant_id = $1 AND token_hash = $2 AND revoked_at IS NULL";
                let detail = json!({ "prefix": token.token_hash.short() });
                let audit = Self::audited(actor, "token.revoke", tenant, detail);
                self.db.change(sql!(delete, tenant, token.token_hash), audit).await?;
            }
        }
        Ok(())
    }

    /// Revokes the tenant's tokens whose hash begins with `prefix`, and returns how many there were.
    pub async fn revoke_tokens(&self, actor: &str, tenant: &str, prefix: &str) -> Result<u64> {
        if prefix.len() < MIN_PREFIX_LENGTH || !prefix.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Err(LogError::Invalid(format!(
                "name a token by at least the first {MIN_PREFIX_LENGTH} hex characters of its hash"
            )));
        }
        self.existing_tenant(tenant).await?;
        // The prefix may be a whole token, pasted by mistake, so the audit trail gets only its start.
        let detail = json!({ "prefix": prefix.get(..12).unwrap_or(prefix) });
        let update = "UPDATE custody_log_tokens SET revoked_at = $3
                      WHERE tenant_id = $1 AND token_hash LIKE $2 AND revoked_at IS NULL";
        let update = sql!(update, tenant, prefix.to_ascii_lowercase() + "%", Time::now());
        Ok(self.db.change(update, Self::audited(actor, "token.revoke", tenant, detail)).await?)
    }

    pub(crate) async fn record_token_use(&self, tenant: &str, hash: Digest) -> Result<u64> {
        let update = "UPDATE custody_log_tokens SET last_used_at = $3 WHERE tenant_id = $1 AND token_hash = $2";
        Ok(self.db.execute(sql!(update, tenant, hash, Time::now())).await?)
    }

    async fn add_token(&self, actor: &str, tenant: &str, label: &str, hash: Digest) -> Result<u64> {
        let insert = "INSERT INTO custody_log_tokens VALUES ($1, $2, $3, $4, NULL, NULL) ON CONFLICT DO NOTHING";
        let detail = json!({ "label": label, "prefix": hash.short() });
        let audit = Self::audited(actor, "token.add", tenant, detail);
        Ok(self.db.change(sql!(insert, tenant, hash, label, Time::now()), audit).await?)
    }
}
