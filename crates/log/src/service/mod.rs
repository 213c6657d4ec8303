//! A running log: its options, and the tenants that it serves.

mod access;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use custody_evidence::Secret;
use custody_evidence::published::{DEFAULT_TENANT, KeyDocument, TenantIndex};
use custody_plumbing::objects::Bucket;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use url::Url;

pub(crate) use self::access::{ActiveTenant, Caller};
use crate::publisher::{Publisher, PushWitness, Schedule};
use crate::registry::{Tenant, TenantSettings, UsageLedger};
use crate::signer::Signer;
use crate::tree::{TenantMemory, TotalMemory, Tree, TreeOptions};
use crate::{Location, LogError, Registry, Result, api};

/// The actor in the audit trail for the tenants that the server's options declare.
const ACTOR: &str = "server";
/// Requests for tenants that do not exist get this many database connections between them.
const MAX_LOOKUPS: usize = 2;
/// How long the start waits for the comparison with published checkpoints.
const COMPARISON_TIMEOUT: Duration = Duration::from_secs(10);

/// A tenant that the server's options name. It has no quota and no rate limit until it is given one.
#[derive(Clone, Debug)]
pub struct DeclaredTenant {
    /// Its name.
    pub name: String,
    /// The id in its heads.
    pub log_id: Option<String>,
    /// A token that works beside its minted ones.
    pub token: Option<Secret>,
    /// Its log file, if it is not to be beside the default tenant's. Unused on Postgres.
    pub file: Option<PathBuf>,
}

/// The options of a log server.
pub struct Options {
    /// Where its data is.
    pub location: Location,
    /// The signer of its tree heads.
    pub signer: Arc<Signer>,
    /// The default tenant's log id.
    pub log_id: Option<String>,
    /// The default tenant's token.
    pub token: Option<Secret>,
    /// Further tenants.
    pub tenants: Vec<DeclaredTenant>,
    /// Whether leaves' texts are refused.
    pub hash_only: bool,
    /// Appends a second for each token, with bursts of twice that. 0 is no limit.
    pub rate_limit: u64,
    /// When checkpoints are published.
    pub schedule: Schedule,
    /// Mirrors for checkpoints and tiles.
    pub mirrors: Vec<Bucket>,
    /// The C2SP witnesses to which checkpoints are pushed.
    pub witnesses: Vec<PushWitness>,
    /// The token that opens `/admin`. Without one there is no such page.
    pub admin_token: Option<Secret>,
    /// The log's address as tenants see it.
    pub public_url: Option<Url>,
    /// The address of a mirror as tenants see it.
    pub checkpoints_url: Option<Url>,
    /// Whether a caller's address is the last entry of `X-Forwarded-For`.
    pub trust_proxy: bool,
}

impl Options {
    /// The defaults: one tenant, open to anybody who can reach it.
    pub fn new(location: Location, signer: Signer) -> Self {
        Self {
            location,
            signer: Arc::new(signer),
            log_id: None,
            token: None,
            tenants: Vec::new(),
            hash_only: false,
            rate_limit: 50,
            schedule: Schedule::default(),
            mirrors: Vec::new(),
            witnesses: Vec::new(),
            admin_token: None,
            public_url: None,
            checkpoints_url: None,
            trust_proxy: false,
        }
    }
}

/// A log server. Serve its [`router`](Self::router), and run [`publish`](Self::publish) beside that.
pub struct Service {
    pub(crate) options: Options,
    pub(crate) registry: Registry,
    /// The default tenant and those of the options.
    declared: HashMap<String, DeclaredTenant>,
    active: RwLock<HashMap<String, Arc<ActiveTenant>>>,
    lookups: Semaphore,
    memory: TotalMemory,
    /// When this process last changed the registry.
    changed: RwLock<Instant>,
    pub(crate) publisher: tokio::sync::Mutex<Publisher>,
}

impl Service {
    /// Opens the log. A tree that is behind its own published checkpoints starts frozen.
    pub async fn start(options: Options) -> Result<Arc<Self>> {
        if options.tenants.iter().any(|tenant| tenant.name == DEFAULT_TENANT) {
            return Err(LogError::invalid(
                "the tenant `default` is the one at the root paths; leave it out",
            ));
        }
        let registry = Registry::open(&options.location).await?;
        let (log_id, token) = (options.log_id.clone(), options.token.clone());
        let default = DeclaredTenant { name: DEFAULT_TENANT.to_owned(), log_id, token, file: None };
        let mut declared = HashMap::new();
        for tenant in [&default].into_iter().chain(&options.tenants) {
            let settings = TenantSettings::unlimited(tenant.log_id.clone());
            registry.ensure_tenant(ACTOR, &tenant.name, &settings).await?;
            if let Some(file) = &tenant.file {
                registry.set_tree_file(&tenant.name, file).await?;
            }
            registry.storage(&tenant.name).await?;
            declared.insert(tenant.name.clone(), tenant.clone());
        }
        let service = Self {
            publisher: Publisher::new(&options.witnesses).map_err(LogError::invalid)?.into(),
            options,
            registry,
            declared,
            active: RwLock::default(),
            lookups: Semaphore::new(MAX_LOOKUPS),
            memory: TotalMemory::default(),
            changed: RwLock::new(Instant::now()),
        };
        service.check_keys().await?;
        let comparison = tokio::time::timeout(COMPARISON_TIMEOUT, Publisher::compare_all(&service));
        if comparison.await.is_err() {
            tracing::warn!("serving before every tree has been compared with its checkpoints");
        }
        Ok(Arc::new(service))
    }

    /// The log's HTTP API. It needs `ConnectInfo<SocketAddr>`.
    pub fn router(self: &Arc<Self>) -> Router {
        api::router(self.clone())
    }

    /// Publishes checkpoints as they fall due, for ever.
    pub async fn publish(&self) {
        loop {
            // Each failure has been logged and counted, and the next round tries again.
            self.publish_with(self.options.schedule).await.ok();
            tokio::time::sleep(self.options.schedule.tick()).await;
        }
    }

    /// Publishes a checkpoint for each tree that has grown, due or not. Returns the first failure.
    pub async fn publish_now(&self) -> Result<()> {
        self.publish_with(Schedule { every: Duration::ZERO, ..self.options.schedule }).await
    }

    /// Whether anybody may append to the default tenant.
    pub async fn is_open(&self) -> Result<bool> {
        Ok(self.tenant(DEFAULT_TENANT).await?.authorize(self, None).await.is_ok())
    }

    /// Refuses to start with an unrelated key, which would silently invalidate every earlier signature.
    async fn check_keys(&self) -> Result<()> {
        let Some(latest) = self.registry.latest(DEFAULT_TENANT).await? else { return Ok(()) };
        match self.keys().await {
            Ok(keys) if !latest.signed.is_signed_by(&keys.public_keys()) => Err(LogError::invalid(
                "another key signed this log's last checkpoint; use that key, or if it is being \
                 replaced, give its public half as --retired-key",
            )),
            // The signer may start after the log does, and the log is unready until then.
            _ => Ok(()),
        }
    }

    pub(crate) async fn publish_with(&self, schedule: Schedule) -> Result<()> {
        self.publisher.lock().await.round(self, schedule).await
    }

    /// The tenant of that name, unless it is disabled.
    pub(crate) async fn tenant(&self, name: &str) -> Result<Arc<ActiveTenant>> {
        let known = self.active.read().get(name).cloned();
        let active = match known {
            Some(active) => active,
            None => {
                let permit = self.lookups.acquire().await;
                let tenant = self.registry.existing_tenant(name).await?;
                drop(permit);
                self.activate(&tenant).await?
            }
        };
        active.check_enabled(self).await?;
        Ok(active)
    }

    /// Returns the active tenant for a stored one, and starts its tree if necessary.
    pub(crate) async fn activate(&self, tenant: &Tenant) -> Result<Arc<ActiveTenant>> {
        let name = &tenant.id;
        if let Some(active) = self.active.read().get(name) {
            return Ok(active.clone());
        }
        let published = self.registry.latest(name).await?.map(|latest| latest.signed.head.tree());
        let storage = self.registry.storage(name).await?;
        let start = || {
            let ledger = UsageLedger { registry: self.registry.clone(), tenant: name.clone() };
            let tree = Tree::start(TreeOptions {
                name: name.clone(),
                log_id: tenant.log_id.clone(),
                storage,
                signer: self.options.signer.clone(),
                ledger: Some(ledger),
                published,
            });
            Arc::new(ActiveTenant::new(name.clone(), tree, TenantMemory::within(&self.memory)))
        };
        Ok(self.active.write().entry(name.clone()).or_insert_with(start).clone())
    }

    /// Drops the cached tenants and tokens, so that a change applies from the next request on.
    pub(crate) fn invalidate_cache(&self) {
        *self.changed.write() = Instant::now();
    }

    pub(crate) async fn enabled_tenants(&self) -> Result<Vec<Tenant>> {
        let mut tenants = self.registry.tenants().await?;
        tenants.retain(|tenant| tenant.disabled_at.is_none());
        Ok(tenants)
    }

    pub(crate) async fn tenant_index(&self) -> Result<TenantIndex> {
        let tenants = self.enabled_tenants().await?.into_iter().map(|tenant| tenant.id).collect();
        Ok(TenantIndex { version: 1, tenants })
    }

    pub(crate) async fn keys(&self) -> Result<KeyDocument> {
        Ok(KeyDocument { log: self.options.log_id.clone(), ..self.options.signer.keys().await? })
    }

    pub(crate) fn frozen_tenants(&self) -> Vec<String> {
        let active = self.active.read();
        let frozen = active.values().filter(|active| active.tree.is_frozen());
        let mut names: Vec<_> = frozen.map(|active| active.name.clone()).collect();
        names.sort();
        names
    }
}
