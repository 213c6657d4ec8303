//! Keeps the stored TOTP secrets and OIDC client secrets sealed under the portal's current key.

use custody_evidence::Secret;
use custody_sql::sql;
use serde::Deserialize;
use serde_json::json;

use super::Accounts;
use crate::sealing::{OpeningKey, SealingKey, is_sealed};
use crate::{PortalError, Result};

/// A secret as it is stored, and the row that it belongs to.
#[derive(Deserialize)]
struct StoredSecret {
    secret: Secret,
    #[serde(flatten)]
    owner: SecretOwner,
}

/// The row that a secret is bound to. A client secret opens only for its own provider.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum SecretOwner {
    User { id: String },
    Client { tenant_id: String, issuer: String, client_id: String },
}

impl SecretOwner {
    pub fn context(&self) -> String {
        match self {
            Self::User { id } => json!(["totp", id]),
            Self::Client { tenant_id, issuer, client_id } => {
                json!(["oidc", tenant_id, issuer, client_id])
            }
        }
        .to_string()
    }
}

impl StoredSecret {
    fn open(&self, key: &OpeningKey) -> Option<Secret> {
        key.open(&self.owner.context(), &self.secret)
    }
}

impl Accounts {
    /// The key under which secrets are sealed. `portal_secret` gives it where no portal has run yet.
    pub(super) async fn sealing_key(&self, portal_secret: Option<&Secret>) -> Result<SealingKey> {
        let missing = "no portal has stored the key that seals secrets here; start `custody portal` \
                       on this database first, or give its secret with --secret-env";
        match (self.stored_key().await?, portal_secret) {
            (Some(key), _) => Ok(key),
            (None, Some(secret)) => Ok(OpeningKey::derive(secret)?.public),
            (None, None) => Err(PortalError::invalid(missing)),
        }
    }

    async fn stored_key(&self) -> Result<Option<SealingKey>> {
        let text = self.db().scalar(sql!("SELECT public_key FROM custody_portal_key")).await?;
        text.map(|text: String| SealingKey::from_text(&text)).transpose()
    }

    /// Makes `key` the sealing key, and reseals the secrets that are in clear or under the `old` key.
    /// Returns how many secrets neither key opens.
    pub(crate) async fn install_key(
        &self,
        key: &OpeningKey,
        old: Option<&OpeningKey>,
    ) -> Result<usize> {
        let upsert = "INSERT INTO custody_portal_key VALUES (1, $1)
                      ON CONFLICT (id) DO UPDATE SET public_key = $1";
        self.db().execute(sql!(upsert, key.public.to_text())).await?;
        let (mut unreadable, mut changed) = (0, false);
        for stored in self.stored_secrets().await? {
            if is_sealed(&stored.secret) && stored.open(key).is_some() {
                continue;
            }
            match stored.open(old.unwrap_or(key)) {
                Some(secret) => changed |= self.reseal(&stored, &secret, &key.public).await?,
                None => unreadable += 1,
            }
        }
        if changed {
            self.erase_old_values().await?;
        }
        Ok(unreadable)
    }

    /// Seals the secrets that were copied here in clear, if a portal has stored its key.
    pub(super) async fn seal_clear_secrets(&self) -> Result<()> {
        let Some(key) = self.stored_key().await? else { return Ok(()) };
        for stored in self.stored_secrets().await?.iter().filter(|it| !is_sealed(&it.secret)) {
            self.reseal(stored, &stored.secret, &key).await?;
        }
        Ok(())
    }

    pub(super) async fn erase_old_values(&self) -> Result<()> {
        Ok(self.db().vacuum(&["custody_portal_users", "custody_portal_sso"]).await?)
    }

    async fn stored_secrets(&self) -> Result<Vec<StoredSecret>> {
        let users = "SELECT id, totp_secret AS secret FROM custody_portal_users WHERE totp_secret IS NOT NULL";
        let clients =
            "SELECT tenant_id, issuer, client_id, client_secret AS secret FROM custody_portal_sso";
        let mut all = self.db().rows(sql!(users)).await?;
        all.extend(self.db().rows(sql!(clients)).await?);
        Ok(all)
    }

    /// Replaces `stored` with `secret`, sealed. Returns false if the row has changed meanwhile.
    async fn reseal(
        &self,
        stored: &StoredSecret,
        secret: &Secret,
        key: &SealingKey,
    ) -> Result<bool> {
        let (update, id) = match &stored.owner {
            SecretOwner::User { id } => (
                "UPDATE custody_portal_users SET totp_secret = $3 WHERE id = $1 AND totp_secret = $2",
                id,
            ),
            SecretOwner::Client { tenant_id, .. } => (
                "UPDATE custody_portal_sso SET client_secret = $3
                 WHERE tenant_id = $1 AND client_secret = $2",
                tenant_id,
            ),
        };
        let sealed = key.seal(&stored.owner.context(), secret)?;
        Ok(self.db().execute(sql!(update, &**id, stored.secret.expose(), sealed)).await? > 0)
    }
}
