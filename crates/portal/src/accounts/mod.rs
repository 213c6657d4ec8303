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

use custody_log::Registry;
use custody_sql::{Migration, Pool, Schema, Statement, sql};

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

const SCHEMA: Schema = Schema {
    component: "portal",
    migrations: &[
        Migration::portable(include_str!("../../migrations/0001_initial.sql")),
        Migration::portable(include_str!("../../migrations/0002_sealing_key_and_checkouts.sql")),
    ],
};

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
        registry.database().with_connection(|db| SCHEMA.migrate(db)).await?;
        Ok(Self { registry })
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    fn db(&self) -> &Pool {
        self.registry.database()
    }

    /// Runs the statements that `decide` returns, with optimistic locking: if the tenant changed in
    /// the meantime, `decide` runs again. So rules that span rows hold across processes.
    async fn update_tenant<F>(&self, tenant: &str, decide: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<Vec<Statement>>>,
    {
        let read = "SELECT revision FROM custody_portal_revisions WHERE tenant_id = $1";
        let advance = "INSERT INTO custody_portal_revisions VALUES ($1, $2) ON CONFLICT (tenant_id)
                       DO UPDATE SET revision = $2 WHERE custody_portal_revisions.revision < $2";
        for _ in 0..MAX_UPDATE_ATTEMPTS {
            let seen = self.db().scalar(sql!(read, tenant)).await?.unwrap_or(0_u64);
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
