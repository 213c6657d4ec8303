//! Rate limits on sign-in and registration. An attempt is counted before it is checked, so concurrent
//! requests get no extra tries.

use std::net::IpAddr;
use std::time::Duration;

use custody_plumbing::throttle::{Rate, Throttle};

use crate::{Email, PortalError, Result};

/// What attempts are counted under.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RateKey {
    RegistrationsFrom(IpAddr),
    LoginsFrom(IpAddr),
    RedirectsFrom(IpAddr),
    PasswordsFor(Email),
    /// One-time codes, by the id of the account.
    CodesFor(String),
}

#[derive(Default)]
pub struct RateLimits(Throttle<RateKey>);

impl RateLimits {
    pub fn take(&self, key: &RateKey) -> Result<()> {
        let (burst, seconds) = match key {
            RateKey::RegistrationsFrom(_) => (5, 600),
            RateKey::LoginsFrom(_) => (30, 10),
            RateKey::RedirectsFrom(_) => (60, 1),
            RateKey::PasswordsFor(_) => (10, 60),
            RateKey::CodesFor(_) => (5, 300),
        };
        let rate = Rate { interval: Duration::from_secs(seconds), burst };
        self.0.take(key.clone(), rate).map_err(PortalError::Throttled)
    }

    /// Counts an attempt and runs `check`. Success resets the count.
    pub async fn attempt<T>(
        &self,
        key: RateKey,
        check: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.take(&key)?;
        check.await.inspect(|_| self.0.reset(&key))
    }
}
