//! Slows an account that stores evidence faster than the volume can bear, before the volume is full
//! and everybody's calls are refused.
//!
//! Each account has a debt, which grows with what it stores and is paid off at one allowance an
//! hour. The allowance is the room that is left, so it shrinks as a flood goes on.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use custody_evidence::Digest;
use custody_protocol::budget::Overload;
use custody_store::Volume;
use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(3600);
/// The receipt of a refused call counts this many times, since it costs its sender nothing.
const REFUSAL_WEIGHT: u64 = 256;
/// The last tenth of the volume, up to this size, is kept for the accounts that store little.
const MAX_RESERVE_BYTES: u64 = 1 << 30;
/// In one period, an account may take one of this many shares of the reserve.
const RESERVE_SHARES: u64 = 64;
const MIN_ALLOWANCE: u64 = 1 << 20;
/// Postgres does not tell its room. There only refusals are counted, against this much.
const ASSUMED_FREE_BYTES: u64 = 10 << 30;
/// A call is delayed for at most this long, and is then refused.
const MAX_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct DiskQuota(Mutex<HashMap<Digest, Debt>>);

#[derive(Clone, Copy)]
struct Debt {
    bytes: u64,
    since: Instant,
}

impl Debt {
    fn at(self, now: Instant, allowance: u64) -> u64 {
        let periods = now.saturating_duration_since(self.since).div_duration_f64(PERIOD);
        self.bytes.saturating_sub((periods * allowance as f64) as u64)
    }
}

fn allowance(volume: Option<Volume>) -> u64 {
    let Some(Volume { available, capacity }) = volume else { return ASSUMED_FREE_BYTES };
    let reserve = MAX_RESERVE_BYTES.min(capacity / 10);
    available
        .saturating_sub(reserve)
        .max(available.min(reserve) / RESERVE_SHARES)
        .max(MIN_ALLOWANCE)
}

impl DiskQuota {
    /// Waits a moment if the account is over its allowance, and refuses the call if it still is.
    pub async fn admit(&self, account: Digest, volume: Option<Volume>) -> Result<(), Overload> {
        let Some(wait) = self.wait_for(account, volume, Instant::now()) else { return Ok(()) };
        Box::pin(tokio::time::sleep(wait.min(MAX_DELAY))).await;
        let reason = "this grant has stored too much evidence lately, for the room that the store has \
                      left; refused calls count most. Call less often, or give the store more room";
        let wait = self.wait_for(account, volume, Instant::now());
        wait.map_or(Ok(()), |wait| Err(Overload::of_caller(reason, wait)))
    }

    /// Notes that `bytes` were stored for a call of `account`.
    pub fn charge(&self, account: Digest, bytes: usize, volume: Option<Volume>) {
        if volume.is_some() {
            self.add_debt(account, bytes as u64, volume);
        }
    }

    /// Notes that `bytes` were stored for a call of `account` that was refused.
    pub fn charge_refusal(&self, account: Digest, bytes: usize, volume: Option<Volume>) {
        self.add_debt(account, REFUSAL_WEIGHT * bytes as u64, volume);
    }

    fn add_debt(&self, account: Digest, bytes: u64, volume: Option<Volume>) {
        let (mut debts, now, allowance) = (self.0.lock(), Instant::now(), allowance(volume));
        // Sweeping only when the map would grow keeps the cost of a call constant.
        if debts.len() == debts.capacity() {
            debts.retain(|_, debt| debt.at(now, allowance) > 0);
        }
        let debt = debts.entry(account).or_insert(Debt { bytes: 0, since: now });
        *debt = Debt { bytes: debt.at(now, allowance) + bytes, since: now };
    }

    fn wait_for(&self, account: Digest, volume: Option<Volume>, now: Instant) -> Option<Duration> {
        // A store that is full refuses every call itself, and says so.
        if volume.is_some_and(|volume| volume.available == 0) {
            return None;
        }
        let allowance = allowance(volume);
        let excess = self.0.lock().get(&account)?.at(now, allowance).checked_sub(allowance)?;
        Some(PERIOD.mul_f64(excess as f64 / allowance as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const CAPACITY: u64 = 10_240 * MIB;

    /// The MiB that an account stores in one burst, on a volume that had `available` before.
    fn burst(quota: &DiskQuota, account: &str, available: u64, is_refused: bool) -> u64 {
        let (account, mut stored) = (Digest::of(account), 0);
        let volume = |stored| Some(Volume { available: available - stored, capacity: CAPACITY });
        while quota.wait_for(account, volume(stored), Instant::now()).is_none() {
            let charge = if is_refused { DiskQuota::charge_refusal } else { DiskQuota::charge };
            charge(quota, account, MIB as usize, volume(stored));
            stored += MIB;
        }
        stored / MIB
    }

    #[test]
    fn a_flood_is_stopped_while_there_is_room_for_others() {
        let quota = DiskQuota::default();
        assert_eq!(burst(&quota, "refused", CAPACITY, true), 36);
        assert!((4608..4700).contains(&burst(&quota, "permitted", CAPACITY, false)));
        assert_eq!(burst(&quota, "late", 680 * MIB, false), 11);
    }

    #[test]
    fn a_debt_is_paid_off_with_time() {
        let (quota, account) = (DiskQuota::default(), Digest::of("a"));
        quota.charge_refusal(account, 60 << 20, None);
        let now = Instant::now();
        let wait = quota.wait_for(account, None, now).unwrap();
        assert_eq!(wait.as_secs().div_ceil(60), 30);
        assert_eq!(quota.wait_for(account, None, now + wait + Duration::from_secs(1)), None);
    }

    #[test]
    fn on_postgres_permitted_calls_are_not_counted() {
        let (quota, account) = (DiskQuota::default(), Digest::of("a"));
        quota.charge(account, 100 << 30, None);
        assert_eq!(quota.wait_for(account, None, Instant::now()), None);
    }
}
