//! Counts a tenant's appends by month, without a write for each batch.

use custody_evidence::Time;

use crate::registry::UsageLedger;
use crate::{LogError, Month, Result};

pub struct UsageMeter {
    ledger: Option<UsageLedger>,
    month: Month,
    month_end: Time,
    began_at: u64,
}

impl UsageMeter {
    pub fn new(ledger: Option<UsageLedger>) -> Self {
        Self { ledger, month: Month::current(), month_end: Time::from_millis(0), began_at: 0 }
    }

    pub fn is_out_of_date(&self) -> bool {
        self.ledger.is_some() && Time::now() >= self.month_end
    }

    pub async fn begin_month(&mut self, size: u64) -> Result<()> {
        if let Some(ledger) = &self.ledger {
            self.month = Month::current();
            self.began_at = ledger.begin(self.month, size).await?;
            self.month_end = self.month.end();
        }
        Ok(())
    }

    /// Checks that a tree of `size` leaves may take `more` under `quota`.
    pub fn admit(&self, size: u64, more: u64, quota: Option<u64>) -> Result<()> {
        let used = size.saturating_sub(self.began_at);
        match quota {
            Some(quota) if more > 0 && used + more > quota => Err(LogError::Limited {
                reason: format!(
                    "{used} of the {quota} appends for {} are used, which leaves no room for \
                     {more} more; move to a larger plan or wait for next month",
                    self.month
                ),
                retry_after: self.month_end.since(Time::now()),
            }),
            _ => Ok(()),
        }
    }
}
