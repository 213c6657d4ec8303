//! Stores Stripe subscriptions, and sets each tenant's plan from them.
//!
//! Only a subscription's latest state is kept, so repeated or reordered events do no harm.

use custody_log::Registry;
use custody_log::registry::Plan;
use custody_sql::sql;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Accounts, Checkout, statements_of};
use crate::Result;

/// Stripe's timestamps are whole seconds. Within one second, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SubscriptionStatus {
    Unpaid,
    Paid,
    Ended,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Subscription {
    pub id: String,
    pub tenant_id: String,
    pub customer: String,
    #[serde(rename = "standing")]
    pub status: SubscriptionStatus,
    /// The time of Stripe's event, in Unix seconds.
    pub as_of: i64,
}

impl Accounts {
    /// The tenant's subscriptions, the latest to change first.
    pub(crate) async fn subscriptions(&self, tenant: &str) -> Result<Vec<Subscription>> {
        let select =
            "SELECT * FROM custody_portal_subscriptions WHERE tenant_id = $1 ORDER BY as_of DESC";
        Ok(self.db().rows(sql!(select, tenant)).await?)
    }

    /// Stripe's id for the tenant: that of a subscription which is being paid, if there is one.
    pub(crate) async fn customer(&self, tenant: &str) -> Result<Option<String>> {
        let all = self.subscriptions(tenant).await?.into_iter();
        Ok(all.min_by_key(|it| it.status != SubscriptionStatus::Paid).map(|it| it.customer))
    }

    /// Stores `update` unless a later state is known. A tenant that starts or stops paying moves
    /// between the free and the team plan.
    pub(crate) async fn record_subscription(
        &self,
        actor: &str,
        update: &Subscription,
    ) -> Result<()> {
        self.update_tenant(&update.tenant_id, || async {
            let Some(tenant) = self.registry.tenant(&update.tenant_id).await? else {
                return Ok(Vec::new());
            };
            let known = self.subscriptions(&tenant.id).await?;
            let order = |it: &Subscription| (it.as_of, it.status);
            if known.iter().any(|old| old.id == update.id && order(old) >= order(update)) {
                return Ok(Vec::new());
            }
            let upsert = "INSERT INTO custody_portal_subscriptions VALUES ($1, $2, $3, $4, $5)
                          ON CONFLICT (id) DO UPDATE
                          SET tenant_id = $2, customer = $3, standing = $4, as_of = $5";
            let (id, customer, status) = (&*update.id, &*update.customer, json!(update.status));
            let mut statements =
                vec![sql!(upsert, id, &*tenant.id, customer, status.as_str(), update.as_of)];
            let is_paid = |it: &Subscription| it.status == SubscriptionStatus::Paid;
            let paid_before = known.iter().any(is_paid);
            let pays = known.iter().filter(|old| old.id != update.id).chain([update]).any(is_paid);
            statements.extend((pays && !paid_before).then(|| Checkout::deletion(&tenant.id)));
            let plan = match (paid_before, pays, tenant.plan) {
                (false, true, Plan::Free) => Plan::Team,
                (true, false, Plan::Team) => Plan::Free,
                _ => return Ok(statements),
            };
            statements.extend(statements_of(Registry::plan_change(actor, &tenant.id, plan)));
            Ok(statements)
        })
        .await
    }
}
