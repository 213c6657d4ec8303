//! Measures the free space on a store's volume, and reserves some for the calls in flight.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use custody_plumbing::metrics;
use custody_sql::Tx;
use prometheus::GaugeVec;

use crate::{Error, Location, Result};

/// The space reserved for each call in flight. The fixed reserve covers the few that write more.
const RESERVE_PER_CALL: u64 = 256 << 10;
/// A gateway cannot use up the reserve in this time.
const MEASURE_INTERVAL: Duration = Duration::from_millis(10);
/// Measuring the free pages costs a query, so it is done less often while the volume has enough space.
const SPARE_MEASURE_INTERVAL: Duration = Duration::from_secs(1);

static FREE_BYTES: LazyLock<GaugeVec> = LazyLock::new(|| {
    metrics::gauge("custody_store_free_bytes", "Free room on the evidence store's volume.", &[])
});
static CAPACITY_BYTES: LazyLock<GaugeVec> = LazyLock::new(|| {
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

/// The free space on a store's volume. Postgres does not report its own.
#[derive(Default)]
pub(crate) struct DiskSpace {
    dir: Option<PathBuf>,
    reserve: u64,
    free: u64,
    capacity: Option<u64>,
    /// The bytes that pruning has freed inside the database's file, when they were last measured.
    spare: u64,
    measured: Option<Instant>,
    spare_measured: Option<Instant>,
}

impl DiskSpace {
    pub fn new(location: &Location, reserve: u64) -> Self {
        let dir = match location {
            Location::Dir(dir) => Some(dir.clone()),
            Location::Postgres { .. } => None,
        };
        Self { dir, reserve, free: u64::MAX, ..Self::default() }
    }

    /// Checks that new calls may be admitted. Pruning frees pages inside the database's file, which
    /// `spare` measures. They count as free, but half of the reserve must be free on the volume
    /// itself.
    pub fn check(&mut self, in_flight: usize, spare: impl FnOnce() -> Result<u64>) -> Result<()> {
        self.measure();
        if self.capacity.is_none() {
            return Ok(());
        }
        let needed = self.reserve.saturating_add(in_flight as u64 * RESERVE_PER_CALL);
        if self.free < needed
            || self.spare_measured.is_none_or(|then| then.elapsed() > SPARE_MEASURE_INTERVAL)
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
        if self.measured.is_some_and(|then| then.elapsed() < MEASURE_INTERVAL) {
            return;
        }
        self.measured = Some(Instant::now());
        // A file system that reports no size is not treated as full.
        if let Some(volume) = rustix::fs::statvfs(dir).ok().filter(|volume| volume.f_blocks > 0) {
            self.free = volume.f_bavail.saturating_mul(volume.f_frsize);
            FREE_BYTES.with_label_values::<&str>(&[]).set(self.free as f64);
            let capacity = *self.capacity.insert(volume.f_blocks.saturating_mul(volume.f_frsize));
            CAPACITY_BYTES.with_label_values::<&str>(&[]).set(capacity as f64);
        }
    }
}

/// The bytes of the free pages in a SQLite file, which new rows can use.
pub(crate) fn spare_bytes(tx: &mut Tx) -> custody_sql::Result<u64> {
    tx.one("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size", &[])
}
