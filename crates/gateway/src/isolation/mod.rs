//! Keeping any one caller from taking the memory, the connections or the disk that the others need.
//!
//! Each is shared among accounts. An account is a user or a ServiceAccount, or else a grant together
//! with all that is delegated from it, since its holder can delegate as many grants as it likes.

mod disk_quota;
mod upstream_permits;

use custody_plumbing::host;
use custody_protocol::Limits;
use custody_protocol::budget::Budget;
use prometheus::PullingGauge;

pub use disk_quota::DiskQuota;
pub use upstream_permits::UpstreamPermits;

use crate::metrics;

pub struct Isolation {
    pub memory: Budget,
    pub upstream_permits: UpstreamPermits,
    pub disk: DiskQuota,
}

impl Isolation {
    pub fn new(limits: Limits) -> Self {
        let isolation = Self {
            memory: Budget::new(|| metrics::refusal("memory")),
            upstream_permits: UpstreamPermits::default(),
            disk: DiskQuota::default(),
        };
        isolation.apply(limits);
        isolation.report_usage();
        isolation
    }

    fn report_usage(&self) {
        let report = |name, help, pick: fn((usize, usize)) -> usize| {
            let memory = self.memory.clone();
            let gauge =
                PullingGauge::new(name, help, Box::new(move || pick(memory.usage()) as f64));
            // Only in a test does a process have a second gateway, which then goes unreported.
            gauge.and_then(|gauge| prometheus::register(Box::new(gauge))).ok();
        };
        report("custody_gateway_bytes_in_flight", "Memory that requests have reserved.", |it| it.0);
        report("custody_gateway_max_bytes_in_flight", "The budget for that memory.", |it| it.1);
    }

    pub fn apply(&self, limits: Limits) {
        self.memory.resize(bytes_in_flight(limits, host::memory_limit()));
        // Fewer than the budget admits, so that a grant with a stuck upstream can still call the others.
        self.upstream_permits.resize(self.memory.most_requests() / 4 * 3);
    }
}

/// Half of the memory is for calls. The rest is for the program, idle connections, background work,
/// and the copies that last only a moment.
fn bytes_in_flight(limits: Limits, memory_limit: Option<usize>) -> usize {
    /// Without a limit, the budget grows with the largest message, so that a raised one fits too.
    const MESSAGES: usize = 16;
    if let Some(bytes) = limits.max_bytes_in_flight {
        return usize::try_from(bytes).unwrap_or(usize::MAX);
    }
    let largest = limits.max_result_bytes.max(limits.max_request_bytes) as usize;
    memory_limit.map_or((host::DEFAULT_MEMORY / 2).max(MESSAGES * largest), |limit| limit / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_follows_the_setting_then_the_cgroup_then_the_largest_message() {
        let mib = |limits, cgroup: Option<usize>| {
            bytes_in_flight(limits, cgroup.map(|it| it << 20)) >> 20
        };
        let large = Limits { max_result_bytes: 64 << 20, ..Limits::default() };
        let set = Limits { max_bytes_in_flight: Some(40 << 20), ..large };
        assert_eq!(mib(set, Some(300)), 40);
        assert_eq!(
            [mib(Limits::default(), None), mib(large, None), mib(large, Some(300))],
            [256, 1024, 150]
        );
    }
}
