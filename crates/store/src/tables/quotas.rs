//! Counts calls against the limits of grants. A grant's minute begins with the first call after its
//! last one ended.
//!
//! Most calls are far from their limits. So a counter is not read, but taken to be at zero, and the
//! statement that adds to it requires that it really has room. Only a counter for which that has
//! failed is read.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use custody_evidence::grant::Limits;
use custody_evidence::{Digest, Time};
use custody_sql::{Result, Tx, values};

use crate::{OverLimit, Quota};

const MINUTE: Duration = Duration::from_secs(60);
const MAX_REFUSING: usize = 4096;
const LATEST: &str = "key = $1 AND version = (SELECT MAX(version) FROM quotas WHERE key = $1)";

/// The counters that refused their last call, and so are read before they are used.
#[derive(Default)]
pub(crate) struct Refusing(HashSet<Digest>);

/// A counter as it was read or taken to be, and what one transaction does to it.
struct Counter {
    total: u64,
    minute_ends: Time,
    in_minute: u64,
    has_refused: bool,
    expires: Option<Time>,
    added: u64,
    /// The most calls that it may really have had, in all and in this minute, for those to be added.
    max_total: u64,
    max_in_minute: u64,
    /// Whether a refusal was found to be the first, before any call was added.
    refuses_first: bool,
}

impl Counter {
    fn new(tx: &mut Tx, quota: &Quota, must_read: bool, now: Time) -> Result<Self> {
        let sql =
            format!("SELECT total, minute_ends, in_minute, has_refused FROM quotas WHERE {LATEST}");
        let stored = if must_read { tx.optional(&sql, &values![&quota.key])? } else { None };
        let (total, ends, count, has_refused) = stored.unwrap_or((0, now, 0, false));
        let (minute_ends, in_minute) =
            if ends <= now { (now.plus(MINUTE), 0) } else { (ends, count) };
        Ok(Self {
            total,
            minute_ends,
            in_minute,
            has_refused,
            expires: quota.expires,
            added: 0,
            max_total: u64::MAX,
            max_in_minute: u64::MAX,
            refuses_first: false,
        })
    }

    fn check(&mut self, limits: Limits) -> Option<OverLimit> {
        let reached =
            |limit: Option<u32>, count| limit.filter(|it| u64::from(*it) <= count + self.added);
        let (limit, until) = match reached(limits.total_calls, self.total) {
            Some(limit) => (limit, None),
            None => (reached(limits.calls_per_minute, self.in_minute)?, Some(self.minute_ends)),
        };
        let is_first = !std::mem::replace(&mut self.has_refused, true);
        self.refuses_first |= is_first && self.added == 0;
        Some(OverLimit { limit, until, is_first })
    }

    fn charge(&mut self, limits: Limits) {
        (self.added, self.has_refused) = (self.added + 1, false);
        let room = |limit: Option<u32>| limit.map_or(u64::MAX, |it| u64::from(it) - self.added);
        self.max_total = self.max_total.min(room(limits.total_calls));
        self.max_in_minute = self.max_in_minute.min(room(limits.calls_per_minute));
    }

    fn save(&self, tx: &mut Tx, key: &Digest, now: Time) -> Result<()> {
        tx.lock(&format!("quota {key}"))?;
        tx.write(
            "INSERT INTO quotas SELECT $1, 0, 0, 0, 0, 0, NULL
             WHERE (SELECT MAX(version) FROM quotas WHERE key = $1) IS NULL",
            &values![key],
        )?;
        let in_minute = "CASE WHEN minute_ends <= $2 THEN 0 ELSE in_minute END";
        let update = format!(
            "UPDATE quotas SET version = version + 1, total = total + $4,
                 in_minute = {in_minute} + $4, has_refused = $5, expires = $6,
                 minute_ends = CASE WHEN minute_ends <= $2 THEN $3 ELSE minute_ends END
             WHERE {LATEST} AND total <= $7 AND {in_minute} <= $8 AND has_refused * $9 = 0"
        );
        let changes =
            values![key, now, now.plus(MINUTE), self.added, self.has_refused, self.expires];
        let conditions = values![self.max_total, self.max_in_minute, self.refuses_first];
        tx.require(&update, &[&changes[..], &conditions].concat())
    }
}

/// The counters that one transaction uses. They are in order, so that replicas lock them in one order.
pub(crate) struct Counters<'a> {
    counters: BTreeMap<Digest, Counter>,
    refusing: &'a mut Refusing,
    must_read_all: bool,
    now: Time,
}

impl<'a> Counters<'a> {
    pub fn new(refusing: &'a mut Refusing, must_read_all: bool) -> Self {
        Self { counters: BTreeMap::new(), refusing, must_read_all, now: Time::now() }
    }

    pub fn count(&mut self, tx: &mut Tx, quotas: &[Quota]) -> Result<Option<OverLimit>> {
        for (depth, quota) in quotas.iter().enumerate() {
            let must_read = self.must_read_all || self.refusing.0.contains(&quota.key);
            let counter = match self.counters.entry(quota.key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(Counter::new(tx, quota, must_read, self.now)?),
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
        let Refusing(refusing) = self.refusing;
        if refusing.len() >= MAX_REFUSING {
            refusing.clear();
        }
        for (key, counter) in &self.counters {
            _ = if counter.has_refused { refusing.insert(*key) } else { refusing.remove(key) };
            if counter.added > 0 || counter.refuses_first {
                counter.save(tx, key, self.now)?;
            }
        }
        Ok(())
    }

    fn charge(&mut self, quotas: &[Quota]) {
        for quota in quotas {
            self.counters.entry(quota.key).and_modify(|counter| counter.charge(quota.limits));
        }
    }
}
