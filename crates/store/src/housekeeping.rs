//! The work on a store that no call waits for: indexing, raising watermarks and deleting what has
//! expired. It reads on connections of its own, so the writer is held up only for its writes.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use custody_evidence::Time;
use custody_sql::{Mode, Tx, values};

use crate::tables::chunks::{self, ChunkIndex};
use crate::tables::watermarks::{self, Watermark};
use crate::tables::{Layout, owners, search};
use crate::writer::WriteContext;
use crate::{Database, Result};

/// The tables with a column `expires`, after which a row is only in the way.
const EXPIRING: [&str; 5] = ["facts", "fences", "history", "notes", "quotas"];
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// The leader may be a command that does no housekeeping, so the others do some now and then.
const STAND_IN_INTERVAL: Duration = Duration::from_secs(15);
/// How many chunks are indexed in one commit.
const CHUNKS_PER_COMMIT: usize = 8;
/// Indexing a large backlog stops after this long, so that the other work is not left waiting.
const INDEXING_SLICE: Duration = Duration::from_secs(5);

/// When this process last did each kind of work.
#[derive(Default)]
pub(crate) struct Schedule {
    housekeeping: Option<Instant>,
    sweep: Option<Instant>,
}

/// The copy of the database from which something was read.
#[derive(Clone, Copy, PartialEq)]
struct Origin {
    replacements: u64,
    server_run: i64,
}

impl Database {
    /// See [`crate::Store::maintain`].
    pub(crate) async fn do_housekeeping(&self) -> Result<()> {
        let owner = self.writer.owner;
        let is_leader = self.reader.read(move |tx| owners::is_leader(tx, owner)).await?;
        if !is_leader && !has_passed(self.schedule.lock().housekeeping, STAND_IN_INTERVAL) {
            return Ok(());
        }
        self.schedule.lock().housekeeping = Some(Instant::now());
        loop {
            self.raise_watermarks().await?;
            self.sweep().await?;
            if self.index_until(Instant::now() + INDEXING_SLICE).await? {
                return Ok(());
            }
        }
    }

    pub(crate) async fn raise_watermarks(&self) -> Result<()> {
        let (due, origin) = self.read_with_origin(watermarks::due).await?;
        if due.is_empty() {
            return Ok(());
        }
        let raise = move |tx: &mut Tx| due.iter().try_for_each(|watermark| watermark.raise(tx));
        self.write_to(origin, raise).await
    }

    async fn sweep(&self) -> Result<()> {
        if !has_passed(self.schedule.lock().sweep, SWEEP_INTERVAL) {
            return Ok(());
        }
        let delete = |tx: &mut Tx, _: &mut _| {
            EXPIRING.into_iter().try_for_each(|table| {
                let delete = format!("DELETE FROM {table} WHERE expires <= $1");
                tx.write(&delete, &values![Time::now()]).map(drop)
            })
        };
        self.writer.transact(Mode::Unsynced, delete).await?;
        self.schedule.lock().sweep = Some(Instant::now());
        Ok(())
    }

    /// Indexes the chunks that are complete, and returns whether it has come to their end.
    async fn index_until(&self, deadline: Instant) -> Result<bool> {
        let (mut unindexed, origin) = self.read_with_origin(unindexed_chunks).await?;
        while !unindexed.is_empty() && Instant::now() < deadline {
            let chunks: Vec<_> = unindexed.by_ref().take(CHUNKS_PER_COMMIT).collect();
            let read =
                |tx: &mut Tx| chunks.into_iter().map(|it| ChunkIndex::read(tx, it)).collect();
            let ((indexes, read_from), next): ((Vec<_>, _), _) =
                (self.read_with_origin(read).await?, unindexed.start);
            if read_from != origin {
                return Ok(true);
            }
            let insert = move |tx: &mut Tx| {
                indexes.iter().try_for_each(|index| index.insert(tx))?;
                Watermark::indexed(next).raise(tx)
            };
            self.write_to(origin, insert).await?;
        }
        Ok(unindexed.is_empty())
    }

    async fn read_with_origin<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> custody_sql::Result<T> + Send + 'static,
    ) -> Result<(T, Origin)> {
        let replacements = self.writer.status.replacements.load(Ordering::Relaxed);
        let read = move |tx: &mut Tx| {
            let server_run = tx.one("SELECT server_run FROM store_identity", &[])?;
            Ok((work(tx)?, Origin { replacements, server_run }))
        };
        self.reader.read(read).await
    }

    /// Writes nothing if the database is no longer `origin`. A watermark or an index from before a
    /// failover could hide rows that the database has now.
    async fn write_to(
        &self,
        origin: Origin,
        work: impl Fn(&mut Tx) -> custody_sql::Result<()> + Send + 'static,
    ) -> Result<()> {
        let status = self.writer.status.clone();
        let write = move |tx: &mut Tx, context: &mut WriteContext| {
            let replacements = status.replacements.load(Ordering::Relaxed);
            let now = Origin { replacements, server_run: context.detector.server_run() };
            if now == origin { work(tx) } else { Ok(()) }
        };
        self.writer.transact(Mode::Unsynced, write).await
    }
}

fn has_passed(last: Option<Instant>, interval: Duration) -> bool {
    last.is_none_or(|last| last.elapsed() >= interval)
}

fn unindexed_chunks(tx: &mut Tx) -> custody_sql::Result<std::ops::Range<u64>> {
    let newest = search::settled_newest(tx, Layout::Current)?;
    Ok(tx.one(&format!("SELECT {}", watermarks::INDEXED), &[])?..chunks::of(newest + 1))
}
