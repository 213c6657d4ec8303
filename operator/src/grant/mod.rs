//! Reconciles an AgentGrant: signs it, and writes its token to a Secret.
//!
//! Every revoker may write a grant's status, so only `revoked` and `suspended` are read from it.

mod apply;
mod creation_times;
mod fetch;
mod policy_cache;
mod record_expiry;
mod record_writer;
mod render;
mod status;
#[cfg(test)]
mod tests;
pub mod tombstone;
mod validate;

use std::collections::HashMap;
use std::sync::Arc;

use custody_api::{AgentGrant, AgentGrantStatus};
use kube::core::DeserializeGuard;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use policy_cache::load_issuers_forever;
pub use record_expiry::expire_records_forever;
pub use record_writer::{flush_records, flush_records_forever};

use crate::error::Result;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::{Cache, Context, Pass, Reconciler};
use crate::status::Outcome;

/// The caches of this reconciler, which no other one can read or write.
#[derive(Default)]
pub struct State {
    /// By policy. `None` stands for a policy that has failed without ever publishing.
    issuers: Mutex<HashMap<ObjectKey, Option<Arc<policy_cache::Issuer>>>>,
    /// By Secret.
    tokens: Mutex<HashMap<ObjectKey, fetch::CachedToken>>,
    /// The records that the cache of ConfigMaps does not show yet, by their ConfigMap.
    pending_records: Mutex<HashMap<ObjectKey, record_writer::Record>>,
    flush_now: Notify,
}

impl State {
    pub fn forget_token(&self, secret: &ObjectKey) {
        self.tokens.lock().remove(secret);
    }
}

impl Reconciler for AgentGrant {
    const KIND: Kind = Kind::AgentGrant;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>> {
        &context.grants
    }

    async fn reconcile(&self, pass: &Pass<'_>, status: &mut AgentGrantStatus) -> Result<Outcome> {
        if let Some(revocation) = tombstone::find(pass, self) {
            let outcome = status::revoked(revocation, status);
            tombstone::write(pass.context, self).await?;
            status.revocation_recorded = Some(true);
            return Ok(outcome);
        }
        // A revoker may set this to delete a grant whose tombstone cannot be written, so it is
        // cleared only for a grant that is not revoked.
        status.revocation_recorded = None;

        let fetched = fetch::fetch(pass, self).await?;
        let plan = validate::validate(self, &fetched, pass.now)?;
        let changes = render::render(&pass.owner, self, &fetched, &plan);
        apply::apply(pass, self, changes).await?;
        status::update(self, &fetched.issuer, plan, pass.now, status)
    }
}

fn policy_of(grant: &AgentGrant) -> ObjectKey {
    let (namespace, name) = grant.policy();
    Kind::CustodyPolicy.key(namespace, name)
}
