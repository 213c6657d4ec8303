//! Reads a store through a small pool of read-only connections.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::Envelope;
use custody_evidence::receipt::Summary;
use custody_sql::{Mode, Tx};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use uuid::Uuid;

use crate::connect::Access;
use crate::session::{Session, blocking};
use crate::tables::{entries, intents, outbox, owners, requests, search};
use crate::{Counts, Entry, Error, Location, Page, Query, Records, Result};

const MAX_CONNECTIONS: usize = 4;
/// How long a read may take, its wait for a connection included.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// A store that is opened for reading. It blocks no gateway, and changes nothing.
#[derive(Clone)]
pub struct Reader {
    location: Arc<Location>,
    idle: Arc<Mutex<Vec<Session>>>,
    permits: Arc<Semaphore>,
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
        self.read(move |tx| match search::receipt_seq(tx, id)? {
            Some(seq) => entries::salts(tx, seq),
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
        Self { location: Arc::new(location.clone()), idle: Arc::default(), permits }
    }

    /// Runs `work` on a snapshot of the store.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> custody_sql::Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { location, idle, permits } = self.clone();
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

    /// Closes the idle connections.
    pub(crate) fn close_idle(&self) {
        self.idle.lock().clear();
    }
}

/// Any type that has a [`Reader`] implements [`Records`] through it.
#[async_trait]
impl<T: AsRef<Reader> + Send + Sync> Records for T {
    async fn get(&self, id: Uuid) -> Result<Option<Entry>> {
        Ok(self.page(&search::receipt_query(id)).await?.entries.pop())
    }

    async fn page(&self, query: &Query) -> Result<Page> {
        let query = query.clone();
        self.as_ref().read(move |tx| search::page(tx, &query)).await
    }

    async fn in_flight(&self) -> Result<Vec<Summary>> {
        self.as_ref().read(intents::list).await
    }

    async fn pending_requests(&self) -> Result<Vec<Summary>> {
        self.as_ref().read(requests::pending).await
    }

    async fn leaves(&self, from: u64, limit: usize) -> Result<Vec<Entry>> {
        self.as_ref().read(move |tx| entries::leaves(tx, from, limit)).await
    }

    async fn newest_head(&self) -> Result<Option<Envelope>> {
        self.as_ref().read(outbox::newest_head).await
    }

    async fn counts(&self) -> Result<Counts> {
        self.as_ref().read(counts).await
    }
}

impl AsRef<Self> for Reader {
    fn as_ref(&self) -> &Self {
        self
    }
}

fn counts(tx: &mut Tx) -> custody_sql::Result<Counts> {
    let open = "SELECT (SELECT COUNT(*) FROM intents), (SELECT COUNT(*) FROM outbox)";
    let (in_flight, unlogged) = tx.one(open, &[])?;
    Ok(Counts { newest: search::newest(tx)?, in_flight, unlogged })
}
