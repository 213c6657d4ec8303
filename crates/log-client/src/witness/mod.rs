//! A witness, which signs a log's tree head only after the log has proved that it extends the last one.
//!
//! It [follows](Witness::follow) Custody logs by fetching their checkpoints, and takes C2SP
//! checkpoints that are pushed to its [`router`]. All that it knows is in one directory, which can
//! be served as it is.

mod cosign;
mod directory;
mod follow;
mod server;

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_evidence::note::{VerifierKey, is_key_name};
use custody_evidence::published::{
    DEFAULT_TENANT, KeyDocument, WITNESS_KEYS_PATH, WatchedLog, WatchedTree, WitnessStatus,
    is_tenant_name,
};
use custody_evidence::{PrivateKey, PublicKey, Time};
use custody_plumbing::files::FileError;
use custody_plumbing::objects::{Bucket, BucketError};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use url::Url;

// Public only for the fuzz targets.
#[doc(hidden)]
pub use self::cosign::Push;
use self::directory::Folder;
use self::follow::Follower;
pub use self::follow::{TreeRound, Verdict};
pub use self::server::router;
use crate::{Endpoint, FetchError, LogReader};

const CONCURRENT_TREES: usize = 8;
/// A log cannot make its witness follow more trees than this.
const MAX_TENANTS: usize = 10_000;

/// Why a witness could not do its work.
#[derive(Debug, thiserror::Error)]
pub enum WitnessError {
    /// Its settings or its own files are wrong.
    #[error("{0}")]
    Invalid(String),
    /// A record in its directory cannot be read or written.
    #[error(transparent)]
    Directory(#[from] BucketError),
    /// Its directory cannot be locked.
    #[error(transparent)]
    File(#[from] FileError),
    /// A log or its checkpoints could not be read.
    #[error(transparent)]
    Fetch(#[from] FetchError),
}

/// A witness's keys, name and directory.
pub struct Settings {
    /// The key that signs.
    pub key: PrivateKey,
    /// Keys that signed before, and any that is about to take over.
    pub other_keys: Vec<PublicKey>,
    /// The name on its C2SP cosignatures.
    pub name: String,
    /// Its directory.
    pub out: PathBuf,
}

impl Settings {
    /// The name of a witness that was given none.
    pub const DEFAULT_NAME: &str = "custody-witness";

    /// A witness with one key and the default name.
    pub fn new(key: PrivateKey, out: impl Into<PathBuf>) -> Self {
        Self { key, other_keys: Vec::new(), name: Self::DEFAULT_NAME.to_owned(), out: out.into() }
    }
}

/// The logs that a witness watches.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    /// The logs that it follows. Their pushed checkpoints are taken too.
    pub logs: Vec<Target>,
    /// Any other logs whose pushed checkpoints it takes.
    pub c2sp_logs: Vec<VerifierKey>,
}

/// A log to follow.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Target {
    /// The subdirectory for this log. A witness's only log needs none.
    #[serde(default)]
    pub name: String,
    /// The log's root.
    pub url: Url,
    /// Where its checkpoints are, if not on the log itself.
    pub checkpoints_url: Option<Url>,
    /// The keys that may sign its heads. With none, those that it publishes.
    #[serde(default)]
    pub keys: Vec<PublicKey>,
    /// The trees to follow. With none, those of its tenant index.
    #[serde(default)]
    pub tenants: Vec<String>,
    /// PEM certificates to trust besides the host's.
    pub ca: Option<String>,
    /// For how long leaves may go without a checkpoint before that is an alarm.
    pub max_lag_seconds: Option<u64>,
}

impl Target {
    /// The log at `url`, with every default.
    pub fn new(url: Url) -> Self {
        let (name, checkpoints_url, keys, tenants, ca, max_lag_seconds) = Default::default();
        Self { name, url, checkpoints_url, keys, tenants, ca, max_lag_seconds }
    }

    fn max_lag(&self) -> Duration {
        self.max_lag_seconds.map_or(crate::monitor::DEFAULT_MAX_LAG, Duration::from_secs)
    }
}

impl Config {
    /// Checks that the names can be directories, and that no two logs share one.
    pub fn check(&self) -> Result<(), WitnessError> {
        let mut names = BTreeSet::new();
        for log in &self.logs {
            let own_name = (self.logs.len() > 1 || !log.name.is_empty()).then_some(&log.name);
            if let Some(name) =
                log.tenants.iter().chain(own_name).find(|name| !is_tenant_name(name))
            {
                return Err(WitnessError::Invalid(format!(
                    "{name:?} cannot name a log or a tenant; use letters, digits, '_', '.' and '-'"
                )));
            }
            if !names.insert(&log.name) {
                return Err(WitnessError::Invalid(format!("two logs are named {}", log.name)));
            }
            Endpoint::with_ca(log.url.clone(), Endpoint::TIMEOUT, log.ca.as_deref())?;
        }
        Ok(())
    }
}

/// The result of one round for one log.
#[derive(Debug)]
pub struct Round {
    /// The log's name.
    pub name: String,
    /// Why the log as a whole could not be read.
    pub error: Option<String>,
    /// Its trees, by name.
    pub trees: Vec<TreeRound>,
}

/// A running witness. It holds a lock on its directory.
pub struct Witness {
    settings: Settings,
    root: Folder,
    _lock: File,
    /// When it started, by the wall clock and by one that does not jump.
    opened: (Time, Instant),
    following: tokio::sync::Mutex<()>,
    origin_locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    followed_origins: Mutex<HashMap<String, cosign::Origin>>,
    listed_origins: Mutex<Vec<VerifierKey>>,
    status: Mutex<WitnessStatus>,
}

impl Witness {
    /// Locks the directory, and creates it if it is missing.
    pub fn open(settings: Settings) -> Result<Self, WitnessError> {
        if !is_key_name(&settings.name) {
            return Err(WitnessError::Invalid(
                "a witness's name has no space and no '+'".to_owned(),
            ));
        }
        let root = Folder::new(Bucket::open_public(&settings.out.to_string_lossy())?);
        let path = settings.out.join(".lock");
        let lock = File::create(&path).map_err(FileError::at("open", &path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(cause) => FileError::at("lock", &path)(cause).into(),
            TryLockError::WouldBlock => WitnessError::Invalid(format!(
                "another witness is using {}",
                settings.out.display()
            )),
        })?;
        let (following, origin_locks, followed_origins, listed_origins, status) =
            Default::default();
        Ok(Self {
            settings,
            opened: (Time::now(), Instant::now()),
            root,
            _lock: lock,
            following,
            origin_locks,
            followed_origins,
            listed_origins,
            status,
        })
    }

    /// The key that checks its C2SP cosignatures.
    pub fn verifier_key(&self) -> VerifierKey {
        VerifierKey::witness(&self.settings.name, self.settings.key.public())
    }

    /// Takes the pushed checkpoints of these logs, besides those of the logs that it follows.
    pub fn accept(&self, logs: &[VerifierKey]) {
        *self.listed_origins.lock() = logs.to_vec();
    }

    /// Checks one log once.
    pub async fn follow(&self, target: &Target) -> Round {
        let _lock = self.following.lock().await;
        self.follow_log(target).await
    }

    /// Checks every log once, and updates the status and the metrics.
    pub async fn round(&self, config: &Config) -> Vec<Round> {
        self.accept(&config.c2sp_logs);
        let _lock = self.following.lock().await;
        let rounds = join_all(config.logs.iter().map(|target| self.follow_log(target))).await;
        let watched = |round: &Round| WatchedLog {
            name: round.name.clone(),
            checked_at: Time::now(),
            error: round.error.clone(),
            tenants: round.trees.iter().map(|tree| WatchedTree::clone(&tree.status)).collect(),
        };
        let status = WitnessStatus { logs: rounds.iter().map(watched).collect() };
        server::update_metrics(&status);
        *self.status.lock() = status;
        rounds
    }

    fn key_document(&self) -> KeyDocument {
        KeyDocument::new(None, self.settings.key.public(), &self.settings.other_keys)
    }

    async fn follow_log(&self, target: &Target) -> Round {
        let folder = self.root.within(&target.name);
        let remembered = self.remembered_tenants(target);
        let (follower, listed) = match self.prepare(target, &folder).await {
            Ok(prepared) => prepared,
            Err(error) => {
                let (mut tenants, mut trees) = (remembered, Vec::new());
                tenants.extend(target.tenants.iter().cloned());
                if tenants.is_empty() {
                    tenants.insert(DEFAULT_TENANT.to_owned());
                }
                for tenant in &tenants {
                    let verdict = Verdict::Unavailable(error.to_string());
                    trees.push(self.report(&folder.within(tenant), tenant, verdict, None).await);
                }
                return Round { name: target.name.clone(), error: Some(error.to_string()), trees };
            }
        };
        // Trees that were followed before stay followed, so a log cannot hide one by dropping it
        // from its index.
        let tenants: Vec<_> = listed.union(&remembered).cloned().collect();
        let checks = stream::iter(tenants).map(|tenant| follower.follow(tenant));
        let mut trees: Vec<_> = checks.buffered(CONCURRENT_TREES).collect().await;
        trees.retain(|TreeRound { status, .. }| {
            listed.contains(&status.tenant) || status.error.is_none() || status.alarm.is_some()
        });
        Round { name: target.name.clone(), error: None, trees }
    }

    async fn prepare<'a>(
        &'a self,
        target: &'a Target,
        folder: &Folder,
    ) -> Result<(Follower<'a>, BTreeSet<String>), WitnessError> {
        let keys = self.key_document();
        if folder.read(WITNESS_KEYS_PATH).await.ok().flatten().as_ref() != Some(&keys) {
            folder.write(WITNESS_KEYS_PATH, &keys).await?;
        }
        let endpoint =
            Endpoint::with_ca(target.url.clone(), Endpoint::TIMEOUT, target.ca.as_deref())?;
        let log = LogReader::at(endpoint);
        let mut tenants = target.tenants.clone();
        if tenants.is_empty() {
            tenants =
                log.tenants().await?.map_or(vec![DEFAULT_TENANT.to_owned()], |index| index.tenants);
        }
        if tenants.len() > MAX_TENANTS || !tenants.iter().all(|name| is_tenant_name(name)) {
            let problem =
                format!("the log lists more than {MAX_TENANTS} tenants, or one with a bad name");
            return Err(WitnessError::Invalid(problem));
        }
        Ok((Follower::new(self, target, log, folder.clone()).await?, tenants.into_iter().collect()))
    }

    /// The trees that were followed before, unless the target names the ones to follow.
    fn remembered_tenants(&self, target: &Target) -> BTreeSet<String> {
        let entries =
            fs::read_dir(self.settings.out.join(&target.name)).into_iter().flatten().flatten();
        entries
            .filter(|entry| {
                target.tenants.is_empty() && entry.path().join(directory::STATE).exists()
            })
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect()
    }
}
