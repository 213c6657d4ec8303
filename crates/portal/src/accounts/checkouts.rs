//! Stores each tenant's current Stripe Checkout session.
//!
//! Stripe takes one payment for a session. So a tenant that gets no second session while the first
//! may be paid, or has been, cannot pay twice, however late the webhook is.

use custody_sql::{Statement, sql};
use serde::Deserialize;

use super::{Accounts, SubscriptionStatus};
use crate::{PortalError, Result};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Checkout {
    #[serde(default)]
    pub id: String,
    pub url: String,
}

impl Checkout {
    pub(super) fn deletion(tenant: &str) -> Statement {
        sql!("DELETE FROM custody_portal_checkouts WHERE tenant_id = $1", tenant)
    }
}

impl Accounts {
    pub(crate) async fn checkout(&self, tenant: &str) -> Result<Option<Checkout>> {
        let select = "SELECT id, url FROM custody_portal_checkouts WHERE tenant_id = $1";
        Ok(self.db().row(sql!(select, tenant)).await?)
    }

    /// Refuses a tenant with a subscription that is paid, or that paying an invoice would revive.
    pub(crate) async fn require_no_subscription(&self, tenant: &str) -> Result<()> {
        if self.subscriptions(tenant).await?.iter().any(|it| it.status != SubscriptionStatus::Ended)
        {
            let reason = "this tenant has a subscription; pay or cancel it under Manage billing";
            return Err(PortalError::Conflict(reason.into()));
        }
        Ok(())
    }

    /// Stores `new` in place of `old`, unless another request was first. Returns the one to use.
    pub(crate) async fn replace_checkout(
        &self,
        tenant: &str,
        old: Option<&Checkout>,
        new: &Checkout,
    ) -> Result<Checkout> {
        self.update_tenant(tenant, || async {
            self.require_no_subscription(tenant).await?;
            if self.checkout(tenant).await?.as_ref() != old {
                return Ok(Vec::new());
            }
            let insert = "INSERT INTO custody_portal_checkouts VALUES ($1, $2, $3)";
            Ok(vec![Checkout::deletion(tenant), sql!(insert, tenant, &*new.id, &*new.url)])
        })
        .await?;
        let paid = || PortalError::Conflict("this tenant has just paid".into());
        self.checkout(tenant).await?.ok_or_else(paid)
    }
}
