//! Caches what grants need of each policy: its signing key, its limits on grants and its URL.
//!
//! It is loaded from what the policy last published, which its gateways enforce. So grants are
//! still renewed while an edit of the policy is rejected.

use std::sync::Arc;

use custody_api::conditions::{self, READY};
use custody_api::contract::Published;
use custody_api::{CustodyPolicy, KeyRole};
use custody_evidence::PrivateKey;
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};

use crate::error::{Error, Result};
use crate::keyring::Keyring;
use crate::object_key::{Kind, ObjectKey};
use crate::policy;
use crate::runtime::{Context, Dependency, Pass};
use crate::service_client::Endpoint;
use crate::status::RETRY_DELAY;

/// How many queued policies are loaded at once.
const BATCH_SIZE: usize = 16;

pub struct Issuer {
    /// Only the fields that decide which grants are valid, so that no other edit queues a grant.
    pub published: Published,
    pub key: PrivateKey,
    pub gateway: Endpoint,
    /// The namespaces whose grants the gateways have confirmed that they serve.
    pub served_namespaces: Vec<String>,
}

impl PartialEq for Issuer {
    fn eq(&self, other: &Self) -> bool {
        (&self.published, self.key.id(), &self.gateway, &self.served_namespaces)
            == (&other.published, other.key.id(), &other.gateway, &other.served_namespaces)
    }
}

impl Issuer {
    /// The issuer of `policy`, from the cache.
    pub fn get(pass: &Pass<'_>, policy: &ObjectKey) -> Result<Arc<Self>> {
        pass.depend_on(Dependency::Issuer(policy.clone()));
        if pass.context.policies.get(policy).is_none() {
            return Err(Error::missing("spec.policyRef", policy));
        }
        let cached = pass.context.grant_state.issuers.lock().get(policy).cloned();
        let unpublished = || format!("{policy} cannot sign grants yet; see its status");
        cached.ok_or(Error::Pending)?.ok_or_else(|| Error::Waiting(unpublished()))
    }

    pub fn mcp_url(&self) -> String {
        format!("{}/mcp", self.gateway.url)
    }

    /// `None` if the policy has been reconciled, and has not published anything.
    async fn load(context: &Context, policy: &CustodyPolicy) -> Result<Option<Self>> {
        let pass = &Pass::new(context, Kind::CustodyPolicy, &policy.metadata);
        let status = policy.status.as_ref().ok_or(Error::Pending)?;
        conditions::find(&status.observed.conditions, READY).ok_or(Error::Pending)?;
        let (last, keyring) = tokio::try_join!(
            policy::fetch::last_published(pass),
            Keyring::of(pass, &pass.owner.key, KeyRole::Principal),
        )?;
        let Some((last, keyring)) = last.zip(keyring) else { return Ok(None) };
        let Published { namespace, name, spec, operator_keys, principal_keys, .. } =
            last.latest.policy;
        let gateway = policy::fetch::gateway(pass, &spec).await?;
        let (spec, unset) = (spec.for_grants(), Published::default());
        let published = Published { namespace, name, spec, operator_keys, principal_keys, ..unset };
        let (key, served_namespaces) = (keyring.active().clone(), status.grant_namespaces.clone());
        Ok(Some(Self { published, key, gateway, served_namespaces }))
    }
}

/// Loads a policy's issuer anew whenever that policy is queued.
pub async fn load_issuers_forever(context: &Arc<Context>) {
    let queue = context.triggers.queue(Kind::CustodyPolicy, &context.policies.store());
    let mut batches = queue.ready_chunks(BATCH_SIZE);
    while let Some(mut policies) = batches.next().await {
        policies.sort();
        policies.dedup();
        join_all(policies.into_iter().map(|policy| refresh(context, policy))).await;
    }
}

/// Updates the cache, and queues the policy's grants if that changed it.
async fn refresh(context: &Arc<Context>, key: ObjectKey) {
    let issuers = &context.grant_state.issuers;
    let Some(policy) = context.policies.get(&key) else {
        issuers.lock().remove(&key);
        return context.triggers.notify(&Dependency::Issuer(key));
    };
    let loaded = match &policy.0 {
        Ok(policy) => Issuer::load(context, policy).await,
        Err(_) => Ok(None),
    };
    let loaded = match loaded {
        Err(Error::Pending) => return,
        Err(Error::Api { .. }) => {
            let (context, delay) = (context.clone(), tokio::time::sleep(RETRY_DELAY));
            return drop(tokio::spawn(delay.map(move |()| context.triggers.enqueue(&key))));
        }
        loaded => loaded.ok().flatten().map(Arc::new),
    };
    // When a Secret goes missing, the gateways keep what they have, and so does this cache.
    let previous = issuers.lock().get(&key).cloned();
    let current = loaded.or(previous.clone().flatten());
    if previous.as_ref() != Some(&current) {
        issuers.lock().insert(key.clone(), current);
        context.triggers.notify(&Dependency::Issuer(key));
    }
}
