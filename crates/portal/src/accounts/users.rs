//! Accounts and their passwords.

use custody_evidence::{Secret, Time};
use custody_log::registry::{Tenant, TenantSettings};
use custody_log::{LogError, Registry};
use custody_sql::{Statement, sql};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::sessions::account_changed;
use super::{Accounts, Session, statements_of};
use crate::error::AtField;
use crate::{Email, PortalError, Result, Role, passwords};

/// An account. It belongs to at most one tenant.
#[derive(Clone, Debug, Deserialize)]
pub struct User {
    /// Its id, which never changes.
    pub id: String,
    /// The address that it signs in with.
    pub email: Email,
    /// The user's full name.
    pub name: String,
    /// The company that was named at registration.
    pub company: Option<String>,
    /// Its tenant.
    pub tenant_id: Option<String>,
    /// Its role there.
    pub role: Option<Role>,
    /// The issuer of its identity, once it has used single sign-on.
    pub issuer: Option<String>,
    /// When it was made.
    pub created_at: Time,
    pub(super) subject: Option<String>,
    pub(super) password: Option<Secret>,
    pub(super) totp_secret: Option<Secret>,
    pub(super) totp_since: Option<Time>,
}

impl User {
    /// Whether signing in takes a one-time code.
    pub fn has_mfa(&self) -> bool {
        self.totp_since.is_some()
    }

    pub(crate) fn has_password(&self) -> bool {
        self.password.is_some()
    }

    /// Its name in the audit trail.
    pub(crate) fn actor(&self) -> String {
        format!("portal:{}", self.email)
    }

    /// The audit statements for what `actor` did to this account. There are none without a tenant.
    pub(super) fn audited(&self, actor: &str, action: &str) -> Vec<Statement> {
        let detail = json!({ "email": self.email, "role": self.role });
        let tenant = self.tenant_id.as_deref();
        tenant.map(|tenant| Registry::audited(actor, action, tenant, detail)).unwrap_or_default()
    }

    /// The statement that deletes this account, and those that clean up and audit the deletion.
    pub(super) fn deletion(&self, actor: &str) -> (Statement, Vec<Statement>) {
        let mut then =
            vec![self.delete_invitations(), self.end_sessions(None), self.delete_recovery_codes()];
        then.extend(self.audited(actor, "member.remove"));
        (sql!("DELETE FROM custody_portal_users WHERE id = $1", &*self.id), then)
    }

    /// The statement that makes this account a member if it is none, and those that record it.
    pub(super) fn join_statements(&self, tenant: &str, role: Role) -> (Statement, Vec<Statement>) {
        let update = "UPDATE custody_portal_users SET tenant_id = $2, role = $3
                      WHERE id = $1 AND tenant_id IS NULL";
        let detail = json!({ "email": self.email, "role": role });
        let audit = Registry::audited(&self.actor(), "member.join", tenant, detail);
        (sql!(update, &*self.id, tenant, role.as_str()), audit)
    }

    pub(super) fn require_no_tenant(&self) -> Result<()> {
        self.tenant_id.is_none().then_some(()).ok_or_else(has_tenant)
    }
}

fn has_tenant() -> PortalError {
    PortalError::Conflict("this account has a tenant already, and can have only one".into())
}

impl Accounts {
    /// Every account, by tenant and address.
    pub async fn users(&self) -> Result<Vec<User>> {
        let select = "SELECT * FROM custody_portal_users ORDER BY COALESCE(tenant_id, ''), email";
        Ok(self.db().rows(sql!(select)).await?)
    }

    pub(super) async fn user(&self, id: &str) -> Result<Option<User>> {
        Ok(self.db().row(sql!("SELECT * FROM custody_portal_users WHERE id = $1", id)).await?)
    }

    /// Makes an account that has no tenant yet.
    pub(crate) async fn add_user(
        &self,
        email: &Email,
        name: &str,
        company: Option<&str>,
        password: Secret,
    ) -> Result<User> {
        let (id, hash) = (Uuid::new_v4().to_string(), passwords::hash(password).await?);
        let insert =
            "INSERT INTO custody_portal_users (id, email, name, company, password, created_at)
                      VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
        let insert = sql!(insert, &*id, email.as_str(), name, company, hash, Time::now());
        self.db().execute(insert).await?;
        let taken = || PortalError::Conflict("this address has an account; sign in instead".into());
        self.user(&id).await?.ok_or_else(taken).at("email")
    }

    /// Deletes an account, even a tenant's last owner: that is for the log's operator to decide.
    pub async fn remove_user(&self, actor: &str, user: &User) -> Result<()> {
        let statements = statements_of(user.deletion(actor));
        match &user.tenant_id {
            Some(tenant) => self.update_tenant(tenant, || async { Ok(statements.clone()) }).await,
            None => Ok(self.registry.transaction(statements).await?),
        }
    }

    /// The account that this address and password sign in to.
    pub(crate) async fn authenticate(&self, email: &Email, password: Secret) -> Result<User> {
        let select = "SELECT * FROM custody_portal_users WHERE email = $1 AND password IS NOT NULL";
        let user: Option<User> = self.db().row(sql!(select, email.as_str())).await?;
        let stored = user.as_ref().and_then(|user| user.password.clone());
        let is_right = passwords::matches(password, stored).await?;
        let wrong = || PortalError::Unauthorized("the address or the password is wrong".into());
        user.filter(|_| is_right).ok_or_else(wrong)
    }

    /// Replaces the password, and signs the account out everywhere else.
    pub(crate) async fn change_password(
        &self,
        session: &Session,
        current: Secret,
        new: Secret,
    ) -> Result<()> {
        let user = &session.user;
        if !passwords::matches(current, user.password.clone()).await? {
            return Err(PortalError::invalid("that is not your present password").at("current"));
        }
        let update =
            "UPDATE custody_portal_users SET password = $2 WHERE id = $1 AND password = $3";
        let checked = user.password.as_ref().map(Secret::expose);
        let update = sql!(update, &*user.id, passwords::hash(new).await?, checked);
        let mut then = user.audited(&user.actor(), "password.change");
        then.push(user.end_sessions(Some(session)));
        (self.db().change(update, then).await? > 0).then_some(()).ok_or_else(account_changed)
    }

    /// Makes a tenant on the free plan, of which `user` is the owner.
    pub(crate) async fn create_tenant(&self, user: &User, id: &str) -> Result<Tenant> {
        user.require_no_tenant()?;
        let actor = user.actor();
        let added = self.registry.add_tenant(&actor, id, &TenantSettings::default()).await;
        let tenant = added.map_err(|error| match error {
            LogError::Invalid(_) => {
                PortalError::Conflict("that tenant id is taken; choose another".into())
            }
            other => other.into(),
        })?;
        let (join, audit) = user.join_statements(id, Role::Owner);
        if self.db().change(join, audit).await? == 0 {
            // The same account has just joined another tenant, so nobody could ever use this one.
            self.registry.disable_tenant(&actor, id).await?;
            return Err(has_tenant());
        }
        Ok(tenant)
    }
}
