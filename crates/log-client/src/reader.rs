//! Clients for the read APIs of logs, checkpoint hosts and witnesses. The caller checks the signatures.

use custody_evidence::merkle;
use custody_evidence::note::Note;
use custody_evidence::published::{
    Alarm, Checkpoint, DEFAULT_TENANT, KeyDocument, LOG_KEYS_PATH, TENANT_INDEX_PATH, TenantIndex,
    WITNESS_KEYS_PATH,
};
use custody_evidence::{Digest, Secret};
use serde::de::DeserializeOwned;
use url::Url;

use crate::endpoint::if_present;
use crate::wire::{CheckpointsPage, ConsistencyResponse, HeadResponse, LeavesPage, RootResponse};
use crate::{Endpoint, FetchError, SignedHead};

/// Why one tree is not known to extend another.
#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    /// It does not extend the other, or the log refuses to prove that it does.
    #[error("{0}")]
    Broken(String),
    /// The log could not be asked.
    #[error(transparent)]
    Unavailable(#[from] FetchError),
}

/// The read side of a log's API, for one tenant.
#[derive(Clone)]
pub struct LogReader {
    pub(crate) endpoint: Endpoint,
    token: Option<Secret>,
}

impl LogReader {
    /// `url` is a log's root or a tenant's `/t/<name>/`. Only leaves, usage and audit need a token.
    pub fn new(url: Url, token: Option<Secret>) -> Result<Self, FetchError> {
        Ok(Self { endpoint: Endpoint::new(url, Endpoint::TIMEOUT)?, token })
    }

    pub(crate) fn at(endpoint: Endpoint) -> Self {
        Self { endpoint, token: None }
    }

    /// The reader for a tenant of the log at whose root this one is.
    pub fn tenant(&self, name: &str) -> Self {
        let path = if name == DEFAULT_TENANT { "./".to_owned() } else { format!("t/{name}/") };
        Self { endpoint: self.endpoint.subdirectory(&path), token: self.token.clone() }
    }

    /// The checkpoints at `url`, or else the copies that the log serves itself.
    pub fn checkpoints_host(&self, url: Option<Url>) -> Result<CheckpointReader, FetchError> {
        let own = || Ok(self.endpoint.subdirectory("published/"));
        url.map_or_else(own, |url| self.endpoint.with_base(url)).map(CheckpointReader)
    }

    /// The keys that the log publishes at its origin.
    pub async fn keys(&self) -> Result<KeyDocument, FetchError> {
        self.endpoint.get_json(&format!("/{LOG_KEYS_PATH}"), None).await
    }

    /// The log's tenants, if it lists them.
    pub async fn tenants(&self) -> Result<Option<TenantIndex>, FetchError> {
        if_present(self.endpoint.get_json(TENANT_INDEX_PATH, None).await)
    }

    /// A fresh head.
    pub async fn head(&self) -> Result<SignedHead, FetchError> {
        let answer: HeadResponse = self.endpoint.get_json("head", None).await?;
        SignedHead::read(answer.tree_head).map_err(|error| self.endpoint.malformed("head", error))
    }

    /// The root of the first `size` leaves.
    pub async fn root(&self, size: u64) -> Result<Digest, FetchError> {
        let answer: RootResponse =
            self.endpoint.get_json(&format!("root?size={size}"), None).await?;
        Ok(answer.root_hash)
    }

    /// The proof that the first `new` leaves begin with the first `old`.
    pub async fn consistency(&self, old: u64, new: u64) -> Result<Vec<Digest>, FetchError> {
        let path = format!("consistency?old={old}&new={new}");
        Ok(self.endpoint.get_json::<ConsistencyResponse>(&path, None).await?.hashes)
    }

    /// Has the log prove that the `new` tree begins with the `old` one. Each is a size and a root.
    pub async fn prove_extension(
        &self,
        old: (u64, Digest),
        new: (u64, Digest),
    ) -> Result<(), HistoryError> {
        let (from, to) = (old.0, new.0);
        let proof =
            if 0 < from && from < to { self.consistency(from, to).await } else { Ok(vec![]) };
        let reason = match proof {
            Ok(proof) if merkle::extends(old, new, &proof) => return Ok(()),
            Ok(_) if to < from => format!("the tree shrank from {from} to {to} leaves"),
            Ok(_) if to == from => format!("there are two different roots at size {to}"),
            Ok(_) => format!("the tree of {to} leaves does not extend the one of {from}"),
            Err(error) if error.status() == Some(400) => {
                format!("the log cannot prove that size {to} extends size {from}: {error}")
            }
            Err(error) => return Err(error.into()),
        };
        Err(HistoryError::Broken(reason))
    }

    /// Up to `limit` leaf hashes from position `since`.
    pub async fn leaves(&self, since: u64, limit: u64) -> Result<LeavesPage, FetchError> {
        self.private(&format!("leaves?since={since}&limit={limit}")).await
    }

    /// Every checkpoint larger than `since`, by rising size.
    pub async fn checkpoints(&self, mut since: Option<u64>) -> Result<Vec<SignedHead>, FetchError> {
        let mut all = Vec::new();
        loop {
            let page = self.checkpoints_page(since).await?;
            match page.last().map(|last| last.head.tree_size) {
                last if last > since => since = last,
                _ => return Ok(all),
            }
            all.extend(page);
        }
    }

    pub(crate) async fn checkpoints_page(
        &self,
        since: Option<u64>,
    ) -> Result<Vec<SignedHead>, FetchError> {
        let path = since.map_or("checkpoints".into(), |since| format!("checkpoints?since={since}"));
        let page: CheckpointsPage = self.endpoint.get_json(&path, None).await?;
        let heads = page.checkpoints.into_iter().map(|listed| SignedHead::read(listed.tree_head));
        heads.collect::<Result<_, _>>().map_err(|error| self.endpoint.malformed(&path, error))
    }

    /// A document that takes the tenant's token.
    pub(crate) async fn private<T: DeserializeOwned>(&self, path: &str) -> Result<T, FetchError> {
        Endpoint::retrying(|_| self.endpoint.get_json(path, self.token.as_ref())).await
    }
}

/// A directory of checkpoints, served over HTTP.
#[derive(Clone)]
pub struct CheckpointReader(Endpoint);

impl CheckpointReader {
    /// The tenant's newest checkpoint, if it has one.
    pub async fn latest(&self, tenant: &str) -> Result<Option<Checkpoint>, FetchError> {
        if_present(self.0.get_json(&format!("{tenant}/latest.json"), None).await)
    }

    /// The tenant's newest checkpoint as a signed note, with the cosignatures that it has gathered.
    pub async fn note(&self, tenant: &str) -> Result<Note, FetchError> {
        let path = format!("{tenant}/checkpoint");
        let text = self.0.get(&path, None).await?;
        String::from_utf8_lossy(&text).parse().map_err(|error| self.0.malformed(&path, error))
    }
}

/// A witness's directory, served over HTTP.
#[derive(Clone)]
pub struct WitnessReader(Endpoint);

impl WitnessReader {
    /// `url` is where the witness's directory for one log is served.
    pub fn new(url: Url) -> Result<Self, FetchError> {
        Endpoint::new(url, Endpoint::TIMEOUT).map(Self)
    }

    /// Its URL.
    pub fn url(&self) -> &Url {
        self.0.base()
    }

    /// The witness's keys.
    pub async fn keys(&self) -> Result<KeyDocument, FetchError> {
        self.0.get_json(WITNESS_KEYS_PATH, None).await
    }

    /// The newest checkpoint that it countersigned for the tenant.
    pub async fn latest(&self, tenant: &str) -> Result<Option<Checkpoint>, FetchError> {
        if_present(self.0.get_json(&format!("{tenant}/latest.json"), None).await)
    }

    /// Its copy of the tenant's checkpoint of `size` leaves.
    pub async fn at(&self, tenant: &str, size: u64) -> Result<Option<Checkpoint>, FetchError> {
        if_present(self.0.get_json(&format!("{tenant}/{size}.json"), None).await)
    }

    /// Its alarm about the tenant, if it raised one.
    pub async fn alarm(&self, tenant: &str) -> Result<Option<Alarm>, FetchError> {
        if_present(self.0.get_json(&format!("{tenant}/ALARM.json"), None).await)
    }
}
