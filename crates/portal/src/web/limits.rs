//! How often something may be tried. An attempt is counted before it is judged, so that many at
//! once get no more tries than one after another.

use std::net::IpAddr;
use std::time::Duration;

use custody_plumbing::throttle::{Rate, Throttle};

use crate::{Email, PortalError, Result};

/// What attempts are counted under.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Counted {
    RegistrationsFrom(IpAddr),
    LoginsFrom(IpAddr),
    RedirectsFrom(IpAddr),
    PasswordsFor(Email),
    /// One-time codes, by the id of the account.
    CodesFor(String),
}

#[derive(Default)]
pub struct Limits(Throttle<Counted>);

impl Limits {
    pub fn take(&self, what: &Counted) -> Result<()> {
        let (burst, seconds) = match what {
            Counted::RegistrationsFrom(_) => (5, 600),
            Counted::LoginsFrom(_) => (30, 10),
            Counted::RedirectsFrom(_) => (60, 1),
            Counted::PasswordsFor(_) => (10, 60),
            Counted::CodesFor(_) => (5, 300),
        };
        let rate = Rate { interval: Duration::from_secs(seconds), burst };
        self.0.take(what.clone(), rate).map_err(PortalError::Throttled)
    }

    /// Runs a check of a guess. A right one clears the count.
    pub async fn guess<T>(
        &self,
        what: Counted,
        check: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.take(&what)?;
        check.await.inspect(|_| self.0.forgive(&what))
    }
}
