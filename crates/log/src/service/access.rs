//! Authenticates a tenant's callers and limits their rate. Tenants and tokens are cached briefly.

use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_evidence::Digest;
use custody_plumbing::throttle::{Rate, Throttle};
use parking_lot::RwLock;
use tokio::sync::{Mutex, Semaphore};

use super::Service;
use crate::registry::{Tenant, Token};
use crate::tree::{TenantMemory, Tree};
use crate::{LogError, Result};

/// How late a revocation by another process may take effect.
const CACHE_LIFETIME: Duration = Duration::from_millis(500);
const RECORD_USE_RATE: Rate = Rate { interval: Duration::from_secs(60), burst: 1 };
/// Anybody may read a tree, so its readers must not take every connection from other tenants.
const MAX_READERS: usize = 2;

/// A tenant that this process is serving, with its running tree and its limits.
pub struct ActiveTenant {
    pub name: String,
    pub tree: Tree,
    pub memory: TenantMemory,
    pub readers: Semaphore,
    record: RwLock<Option<Arc<CachedTenant>>>,
    loading: Mutex<()>,
    appends: Throttle<Option<Digest>>,
    uses: Throttle<Digest>,
}

/// A tenant and its tokens, as they were read from the registry.
struct CachedTenant {
    read_at: Instant,
    tenant: Tenant,
    tokens: Vec<Token>,
}

/// An authenticated caller.
pub struct Caller {
    record: Arc<CachedTenant>,
    token: Option<Digest>,
}

impl Caller {
    pub fn tenant(&self) -> &Tenant {
        &self.record.tenant
    }
}

impl ActiveTenant {
    pub(super) fn new(name: String, tree: Tree, memory: TenantMemory) -> Self {
        let (record, loading, appends, uses) = Default::default();
        let readers = Semaphore::new(MAX_READERS);
        Self { name, tree, memory, readers, record, loading, appends, uses }
    }

    pub(super) async fn check_enabled(&self, service: &Service) -> Result<()> {
        let disabled_at = self.recent_record(service).await?.tenant.disabled_at;
        disabled_at.map_or(Ok(()), |_| Err(LogError::no_tenant(&self.name)))
    }

    pub async fn authorize(&self, service: &Service, token: Option<&str>) -> Result<Caller> {
        let (arrived, token) = (Instant::now(), token.map(Digest::of));
        let mut record = self.recent_record(service).await?;
        if self.is_open(service, &record) {
            return Ok(Caller { record, token: None });
        }
        let hash = token.ok_or(LogError::Unauthorized)?;
        let declared = service.declared.get(&self.name).and_then(|tenant| tenant.token.as_ref());
        if declared.is_some_and(|token| token.hash() == hash) {
            return Ok(Caller { record, token });
        }
        if !record.accepts(hash) {
            // It may have been minted a moment ago, by another process.
            record = self.record_since(service, arrived).await?;
        }
        if !record.accepts(hash) {
            return Err(LogError::Unauthorized);
        }
        if self.uses.take(hash, RECORD_USE_RATE).is_ok() {
            let (registry, name) = (service.registry.clone(), self.name.clone());
            tokio::spawn(async move { registry.record_token_use(&name, hash).await });
        }
        Ok(Caller { record, token })
    }

    /// Counts one append request, of any number of leaves, against the caller's rate.
    pub fn count_append(&self, service: &Service, caller: &Caller) -> Result<()> {
        let limit = caller.tenant().rate_limit.unwrap_or(service.options.rate_limit);
        let Some(per_second) = u32::try_from(limit).ok().filter(|limit| *limit > 0) else {
            return Ok(());
        };
        let rate = Rate {
            interval: Duration::from_secs(1) / per_second,
            burst: per_second.saturating_mul(2),
        };
        self.appends.take(caller.token, rate).map_err(|retry_after| LogError::Limited {
            reason: format!(
                "this token is over its {limit} appends a second; slow down, or send batches"
            ),
            retry_after,
        })
    }

    /// Whether no token is needed. That is so only for a declared tenant, and only while no token
    /// exists.
    fn is_open(&self, service: &Service, record: &CachedTenant) -> bool {
        service.declared.get(&self.name).is_some_and(|tenant| tenant.token.is_none())
            && service.options.admin_token.is_none()
            && record.tokens.is_empty()
    }

    async fn recent_record(&self, service: &Service) -> Result<Arc<CachedTenant>> {
        let changed = *service.changed.read();
        let expired = Instant::now().checked_sub(CACHE_LIFETIME).unwrap_or(changed);
        self.record_since(service, expired.max(changed)).await
    }

    /// Returns a record that was read after `oldest`. Concurrent callers share one read.
    async fn record_since(&self, service: &Service, oldest: Instant) -> Result<Arc<CachedTenant>> {
        let cached = || self.record.read().clone().filter(|record| record.read_at > oldest);
        if let Some(record) = cached() {
            return Ok(record);
        }
        let _loading = self.loading.lock().await;
        if let Some(record) = cached() {
            return Ok(record);
        }
        let read_at = Instant::now();
        let tenant = service.registry.existing_tenant(&self.name).await?;
        let tokens = service.registry.tokens(&self.name).await?;
        Ok(self.record.write().insert(Arc::new(CachedTenant { read_at, tenant, tokens })).clone())
    }
}

impl CachedTenant {
    fn accepts(&self, hash: Digest) -> bool {
        self.tokens.iter().any(|token| token.token_hash == hash && token.revoked_at.is_none())
    }
}
