//! Keeping room on the volume for the calls in flight.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use custody_plumbing::metrics;
use custody_sql::Tx;
use prometheus::GaugeVec;

use crate::{Error, Location, Result};

/// What each call in flight may still write. The fixed reserve covers the few that write more.
const PER_CALL: u64 = 256 << 10;
/// Too short for a gateway to write through the reserve.
const FRESH: Duration = Duration::from_millis(10);
/// The spare room costs a query, so it is looked up less often while the volume has enough.
const SPARE_FRESH: Duration = Duration::from_secs(1);

static FREE: LazyLock<GaugeVec> = LazyLock::new(|| {
    metrics::gauge("custody_store_free_bytes", "Free room on the evidence store's volume.", &[])
});
static CAPACITY: LazyLock<GaugeVec> = LazyLock::new(|| {
    metrics::gauge("custody_store_capacity_bytes", "Size of the evidence store's volume.", &[])
});

/// The space on a store's volume, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Volume {
    /// What can still be stored before new calls are refused.
    pub available: u64,
    /// The size of the volume.
    pub capacity: u64,
}

/// The free room on a store's volume. Postgres does not tell its own.
pub(crate) struct Room {
    dir: Option<PathBuf>,
    reserve: u64,
    free: u64,
    capacity: Option<u64>,
    /// What pruning has freed inside the database's file, when that was last looked up.
    spare: u64,
    measured: Option<Instant>,
    spare_measured: Option<Instant>,
}

impl Room {
    pub fn new(location: &Location, reserve: u64) -> Self {
        let dir = match location {
            Location::Dir(dir) => Some(dir.clone()),
            Location::Postgres { .. } => None,
        };
        Self {
            dir,
            reserve,
            free: u64::MAX,
            capacity: None,
            spare: 0,
            measured: None,
            spare_measured: None,
        }
    }

    /// Whether new calls may be admitted. Pruning frees room inside the database's file rather than
    /// on the volume: `spare` says how much. Half of the reserve must still be really free.
    pub fn check(&mut self, in_flight: usize, spare: impl FnOnce() -> Result<u64>) -> Result<()> {
        self.measure();
        if self.capacity.is_none() {
            return Ok(());
        }
        let needed = self.reserve.saturating_add(in_flight as u64 * PER_CALL);
        if self.free < needed || self.spare_measured.is_none_or(|then| then.elapsed() > SPARE_FRESH)
        {
            (self.spare, self.spare_measured) = (spare()?, Some(Instant::now()));
        }
        if self.free < self.reserve / 2 || self.free.max(self.spare) < needed {
            return Err(Error::Full { free_mib: self.free >> 20 });
        }
        Ok(())
    }

    pub fn volume(&self) -> Option<Volume> {
        let beyond_reserve = |bytes: u64| bytes.saturating_sub(self.reserve);
        let available = beyond_reserve(self.free) + beyond_reserve(self.spare);
        self.capacity.map(|capacity| Volume { available, capacity })
    }

    pub fn measure(&mut self) {
        let Some(dir) = &self.dir else { return };
        if self.measured.is_some_and(|then| then.elapsed() < FRESH) {
            return;
        }
        self.measured = Some(Instant::now());
        // A file system that cannot say is not held to be full.
        if let Some(volume) = rustix::fs::statvfs(dir).ok().filter(|volume| volume.f_blocks > 0) {
            self.free = volume.f_bavail.saturating_mul(volume.f_frsize);
            FREE.with_label_values::<&str>(&[]).set(self.free as f64);
            let capacity = *self.capacity.insert(volume.f_blocks.saturating_mul(volume.f_frsize));
            CAPACITY.with_label_values::<&str>(&[]).set(capacity as f64);
        }
    }
}

/// The bytes of the free pages in a SQLite file, which new rows can use.
pub(crate) fn spare_bytes(tx: &mut Tx) -> custody_sql::Result<u64> {
    tx.one("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size", &[])
}
