//! Sign-in sessions. A cookie refers to a row here, so a session can be ended before it expires.

use std::time::Duration;

use custody_evidence::{Digest, Secret, Time, keywords};
use custody_sql::{Statement, sql};
use serde::Deserialize;

use super::{Accounts, User};
use crate::{PortalError, Result};

keywords! {
    /// How a user signed in.
    Method {
        Password = "password",
        Sso = "sso",
    }
}

impl Method {
    /// The statement that ends the sessions that the tenant's members began in this way.
    pub(super) fn end_sessions_of(self, tenant: &str) -> Statement {
        let delete = "DELETE FROM custody_portal_sessions WHERE method = $1
                      AND user_id IN (SELECT id FROM custody_portal_users WHERE tenant_id = $2)";
        sql!(delete, self.as_str(), tenant)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Session {
    id_hash: Digest,
    pub method: Method,
    #[serde(flatten)]
    pub user: User,
}

impl User {
    /// The statement that ends this account's sessions.
    pub(super) fn end_sessions(&self, except: Option<&Session>) -> Statement {
        let kept = except.map(|session| session.id_hash.to_string()).unwrap_or_default();
        let delete = "DELETE FROM custody_portal_sessions WHERE user_id = $1 AND id_hash <> $2";
        sql!(delete, &*self.id, kept)
    }

    /// A statement that locks this account if the credential that `method` checked is unchanged.
    /// Checking it takes a while, during which the account's sessions may be ended.
    fn lock_if_unchanged(&self, method: Method) -> Statement {
        let (credential, value) = match method {
            Method::Password => ("password = $3", self.password.as_ref().map(Secret::expose)),
            Method::Sso => (
                "tenant_id IN (SELECT tenant_id FROM custody_portal_sso WHERE issuer = $3)",
                self.issuer.as_deref(),
            ),
        };
        let lock = format!(
            "UPDATE custody_portal_users SET totp_step = totp_step
             WHERE id = $1 AND totp_since IS NOT DISTINCT FROM $2 AND {credential}"
        );
        sql!(lock, &*self.id, self.totp_since, value)
    }
}

impl Accounts {
    /// Starts a session and returns its id.
    pub(crate) async fn start_session(
        &self,
        user: &User,
        method: Method,
        lifetime: Duration,
    ) -> Result<Secret> {
        if let (Method::Password, Some(tenant)) = (method, &user.tenant_id) {
            self.require_passwords_allowed(tenant).await?;
        }
        let (id, now) = (Secret::generate(), Time::now());
        let insert = "INSERT INTO custody_portal_sessions VALUES ($1, $2, $3, $4)";
        let insert = sql!(insert, id.hash(), &*user.id, method.as_str(), now.plus(lifetime));
        let sweep = sql!("DELETE FROM custody_portal_sessions WHERE expires_at < $1", now);
        match self.db().change(user.lock_if_unchanged(method), vec![insert, sweep]).await? {
            0 => Err(account_changed()),
            _ => Ok(id),
        }
    }

    /// The session of this id, with its account as it is now.
    pub(crate) async fn session(&self, id: &Secret) -> Result<Option<Session>> {
        let select = "SELECT u.*, s.id_hash, s.method FROM custody_portal_sessions s
                      JOIN custody_portal_users u ON u.id = s.user_id
                      LEFT JOIN custody_portal_sso o ON o.tenant_id = u.tenant_id
                      WHERE s.id_hash = $1 AND s.expires_at > $2
                      AND (s.method = 'sso' OR COALESCE(o.enforced, 0) = 0)";
        Ok(self.db().row(sql!(select, id.hash(), Time::now())).await?)
    }

    pub(crate) async fn end_session(&self, session: &Session) -> Result<()> {
        let delete = "DELETE FROM custody_portal_sessions WHERE id_hash = $1";
        self.db().execute(sql!(delete, session.id_hash)).await?;
        Ok(())
    }

    pub(super) async fn require_passwords_allowed(&self, tenant: &str) -> Result<()> {
        if self.sso(tenant).await?.is_some_and(|sso| sso.enforced) {
            let reason = "this tenant requires single sign-on; sign in that way";
            return Err(PortalError::Forbidden(reason.into()));
        }
        Ok(())
    }
}

pub(super) fn account_changed() -> PortalError {
    PortalError::Unauthorized("this account has just been changed; sign in again".into())
}
