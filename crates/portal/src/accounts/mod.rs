//! The portal's tables and the rules for changing them. Each change to a tenant is written to the
//! log's audit trail in the same transaction.

mod checkouts;
mod copy;
mod invitations;
mod members;
mod mfa;
mod secrets;
mod sessions;
mod sso;
mod subscriptions;
mod users;

use custody_log::registry::sql::{Database, Statement};
use custody_log::{Registry, sql};
use serde::Deserialize;

pub(crate) use self::checkouts::Checkout;
pub use self::copy::copy_accounts;
pub(crate) use self::invitations::Invitation;
pub(crate) use self::members::Actor;
pub(crate) use self::sessions::{Method, Session};
pub(crate) use self::sso::Identity;
pub use self::sso::Sso;
pub(crate) use self::subscriptions::{Subscription, SubscriptionStatus};
pub use self::users::User;
use crate::{PortalError, Result};

const COMPONENT: &str = "portal";

/// An address is unique among the accounts with a password, and within a tenant. So an identity
/// from single sign-on can have an account beside a stranger's that claims the same address.
const SCHEMA: &[&str] = &[
    "
    CREATE TABLE custody_portal_users (
        id TEXT PRIMARY KEY, email TEXT NOT NULL, name TEXT NOT NULL, company TEXT, password TEXT,
        tenant_id TEXT, role TEXT, issuer TEXT, subject TEXT, totp_secret TEXT, totp_since TEXT,
        totp_step BIGINT NOT NULL DEFAULT 0, created_at TEXT NOT NULL,
        UNIQUE (tenant_id, email), UNIQUE (tenant_id, issuer, subject));
    CREATE UNIQUE INDEX custody_portal_logins ON custody_portal_users (email)
        WHERE password IS NOT NULL;
    CREATE TABLE custody_portal_sessions (
        id_hash TEXT PRIMARY KEY, user_id TEXT NOT NULL, method TEXT NOT NULL,
        expires_at TEXT NOT NULL);
    CREATE INDEX custody_portal_sessions_by_expiry ON custody_portal_sessions (expires_at);
    CREATE TABLE custody_portal_recovery_codes (user_id TEXT NOT NULL, code_hash TEXT PRIMARY KEY);
    CREATE TABLE custody_portal_invitations (
        tenant_id TEXT NOT NULL, email TEXT NOT NULL, role TEXT NOT NULL,
        code_hash TEXT NOT NULL UNIQUE, invited_by TEXT NOT NULL, expires_at TEXT NOT NULL,
        PRIMARY KEY (tenant_id, email));
    CREATE TABLE custody_portal_sso (
        tenant_id TEXT PRIMARY KEY, issuer TEXT NOT NULL, client_id TEXT NOT NULL,
        client_secret TEXT NOT NULL, default_role TEXT NOT NULL, enforced BIGINT NOT NULL);
    CREATE TABLE custody_portal_domains (domain TEXT PRIMARY KEY, tenant_id TEXT NOT NULL);
    CREATE TABLE custody_portal_subscriptions (
        id TEXT PRIMARY KEY, tenant_id TEXT NOT NULL, customer TEXT NOT NULL,
        standing TEXT NOT NULL, as_of BIGINT NOT NULL);
    CREATE TABLE custody_portal_revisions (tenant_id TEXT PRIMARY KEY, revision BIGINT NOT NULL);
",
    "
    CREATE TABLE custody_portal_key (id BIGINT PRIMARY KEY, public_key TEXT NOT NULL);
    CREATE TABLE custody_portal_checkouts (
        tenant_id TEXT PRIMARY KEY, id TEXT NOT NULL, url TEXT NOT NULL);
    DELETE FROM custody_portal_invitations
        WHERE (tenant_id, email) IN (SELECT tenant_id, email FROM custody_portal_users);
",
];

/// An attempt fails only when a concurrent one succeeds.
const MAX_UPDATE_ATTEMPTS: usize = 20;

/// The portal's tables in a log's database. Clones share their connections.
#[derive(Clone)]
pub struct Accounts {
    registry: Registry,
}

impl Accounts {
    /// Opens the tables, making them if they are missing.
    pub async fn open(registry: Registry) -> Result<Self> {
        registry.database().migrate(COMPONENT, SCHEMA).await?;
        Ok(Self { registry })
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    fn db(&self) -> &Database {
        self.registry.database()
    }

    /// Runs the statements that `decide` returns, with optimistic locking: if the tenant changed in
    /// the meantime, `decide` runs again. So rules that span rows hold across processes.
    async fn update_tenant<F>(&self, tenant: &str, decide: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<Vec<Statement>>>,
    {
        #[derive(Deserialize)]
        struct Row {
            revision: u64,
        }
        let read = "SELECT revision FROM custody_portal_revisions WHERE tenant_id = $1";
        let advance = "INSERT INTO custody_portal_revisions VALUES ($1, $2) ON CONFLICT (tenant_id)
                       DO UPDATE SET revision = $2 WHERE custody_portal_revisions.revision < $2";
        for _ in 0..MAX_UPDATE_ATTEMPTS {
            let seen = self.db().row(sql!(read, tenant)).await?.map_or(0, |row: Row| row.revision);
            let statements = decide().await?;
            if statements.is_empty()
                || self.db().change(sql!(advance, tenant, seen + 1), statements).await? > 0
            {
                return Ok(());
            }
        }
        Err(PortalError::Conflict("others are changing this tenant; try again".into()))
    }
}

/// Joins a statement and its follow-ups into one list for [`Accounts::update_tenant`].
fn statements_of((first, mut then): (Statement, Vec<Statement>)) -> Vec<Statement> {
    then.insert(0, first);
    then
}
