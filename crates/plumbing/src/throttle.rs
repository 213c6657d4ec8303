//! A rate limiter that allows bursts, by the generic cell rate algorithm.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// One use every `interval`, of which `burst` can be saved up.
#[derive(Clone, Copy)]
pub struct Rate {
    /// The time in which one use is replenished.
    pub interval: Duration,
    /// The most uses in a row.
    pub burst: u32,
}

/// A rate limiter. It stores for each key the time at which the whole burst is available again.
pub struct Throttle<K>(Mutex<HashMap<K, Instant>>);

impl<K> Default for Throttle<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> Throttle<K> {
    /// Takes one use, or returns how long until one is available.
    pub fn take(&self, key: K, rate: Rate) -> Result<(), Duration> {
        self.take_if(key, rate, true)
    }

    /// Like [`Throttle::take`], but an available use is spent only if `spend` is true.
    pub fn take_if(&self, key: K, rate: Rate, spend: bool) -> Result<(), Duration> {
        let (mut refilled_at, now) = (self.0.lock(), Instant::now());
        let after_this = refilled_at.get(&key).map_or(now, |at| now.max(*at)) + rate.interval;
        match (after_this - now).saturating_sub(rate.interval * rate.burst) {
            Duration::ZERO if spend => {}
            Duration::ZERO => return Ok(()),
            wait => return Err(wait),
        }
        // Sweeping only when the map would grow keeps the cost of a use constant.
        if refilled_at.len() == refilled_at.capacity() {
            refilled_at.retain(|_, at| *at > now);
        }
        refilled_at.insert(key, after_this);
        Ok(())
    }

    /// Makes the whole burst of `key` available again.
    pub fn reset(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_its_own_burst() {
        let (throttle, rate) =
            (Throttle::default(), Rate { interval: Duration::from_secs(60), burst: 3 });
        assert!((0..9).all(|_| throttle.take_if("a", rate, false).is_ok()));
        assert_eq!((0..9).filter(|_| throttle.take("a", rate).is_ok()).count(), 3);
        assert!(throttle.take_if("a", rate, false).unwrap_err() <= rate.interval);
        assert!(throttle.take("b", rate).is_ok());
    }
}
