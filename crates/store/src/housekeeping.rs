//! The work on a store that no call waits for: indexing, raising watermarks and deleting what has
//! expired. It reads on connections of its own, so the writer is held up only for its writes.

use std::time::{Duration, Instant};

use custody_evidence::Time;
use custody_sql::{Mode, Tx, values};

use crate::tables::chunks::{self, ChunkIndex};
use crate::tables::watermarks::{self, Watermark};
use crate::tables::{Layout, owners, search};
use crate::{Database, Result};

/// The tables with a column `expires`, after which a row is only in the way.
const EXPIRING: [&str; 4] = ["facts", "fences", "notes", "quotas"];
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// How many chunks are indexed in one commit.
const CHUNKS_PER_COMMIT: usize = 8;
/// Indexing a large backlog stops after this long, so that the other work is not left waiting.
const INDEXING_SLICE: Duration = Duration::from_secs(5);

impl Database {
    /// See [`crate::Store::maintain`].
    pub(crate) async fn do_housekeeping(&self) -> Result<()> {
        let owner = self.writer.owner;
        if !self.reader.read(move |tx| owners::is_leader(tx, owner)).await? {
            return Ok(());
        }
        loop {
            self.raise_watermarks().await?;
            self.sweep().await?;
            if self.index_until(Instant::now() + INDEXING_SLICE).await? {
                return Ok(());
            }
        }
    }

    pub(crate) async fn raise_watermarks(&self) -> Result<()> {
        let due = self.reader.read(watermarks::due).await?;
        if due.is_empty() {
            return Ok(());
        }
        let raise = move |tx: &mut Tx, _: &mut _| {
            due.iter().try_for_each(|(watermark, value)| watermark.raise(tx, *value))
        };
        self.writer.transact(Mode::Unsynced, raise).await
    }

    async fn sweep(&self) -> Result<()> {
        if self.swept.lock().is_some_and(|then| then.elapsed() < SWEEP_INTERVAL) {
            return Ok(());
        }
        let delete = |tx: &mut Tx, _: &mut _| {
            EXPIRING.into_iter().try_for_each(|table| {
                let delete = format!("DELETE FROM {table} WHERE expires <= $1");
                tx.write(&delete, &values![Time::now()]).map(drop)
            })
        };
        self.writer.transact(Mode::Unsynced, delete).await?;
        *self.swept.lock() = Some(Instant::now());
        Ok(())
    }

    /// Indexes the chunks that are complete, and returns whether it has come to their end.
    async fn index_until(&self, deadline: Instant) -> Result<bool> {
        let mut unindexed = self.reader.read(unindexed_chunks).await?;
        while !unindexed.is_empty() && Instant::now() < deadline {
            let mut indexes = Vec::new();
            for chunk in unindexed.by_ref().take(CHUNKS_PER_COMMIT) {
                indexes.push(self.reader.read(move |tx| ChunkIndex::read(tx, chunk)).await?);
            }
            let next = unindexed.start;
            let insert = move |tx: &mut Tx, _: &mut _| {
                indexes.iter().try_for_each(|index| index.insert(tx))?;
                Watermark::Indexed.raise(tx, next)
            };
            self.writer.transact(Mode::Unsynced, insert).await?;
        }
        Ok(unindexed.is_empty())
    }
}

fn unindexed_chunks(tx: &mut Tx) -> custody_sql::Result<std::ops::Range<u64>> {
    let newest = search::settled_newest(tx, Layout::Current)?;
    Ok(Watermark::Indexed.get(tx)?..chunks::of(newest + 1))
}
