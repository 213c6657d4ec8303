//! Waiting for a condition, in place of sleeping for a guessed time.

use std::thread;
use std::time::{Duration, Instant};

/// How long a condition may take to come true. Only a failing test waits that long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(180);

/// Calls `probe` until it returns something.
#[track_caller]
pub fn wait_until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Some(found) => return found,
            None => thread::sleep(pause(start, what)),
        }
    }
}

/// As [`wait_until`], for an asynchronous probe.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match probe().await {
            Some(found) => return found,
            None => tokio::time::sleep(pause(start, what)).await,
        }
    }
}

/// The pause grows with the time waited, so that a quick change is seen soon and a slow one costs
/// little.
#[track_caller]
fn pause(start: Instant, what: &str) -> Duration {
    let waited = start.elapsed();
    assert!(waited < WAIT_TIMEOUT, "gave up waiting until {what}");
    (waited / 8).clamp(Duration::from_millis(10), Duration::from_secs(1))
}
