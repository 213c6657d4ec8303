//! Drains the store's outbox: hands the log writer the entries that no call is waiting for.

use std::time::Duration;

use custody_store::{Seq, Unlogged};
use futures_util::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::log_writer::LogWriter;
use super::pending_append::PreparedEntry;

const PAGE: usize = 512;
/// The pause between passes. It doubles, up to the longest, while they fail.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_secs(8);
/// Each call that finds the log down asks for a pass. After a failure they wait at least this long.
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// How far a pass has come.
enum Pass {
    At(Seq),
    Done,
    Failed,
}

/// Makes passes until `stop`, and then one more. It ends no later than `grace` after `stop`.
pub async fn drain_until(log_writer: &LogWriter, stop: impl Future<Output = ()>, grace: Duration) {
    let stopping = CancellationToken::new();
    let deadline = async {
        stop.await;
        stopping.cancel();
        sleep(grace).await;
    };
    let passes = async {
        let mut pause = MIN_INTERVAL;
        while !stopping.is_cancelled() {
            let is_done = pass(log_writer).await;
            stopping.run_until_cancelled(wait_for_next_pass(log_writer, is_done, pause)).await;
            pause = if is_done { MIN_INTERVAL } else { MAX_INTERVAL.min(pause * 2) };
        }
        pass(log_writer).await;
    };
    tokio::select! {
        () = deadline => {}
        () = passes => {}
    }
}

async fn wait_for_next_pass(log_writer: &LogWriter, is_done: bool, pause: Duration) {
    let woken = async {
        if !is_done {
            sleep(RETRY_DELAY).await;
        }
        log_writer.wake.notified().await;
    };
    tokio::time::timeout(if is_done { MIN_INTERVAL } else { pause }, woken).await.ok();
}

/// Returns whether every entry was logged.
async fn pass(log_writer: &LogWriter) -> bool {
    // A store must be compared with its log before it adopts other replicas' entries.
    if let Err(error) = log_writer.rollback_check.before_append().await {
        log_writer.note_failure(&error);
        return false;
    }
    let mut cursor = 0;
    loop {
        match log_page(log_writer, cursor).await {
            Pass::At(seq) => cursor = seq,
            Pass::Done => break,
            Pass::Failed => return false,
        }
    }
    // The outbox is empty, so it is up to the next call to find out whether the log is down.
    log_writer.note_success();
    true
}

async fn log_page(log_writer: &LogWriter, after: Seq) -> Pass {
    log_writer.in_progress.begin_reading();
    // One entry is enough to find out whether a log is back.
    let page = log_writer.store().outbox(after, if log_writer.is_down() { 1 } else { PAGE }).await;
    let (page, is_read) = match page {
        Ok(page) => (page, true),
        Err(error) => {
            tracing::warn!("cannot read the outbox: {error}");
            (Vec::new(), false)
        }
    };
    let next = page.last().filter(|it| !it.is_last).map(|it| it.entry.seq);
    let send = |it: Unlogged| {
        Some(log_writer.send(it.entry.seq, prepare(log_writer, &it)?, Some(it.log_size)))
    };
    let outcomes: Vec<_> = page.into_iter().filter_map(send).collect();
    log_writer.in_progress.end_reading();
    let all_logged = join_all(outcomes).await.iter().all(Result::is_ok);
    match next {
        // One leaf that the log refuses must not keep those behind it waiting.
        Some(seq) if all_logged || !log_writer.is_down() => Pass::At(seq),
        None if all_logged && is_read => Pass::Done,
        _ => Pass::Failed,
    }
}

/// `None` if the entry's own call is appending it.
fn prepare(log_writer: &LogWriter, Unlogged { entry, .. }: &Unlogged) -> Option<PreparedEntry> {
    let leaf = log_writer.leaf(&entry.envelope);
    let is_free = !log_writer.in_progress.contains(&leaf.hash);
    is_free.then(|| log_writer.prepare(leaf, entry.kind, entry.summary.id, &entry.envelope))
}
