//! Reads a store over HTTP from the gateway that has it open, with one request for each [`Records`]
//! method.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use custody_evidence::receipt::Summary;
use custody_evidence::{Envelope, Secret};
use custody_plumbing::http;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use url::Url;
use uuid::Uuid;

use crate::{Counts, Entry, Error, Page, Query, Records, Result};

/// Where a gateway takes these requests.
pub const PATH: &str = "/v1/records";
/// The most entries in one answer.
const MAX_ENTRIES: usize = 1000;
/// This is longer than the gateway's timeout for reading its store.
const TIMEOUT: Duration = Duration::from_secs(90);

/// A response holds a permit while it is being built, and a large one until it has been sent.
static PERMITS: Semaphore = Semaphore::const_new(2);
const PERMIT_TIMEOUT: Duration = Duration::from_secs(20);
const LARGE_RESPONSE_BYTES: usize = 256 << 10;

/// A call of one method of [`Records`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each is the method of its name")]
pub enum Request {
    Get(Uuid),
    Page(Box<Query>),
    InFlight,
    PendingRequests,
    Leaves { from: u64, limit: usize },
    NewestHead,
    Counts,
}

/// A response body, with its permit if it is large.
struct ResponseBody {
    body: Vec<u8>,
    _permit: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for ResponseBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// Returns the JSON response to `request`. Only a few large ones exist at a time, to bound memory.
pub async fn answer(records: &dyn Records, request: Request) -> Result<Bytes> {
    let permit = timeout(PERMIT_TIMEOUT, PERMITS.acquire()).await;
    let permit =
        permit.map_err(|_| Error::Unavailable("others are reading it; try again".into()))?;
    let body = read(records, request).await?;
    let _permit = permit.ok().filter(|_| body.len() > LARGE_RESPONSE_BYTES);
    Ok(Bytes::from_owner(ResponseBody { body, _permit }))
}

async fn read(records: &dyn Records, request: Request) -> Result<Vec<u8>> {
    fn json(value: impl Serialize) -> Result<Vec<u8>> {
        serde_json::to_vec(&value).map_err(|error| Error::Damaged(error.to_string()))
    }
    match request {
        Request::Get(id) => json(records.get(id).await?),
        Request::Page(query) => {
            json(records.page(&Query { limit: query.limit.min(MAX_ENTRIES), ..*query }).await?)
        }
        Request::InFlight => json(records.in_flight().await?),
        Request::PendingRequests => json(records.pending_requests().await?),
        Request::Leaves { from, limit } => {
            json(records.leaves(from, limit.min(MAX_ENTRIES)).await?)
        }
        Request::NewestHead => json(records.newest_head().await?),
        Request::Counts => json(records.counts().await?),
    }
}

/// The store of a remote gateway.
pub struct Remote {
    client: reqwest::Client,
    url: Url,
    token: Secret,
}

impl Remote {
    /// Reads from the gateway at `origin`, with `token` as the bearer token.
    pub fn new(origin: &Url, token: Secret) -> Result<Self> {
        let builder = http::client(None).map_err(unavailable)?.no_proxy().timeout(TIMEOUT);
        let client = builder.build().map_err(unavailable)?;
        Ok(Self { client, url: origin.join(PATH).map_err(unavailable)?, token })
    }

    async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let request =
            self.client.post(self.url.clone()).bearer_auth(self.token.expose()).json(&request);
        let response = request.send().await.map_err(unavailable)?;
        let status = response.status();
        if !status.is_success() {
            let reason = response.text().await.unwrap_or_default();
            return Err(Error::Unavailable(format!("the gateway answered {status}: {reason}")));
        }
        response.json().await.map_err(unavailable)
    }
}

fn unavailable(error: impl std::error::Error + 'static) -> Error {
    Error::Unavailable(http::describe(&error))
}

#[async_trait]
impl Records for Remote {
    async fn get(&self, id: Uuid) -> Result<Option<Entry>> {
        self.send(Request::Get(id)).await
    }

    async fn page(&self, query: &Query) -> Result<Page> {
        self.send(Request::Page(Box::new(query.clone()))).await
    }

    async fn in_flight(&self) -> Result<Vec<Summary>> {
        self.send(Request::InFlight).await
    }

    async fn pending_requests(&self) -> Result<Vec<Summary>> {
        self.send(Request::PendingRequests).await
    }

    async fn leaves(&self, from: u64, limit: usize) -> Result<Vec<Entry>> {
        self.send(Request::Leaves { from, limit }).await
    }

    async fn newest_head(&self) -> Result<Option<Envelope>> {
        self.send(Request::NewestHead).await
    }

    async fn counts(&self) -> Result<Counts> {
        self.send(Request::Counts).await
    }
}
