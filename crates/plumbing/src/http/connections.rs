//! Limits the number and the memory of a server's idle connections. Anybody can open one before any
//! credential is checked, and each takes a descriptor and a buffer.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::host;

/// The memory of a connection that has read nothing: its task, and hyper's two buffers.
const BASE_BYTES: usize = 24 << 10;
/// A message of up to this size fits in the buffer that a connection begins with.
const FIRST_BUFFER_BYTES: usize = 8 << 10;
/// hyper's read buffer grows with a message up to this size, and stays so.
const BUFFER_BYTES: usize = 408 << 10;
/// The connections are counted again each time that they may have grown by this much.
const TRIM_EVERY_BYTES: usize = 2 << 20;
const MAX_TRIM_INTERVAL: Duration = Duration::from_secs(2);

/// One connection of a server. Each request has its own as an extension.
#[derive(Clone)]
pub struct Connection(Arc<State>);

#[derive(Default)]
struct State {
    is_busy: AtomicBool,
    is_writing: AtomicBool,
    was_served: AtomicBool,
    /// The bytes that were read since the last response, and the most that this has been.
    read: AtomicUsize,
    peak_read: AtomicUsize,
    /// Its part of [`Growth::head_bytes`].
    head_bytes: AtomicUsize,
    growth: Arc<Growth>,
}

#[derive(Default)]
struct Growth {
    bytes: AtomicUsize,
    is_due: Notify,
    /// The bytes of all the long request heads that are still incomplete.
    head_bytes: AtomicUsize,
}

/// Marks a connection as busy until this is dropped, so that it is not closed as an idle one.
pub(super) struct Busy(Connection);

impl Drop for Busy {
    fn drop(&mut self) {
        let state = &self.0.0;
        state.peak_read.fetch_max(state.read.swap(0, Relaxed), Relaxed);
        state.was_served.store(true, Relaxed);
        state.is_busy.store(false, Relaxed);
    }
}

impl Connection {
    /// Sets whether closing the connection would interrupt work. Each request begins as busy.
    pub fn set_busy(&self, is_busy: bool) {
        self.0.is_busy.store(is_busy, Relaxed);
    }

    pub(super) fn begin_request(&self) -> Busy {
        self.set_busy(true);
        self.end_head();
        Busy(self.clone())
    }

    pub(super) fn set_writing(&self, is_writing: bool) {
        self.0.is_writing.store(is_writing, Relaxed);
    }

    /// Fails if long request heads take too much memory. A trim would come too late for those: a
    /// server that was busy reads from every waiting connection before it closes any.
    pub(super) fn has_read(&self, bytes: usize) -> io::Result<()> {
        let State { read, is_busy, head_bytes, growth, .. } = &*self.0;
        let earlier = read.fetch_add(bytes, Relaxed);
        if earlier + bytes > FIRST_BUFFER_BYTES {
            growth.add(bytes);
        }
        if earlier >= FIRST_BUFFER_BYTES && !is_busy.load(Relaxed) {
            head_bytes.fetch_add(bytes, Relaxed);
            if growth.head_bytes.fetch_add(bytes, Relaxed) > max_idle_bytes() {
                return Err(io::Error::other("too many long request heads are incomplete"));
            }
        }
        Ok(())
    }

    /// Notes that the request's head is complete, or that the connection has closed.
    pub(super) fn end_head(&self) {
        if let bytes @ 1.. = self.0.head_bytes.swap(0, Relaxed) {
            self.0.growth.head_bytes.fetch_sub(bytes, Relaxed);
        }
    }

    fn is_idle(&self) -> bool {
        !self.0.is_busy.load(Relaxed) && !self.0.is_writing.load(Relaxed)
    }

    fn bytes(&self) -> usize {
        BASE_BYTES + self.0.peak_read.load(Relaxed).min(BUFFER_BYTES).max(self.0.read.load(Relaxed))
    }
}

impl Growth {
    fn add(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > TRIM_EVERY_BYTES {
            self.bytes.store(0, Relaxed);
            self.is_due.notify_one();
        }
    }
}

/// The connections of one listener, oldest first.
pub(super) struct Connections {
    open: Vec<(Connection, AbortHandle)>,
    growth: Arc<Growth>,
    max_open: usize,
    max_idle_bytes: usize,
}

fn max_idle_bytes() -> usize {
    host::memory_limit().unwrap_or(host::DEFAULT_MEMORY) / 8
}

impl Default for Connections {
    /// Half of the descriptors are left for upstreams and files.
    fn default() -> Self {
        let (max_open, max_idle_bytes) = (host::file_limit() / 2, max_idle_bytes());
        Self { open: Vec::new(), growth: Arc::default(), max_open, max_idle_bytes }
    }
}

impl Connections {
    pub fn new_connection(&self) -> Connection {
        Connection(Arc::new(State { growth: self.growth.clone(), ..State::default() }))
    }

    /// Adds a connection, and the task that serves it.
    pub fn add(&mut self, connection: Connection, task: AbortHandle) {
        self.growth.add(BASE_BYTES);
        self.open.push((connection, task));
    }

    /// Resolves when it is time to [`trim`](Self::trim).
    pub async fn grown(&self) {
        // A connection that has closed keeps its task's memory until the next trim.
        tokio::time::timeout(MAX_TRIM_INTERVAL, self.growth.is_due.notified()).await.ok();
    }

    /// Closes idle connections until the rest are within bounds: first those that never finished a
    /// request, then the largest, then the oldest.
    pub fn trim(&mut self) {
        self.open.retain(|(_, task)| !task.is_finished());
        let idle = self.open.iter().filter(|(connection, _)| connection.is_idle());
        let mut idle: Vec<_> = idle.map(|(it, task)| (it, it.bytes(), task)).collect();
        let (mut count, mut bytes) = (self.open.len(), idle.iter().map(|it| it.1).sum::<usize>());
        let is_within = |count, bytes| count <= self.max_open && bytes <= self.max_idle_bytes;
        if is_within(count, bytes) {
            return;
        }
        idle.sort_by_cached_key(|(connection, size, _)| {
            (connection.0.was_served.load(Relaxed), Reverse(size / (2 * BASE_BYTES)))
        });
        for (_, size, task) in idle {
            task.abort();
            (count, bytes) = (count - 1, bytes - size);
            if is_within(count, bytes) {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_heads_are_cut_off_without_a_trim_and_bodies_are_not() {
        let connections = Connections::default();
        let [stalled, late, uploading] = [(); 3].map(|()| connections.new_connection());
        let _request = uploading.begin_request();
        for connection in [&stalled, &late, &uploading] {
            connection.has_read(FIRST_BUFFER_BYTES).unwrap();
        }
        stalled.has_read(max_idle_bytes() + 1).unwrap();
        assert!(late.has_read(1).is_err() && uploading.has_read(1).is_ok());
        stalled.end_head();
        assert!(late.has_read(1).is_ok());
    }

    #[tokio::test]
    async fn idle_connections_that_were_never_served_close_first_and_busy_ones_never() {
        let mut connections = Connections { max_open: 4, ..Connections::default() };
        let mut add = || {
            let connection = connections.new_connection();
            let task = tokio::spawn(std::future::pending::<()>());
            connections.add(connection.clone(), task.abort_handle());
            (connection, task)
        };
        let [busy, served, old, new, large, writing] = [(); 6].map(|()| add());
        let _request = busy.0.begin_request();
        drop(served.0.begin_request());
        large.0.has_read(100_000).unwrap();
        writing.0.set_writing(true);
        connections.trim();
        assert!(large.1.await.unwrap_err().is_cancelled());
        assert!(old.1.await.unwrap_err().is_cancelled());
        assert!([&busy, &served, &new, &writing].iter().all(|(_, task)| !task.is_finished()));

        connections.max_idle_bytes = 0;
        connections.trim();
        assert!(served.1.await.is_err() && new.1.await.is_err());
        assert!(!busy.1.is_finished() && !writing.1.is_finished());
    }
}
