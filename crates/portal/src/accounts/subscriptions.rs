//! What Stripe has said of each subscription, and the plan that follows from it.
//!
//! Only the latest word on a subscription is kept, so neither the order of events nor a repeat matters.

use custody_log::registry::Plan;
use custody_log::{Registry, sql};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Accounts, Checkout, chain};
use crate::Result;

/// How a subscription stands. Stripe's times are whole seconds, within which the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Unpaid,
    Paid,
    Ended,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Subscription {
    pub id: String,
    pub tenant_id: String,
    pub customer: String,
    pub standing: Standing,
    /// When Stripe said so, in seconds since 1970.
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
        let all = self.subscriptions(tenant).await?;
        Ok(all.into_iter().min_by_key(|it| it.standing != Standing::Paid).map(|it| it.customer))
    }

    /// Takes note of `news` unless something later is known. When the tenant starts or stops paying,
    /// it moves between the free and the team plan.
    pub(crate) async fn note_subscription(&self, actor: &str, news: &Subscription) -> Result<()> {
        self.amend(&news.tenant_id, || async {
            let Some(tenant) = self.registry.tenant(&news.tenant_id).await? else {
                return Ok(Vec::new());
            };
            let known = self.subscriptions(&tenant.id).await?;
            let order = |it: &Subscription| (it.as_of, it.standing);
            if known.iter().any(|old| old.id == news.id && order(old) >= order(news)) {
                return Ok(Vec::new());
            }
            let upsert = "INSERT INTO custody_portal_subscriptions VALUES ($1, $2, $3, $4, $5)
                          ON CONFLICT (id) DO UPDATE
                          SET tenant_id = $2, customer = $3, standing = $4, as_of = $5";
            let standing = json!(news.standing);
            let mut statements = vec![sql!(
                upsert,
                &*news.id,
                &*tenant.id,
                &*news.customer,
                standing.as_str(),
                news.as_of
            )];
            let is_paid = |it: &Subscription| it.standing == Standing::Paid;
            let paid_before = known.iter().any(is_paid);
            let pays = known.iter().filter(|old| old.id != news.id).chain([news]).any(is_paid);
            statements.extend((pays && !paid_before).then(|| Checkout::deletion(&tenant.id)));
            let plan = match (paid_before, pays, tenant.plan) {
                (false, true, Plan::Free) => Plan::Team,
                (true, false, Plan::Team) => Plan::Free,
                _ => return Ok(statements),
            };
            statements.extend(chain(Registry::plan_change(actor, &tenant.id, plan)));
            Ok(statements)
        })
        .await
    }
}
