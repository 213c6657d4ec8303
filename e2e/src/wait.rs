//! Waiting for a condition, in place of sleeping for a guessed time.

use std::thread;
use std::time::{Duration, Instant};

/// How long a condition may take to come true. Only a failing test waits that long.
pub const PATIENCE: Duration = Duration::from_secs(180);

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

/// Grows with the wait, so that what is quick is seen quickly and what is slow costs little.
#[track_caller]
fn pause(start: Instant, what: &str) -> Duration {
    let waited = start.elapsed();
    assert!(waited < PATIENCE, "gave up waiting until {what}");
    (waited / 8).clamp(Duration::from_millis(10), Duration::from_secs(1))
}
