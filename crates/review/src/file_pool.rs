//! A thread pool for reading or writing many small files.

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// A thread waits for a file that is not cached for several times as long as it takes to check it.
const THREADS_PER_CORE: usize = 4;
const MAX_THREADS: usize = 64;

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = MAX_THREADS.min(THREADS_PER_CORE * cores);
    ThreadPoolBuilder::new().num_threads(threads).build().expect("threads can be started")
});

/// Runs `work`, whose parallel iterators read or write a file for each item.
pub fn run<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    POOL.install(work)
}
