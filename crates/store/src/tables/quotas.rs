//! Counts calls against the limits of grants. A grant's minute begins with the first call after its
//! last one ended.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use custody_evidence::grant::Limits;
use custody_evidence::{Digest, Time};
use custody_sql::{Result, Tx, values};

use crate::{OverLimit, Quota};

const MINUTE: Duration = Duration::from_secs(60);

struct Counter {
    total: u64,
    minute_ends: Time,
    in_minute: u64,
    has_refused: bool,
    is_changed: bool,
}

impl Counter {
    fn read(tx: &mut Tx, key: &Digest, now: Time) -> Result<Self> {
        let sql = "SELECT total, minute_ends, in_minute, has_refused FROM quotas WHERE key = $1";
        let (total, ends, count, has_refused) =
            tx.optional(sql, &values![key])?.unwrap_or((0, now, 0, false));
        let (minute_ends, in_minute) =
            if ends <= now { (now.plus(MINUTE), 0) } else { (ends, count) };
        Ok(Self { total, minute_ends, in_minute, has_refused, is_changed: false })
    }

    fn check(&mut self, limits: Limits) -> Option<OverLimit> {
        let reached = |limit: Option<u32>, count| limit.filter(|limit| u64::from(*limit) <= count);
        let (limit, until) = match reached(limits.total_calls, self.total) {
            Some(limit) => (limit, None),
            None => (reached(limits.calls_per_minute, self.in_minute)?, Some(self.minute_ends)),
        };
        let is_first = !std::mem::replace(&mut self.has_refused, true);
        self.is_changed |= is_first;
        Some(OverLimit { limit, until, is_first })
    }

    fn charge(&mut self) {
        self.total += 1;
        self.in_minute += 1;
        (self.has_refused, self.is_changed) = (false, true);
    }
}

/// The counters that one transaction has touched, each read once and written once.
#[derive(Default)]
pub(crate) struct Counters(HashMap<Digest, Counter>);

impl Counters {
    pub fn count(&mut self, tx: &mut Tx, quotas: &[Quota]) -> Result<Option<OverLimit>> {
        for (depth, quota) in quotas.iter().enumerate() {
            let counter = match self.0.entry(quota.key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(Counter::read(tx, &quota.key, Time::now())?),
            };
            if let Some(over) = counter.check(quota.limits) {
                // A first denial gets a receipt, so it counts against the parent grants. Otherwise
                // an agent could fill the store by delegating one new grant after another that
                // allows no call.
                self.charge(&quotas[..if over.is_first { depth } else { 0 }]);
                return Ok(Some(over));
            }
        }
        self.charge(quotas);
        Ok(None)
    }

    pub fn save(self, tx: &mut Tx) -> Result<()> {
        tx.execute_all(
            "INSERT INTO quotas VALUES ($1, $2, $3, $4, $5) ON CONFLICT (key)
             DO UPDATE SET total = $2, minute_ends = $3, in_minute = $4, has_refused = $5",
            self.0.iter().filter(|(_, counter)| counter.is_changed).map(|(key, it)| {
                values![key, it.total, it.minute_ends, it.in_minute, it.has_refused]
            }),
        )?;
        Ok(())
    }

    fn charge(&mut self, quotas: &[Quota]) {
        for quota in quotas {
            self.0.entry(quota.key).and_modify(Counter::charge);
        }
    }
}
