//! The eighth promise: a hostile grant takes nothing that a quiet one needs.

use std::time::Duration;

use anyhow::{Result, ensure};
use custody_e2e::flood::{Attack, Target};
use custody_e2e::{eventually, megabytes};
use custody_evidence::receipt::Status;
use custody_store::{Counts, Entry, Filter, Order, Query, Records, Seq};

const FLOOD_DURATION: Duration = Duration::from_secs(20);
/// The soak runs a debug build, on a machine that may be busy. `e2e/bench hostile` has the real figure.
const MAX_QUIET_LATENCY: Duration = Duration::from_secs(30);
/// What the gateway may keep of the flood's memory, in MB. The flood takes about 300, and the
/// allocator keeps about 120 of that for reuse.
const MAX_RETAINED_MB: f64 = 192.0;

/// Floods `target` in every way at once. Its evidence goes to `store`.
pub async fn check(mut target: Target, store: &dyn Records) -> Result<String> {
    let before = store.counts().await?;
    let outcome = target.flood(&Attack::ALL, FLOOD_DURATION).await;
    ensure!(target.gateway.is_running(), "the gateway died: {}", target.gateway.output());
    ensure!(outcome.failures.is_empty(), "quiet calls failed: {:?}", outcome.failures);
    let slowest = outcome.quiet[outcome.quiet.len() - 1];
    ensure!(slowest < MAX_QUIET_LATENCY, "a quiet call took {slowest:?}");
    ensure!(outcome.statuses.contains_key(&429), "the flood was never refused");

    target.drained().await;
    eventually("the flood's memory is given back", async || {
        megabytes(target.gateway.pid(), "VmRSS")
            .filter(|now| *now < outcome.before + MAX_RETAINED_MB)
    })
    .await;
    let is_settled = |counts: &Counts| counts.in_flight + counts.unlogged == 0;
    eventually("every call has a logged receipt", async || {
        store.counts().await.ok().filter(is_settled)
    })
    .await;
    let (receipts, calls) = (forwarded_after(store, before.newest).await?, target.bulk.calls());
    ensure!(receipts >= calls, "{calls} calls reached the upstream, and left {receipts} receipts");
    Ok(format!(
        "{} quiet calls ran, the slowest in {} ms, while a flood got {:?} and took {:.0} MB of 537",
        outcome.quiet.len(),
        slowest.as_millis(),
        outcome.statuses,
        outcome.peak
    ))
}

/// How many of the receipts after `seq` say that their call was forwarded.
async fn forwarded_after(store: &dyn Records, seq: Seq) -> Result<u64> {
    let mut query = Query {
        filter: Filter::receipts(),
        order: Order::OldestFirst,
        cursor: Some(seq),
        limit: 1000,
    };
    let is_forwarded = |entry: &&Entry| entry.summary.status.is_some_and(Status::is_forwarded);
    let (mut count, mut more) = (0, true);
    while more {
        let page = store.page(&query).await?;
        (query.cursor, more) = (Some(page.cursor), page.more);
        count += page.entries.iter().filter(is_forwarded).count() as u64;
    }
    Ok(count)
}
