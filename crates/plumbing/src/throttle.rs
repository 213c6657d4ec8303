//! Rate limits that allow a burst.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// One use every `interval`, of which `burst` can be saved up.
#[derive(Clone, Copy)]
pub struct Rate {
    /// How long one use takes to come back.
    pub interval: Duration,
    /// The most uses in a row.
    pub burst: u32,
}

/// For each key, the time at which its whole burst will be back.
pub struct Throttle<K>(Mutex<HashMap<K, Instant>>);

impl<K> Default for Throttle<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> Throttle<K> {
    /// Takes one use, or says how long until there is one.
    pub fn take(&self, key: K, rate: Rate) -> Result<(), Duration> {
        self.take_if(key, rate, true)
    }

    /// Like [`Throttle::take`], but a use that is there is spent only if `spend`.
    pub fn take_if(&self, key: K, rate: Rate, spend: bool) -> Result<(), Duration> {
        let (mut rested, now) = (self.0.lock(), Instant::now());
        let after_this = rested.get(&key).map_or(now, |at| now.max(*at)) + rate.interval;
        match (after_this - now).saturating_sub(rate.interval * rate.burst) {
            Duration::ZERO if spend => {}
            Duration::ZERO => return Ok(()),
            wait => return Err(wait),
        }
        // Sweeping only when the map would grow keeps the cost of a use constant.
        if rested.len() == rested.capacity() {
            rested.retain(|_, at| *at > now);
        }
        rested.insert(key, after_this);
        Ok(())
    }

    /// Gives `key` its whole burst back.
    pub fn forgive(&self, key: &K) {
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
