//! Passes over the store's outbox, which hand the shipper the entries that no call is waiting for.

use std::time::Duration;

use custody_store::{Seq, Unlogged};
use futures_util::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::parcel::Prepared;
use super::shipper::Shipper;

const PAGE: usize = 512;
/// The pause between passes. It doubles, up to the longest, while they fail.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// Each call that finds the log down asks for a pass. After a failure they wait at least this long.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// How far a pass has come.
enum Pass {
    At(Seq),
    Done,
    Failed,
}

/// Makes passes until `stop`, and then one more. It ends no later than `grace` after `stop`.
pub async fn keep_empty(shipper: &Shipper, stop: impl Future<Output = ()>, grace: Duration) {
    let stopping = CancellationToken::new();
    let deadline = async {
        stop.await;
        stopping.cancel();
        sleep(grace).await;
    };
    let passes = async {
        let mut pause = SHORTEST_PAUSE;
        while !stopping.is_cancelled() {
            let is_done = pass(shipper).await;
            stopping.run_until_cancelled(rest(shipper, is_done, pause)).await;
            pause = if is_done { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        }
        pass(shipper).await;
    };
    tokio::select! {
        () = deadline => {}
        () = passes => {}
    }
}

async fn rest(shipper: &Shipper, is_done: bool, pause: Duration) {
    let woken = async {
        if !is_done {
            sleep(RETRY_PAUSE).await;
        }
        shipper.wake.notified().await;
    };
    tokio::time::timeout(if is_done { SHORTEST_PAUSE } else { pause }, woken).await.ok();
}

/// Whether it got to the end with all logged.
async fn pass(shipper: &Shipper) -> bool {
    // A store must be compared with its log before it adopts other replicas' entries.
    if let Err(error) = shipper.vetter.before_append().await {
        shipper.note_failure(&error);
        return false;
    }
    let mut cursor = 0;
    loop {
        match ship_page(shipper, cursor).await {
            Pass::At(seq) => cursor = seq,
            Pass::Done => break,
            Pass::Failed => return false,
        }
    }
    // With nothing left to try the log with, the next call has to.
    shipper.note_success();
    true
}

async fn ship_page(shipper: &Shipper, after: Seq) -> Pass {
    shipper.claims.begin_reading();
    // One entry is enough to find out whether a log is back.
    let page = shipper.store().outbox(after, if shipper.is_down() { 1 } else { PAGE }).await;
    let (page, is_read) = match page {
        Ok(page) => (page, true),
        Err(error) => {
            tracing::warn!("cannot read the outbox: {error}");
            (Vec::new(), false)
        }
    };
    let next = page.last().filter(|it| !it.is_last).map(|it| it.entry.seq);
    let send =
        |it: Unlogged| Some(shipper.send(it.entry.seq, prepare(shipper, &it)?, Some(it.log_size)));
    let outcomes: Vec<_> = page.into_iter().filter_map(send).collect();
    shipper.claims.end_reading();
    let all_logged = join_all(outcomes).await.iter().all(Result::is_ok);
    match next {
        // One leaf that the log refuses must not keep those behind it waiting.
        Some(seq) if all_logged || !shipper.is_down() => Pass::At(seq),
        None if all_logged && is_read => Pass::Done,
        _ => Pass::Failed,
    }
}

/// `None` if the entry's own call sees to it.
fn prepare(shipper: &Shipper, Unlogged { entry, .. }: &Unlogged) -> Option<Prepared> {
    let leaf = shipper.leaf(&entry.envelope);
    let is_free = !shipper.claims.contains(&leaf.hash);
    is_free.then(|| shipper.prepare(leaf, entry.kind, entry.summary.id, &entry.envelope))
}
