//! Computes monthly usage from the size that each tree had at the start of each month.

use custody_plumbing::text::cell;
use custody_sql::sql;
use serde::{Deserialize, Serialize};

use super::{Plan, Registry, Tenant};
use crate::{Month, Result};

/// One tenant's numbers for one month.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// The month.
    pub month: Month,
    /// The tenant.
    pub id: String,
    /// Its log id.
    pub log_id: Option<String>,
    /// Its plan today.
    pub plan: Plan,
    /// Its monthly allowance today, if it has one.
    pub quota: Option<u64>,
    /// The leaves that it appended in the month.
    pub appends: u64,
    /// The size of its tree today.
    pub total_leaves: u64,
    /// Its tokens that are not revoked.
    pub live_tokens: u64,
    /// Whether it is disabled.
    pub disabled: bool,
}

#[derive(Deserialize)]
struct MonthStart {
    month: Month,
    first: u64,
}

impl Registry {
    /// The tenant's numbers for `month`.
    pub async fn usage(&self, tenant: Tenant, month: Month) -> Result<Usage> {
        let starts = self.month_starts(&tenant.id, month).await?;
        let total_leaves = self.storage(&tenant.id).await?.size().await?;
        let end = starts.get(1).map_or(total_leaves, |next| next.first);
        let start = starts.first().filter(|start| start.month == month);
        Ok(Usage {
            month,
            quota: tenant.allowance(),
            appends: start.map_or(0, |start| end.saturating_sub(start.first)),
            total_leaves,
            live_tokens: tenant.tokens,
            disabled: tenant.disabled_at.is_some(),
            plan: tenant.plan,
            log_id: tenant.log_id,
            id: tenant.id,
        })
    }

    /// Every tenant's numbers for `month`.
    pub async fn usage_of_all(&self, month: Month) -> Result<Vec<Usage>> {
        let mut rows = Vec::new();
        for tenant in self.tenants().await? {
            rows.push(self.usage(tenant, month).await?);
        }
        Ok(rows)
    }

    /// The first two months from `month` on in which the tenant appended.
    async fn month_starts(&self, tenant: &str, month: Month) -> Result<Vec<MonthStart>> {
        let select = "SELECT month, first FROM custody_log_months
                      WHERE tenant_id = $1 AND month >= $2 ORDER BY month LIMIT 2";
        Ok(self.db.rows(sql!(select, tenant, month)).await?)
    }
}

/// The rows as CSV, with a header.
pub fn usage_csv(rows: &[Usage]) -> Result<Vec<u8>, csv::Error> {
    let header = "month,tenant,log_id,plan,quota,appends,total_leaves,live_tokens,disabled";
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(header.split(','))?;
    for row in rows {
        let names = (row.month, cell(&row.id), row.log_id.as_deref().map(cell), row.plan);
        let counts = (row.quota, row.appends, row.total_leaves, row.live_tokens);
        csv.serialize((names, counts, row.disabled))?;
    }
    csv.into_inner().map_err(|error| error.into_error().into())
}

/// Records the size that one tenant's tree had at the start of each month.
pub(crate) struct UsageLedger {
    pub registry: Registry,
    pub tenant: String,
}

impl UsageLedger {
    /// Records that `month` began at `size`, unless a size is recorded already. Returns the recorded size.
    pub async fn begin(&self, month: Month, size: u64) -> Result<u64> {
        let insert = "INSERT INTO custody_log_months VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.registry.db.execute(sql!(insert, self.tenant, month, size)).await?;
        let starts = self.registry.month_starts(&self.tenant, month).await?;
        Ok(starts.first().map_or(size, |start| start.first))
    }
}
