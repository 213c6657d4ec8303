//! The time that is left to the running call.

use std::time::Duration;

use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout};

tokio::task_local! {
    /// When the call began, and how long it may take.
    static DEADLINE: (Instant, Duration);
}

/// As [`timeout`], and `work` can ask how much of the time is [`remaining`].
pub fn within<F: Future>(
    limit: Duration,
    work: F,
) -> impl Future<Output = Result<F::Output, Elapsed>> {
    DEADLINE.scope((Instant::now(), limit), timeout(limit, work))
}

/// `None` outside a call.
pub fn remaining() -> Option<Duration> {
    DEADLINE.try_with(|(start, limit)| limit.saturating_sub(start.elapsed())).ok()
}
