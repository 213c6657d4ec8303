//! Reads a store through a small pool of read-only connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::Envelope;
use custody_evidence::receipt::Summary;
use custody_sql::{Mode, Tx};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use uuid::Uuid;

use crate::connect::{self, Access};
use crate::session::{Session, blocking};
use crate::tables::{Layout, entries, intents, loader, owners, proofs, requests, search};
use crate::{Counts, Entry, Error, Kind, Location, Page, Query, Records, Result};

const MAX_CONNECTIONS: usize = 4;
/// How long a read may take, its wait for a connection included.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// A store that is opened for reading. It blocks no gateway, and changes nothing.
#[derive(Clone)]
pub struct Reader {
    location: Arc<Location>,
    idle: Arc<Mutex<Vec<Session>>>,
    permits: Arc<Semaphore>,
    /// Whether the store has been found to have the current tables, which it then keeps.
    is_current: Arc<AtomicBool>,
}

impl Reader {
    /// Opens a store that exists.
    pub async fn open(location: &Location) -> Result<Self> {
        let reader = Self::new(location);
        reader.idle.lock().push(Session::new(location, Access::Read));
        reader.read(|_| Ok(())).await?;
        Ok(reader)
    }

    /// The salts of a receipt's commitments, as JSON. They are as private as the values themselves.
    pub async fn salts(&self, id: Uuid) -> Result<Option<String>> {
        self.read(move |tx| match search::seq_of(tx, Kind::Receipt, id)? {
            Some(seq) => Ok(entries::salts(tx, &[seq])?.remove(&seq)),
            None => Ok(None),
        })
        .await
    }

    /// Whether a living process, such as a gateway, has the store open for writing.
    pub async fn is_in_use(&self) -> Result<bool> {
        let location = self.location.clone();
        self.read(move |tx| owners::any_alive(tx, &location)).await
    }

    pub(crate) fn new(location: &Location) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let location = Arc::new(location.clone());
        Self { location, idle: Arc::default(), permits, is_current: Arc::default() }
    }

    /// Runs `work` on a snapshot of the store.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> custody_sql::Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { location, idle, permits, .. } = self.clone();
        let reading = async {
            let permit = permits.acquire_owned().await;
            blocking(move || {
                let pooled = idle.lock().pop();
                let mut session =
                    pooled.unwrap_or_else(|| Session::new(&location, Access::ReadAgain));
                let outcome = session.transact(Mode::Snapshot, work);
                session.release_buffers();
                idle.lock().push(session);
                drop(permit);
                outcome
            })
            .await
        };
        timeout(READ_TIMEOUT, reading).await.map_err(|_| Error::timed_out(READ_TIMEOUT))?
    }

    /// Like [`Reader::read`], for `work` whose queries depend on the version of the store.
    async fn read_by_layout<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx, Layout) -> custody_sql::Result<T> + Send + 'static,
    ) -> Result<T> {
        let is_current = self.is_current.clone();
        self.read(move |tx| {
            if !is_current.load(Ordering::Relaxed) && connect::layout(tx)? == Layout::Released {
                return work(tx, Layout::Released);
            }
            is_current.store(true, Ordering::Relaxed);
            work(tx, Layout::Current)
        })
        .await
    }

    /// Closes the idle connections.
    pub(crate) fn close_idle(&self) {
        self.idle.lock().clear();
    }
}

/// Any type that has a [`Reader`] implements [`Records`] through it.
#[async_trait]
impl<T: AsRef<Reader> + Send + Sync> Records for T {
    async fn get(&self, id: Uuid) -> Result<Option<Entry>> {
        Ok(self.page(&search::call_query(Kind::Receipt, id)).await?.entries.pop())
    }

    async fn page(&self, query: &Query) -> Result<Page> {
        let query = query.clone();
        self.as_ref().read_by_layout(move |tx, layout| search::page(tx, query, layout)).await
    }

    async fn in_flight(&self) -> Result<Vec<Summary>> {
        self.as_ref().read_by_layout(intents::list).await
    }

    async fn pending_requests(&self) -> Result<Vec<Summary>> {
        self.as_ref().read(requests::pending).await
    }

    async fn leaves(&self, from: u64, limit: usize) -> Result<Vec<Entry>> {
        self.as_ref().read(move |tx| loader::leaves(tx, from, limit)).await
    }

    async fn newest_head(&self) -> Result<Option<Envelope>> {
        self.as_ref().read_by_layout(proofs::newest_head).await
    }

    async fn counts(&self) -> Result<Counts> {
        self.as_ref().read_by_layout(counts).await
    }
}

impl AsRef<Self> for Reader {
    fn as_ref(&self) -> &Self {
        self
    }
}

fn counts(tx: &mut Tx, layout: Layout) -> custody_sql::Result<Counts> {
    let live = if layout == Layout::Current { "live_" } else { "" };
    let select = format!(
        "SELECT ({}), (SELECT COUNT(*) FROM {live}intents), (SELECT COUNT(*) FROM {live}outbox)",
        search::NEWEST
    );
    let (newest, in_flight, unlogged) = tx.one(&select, &[])?;
    Ok(Counts { newest, in_flight, unlogged })
}
