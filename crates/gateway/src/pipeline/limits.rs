//! Grants' limits on calls. Denied calls count too, since each of them is stored.

use custody_evidence::grant::Grant;
use custody_evidence::{Digest, Refusal};
use custody_store::{OverLimit, Quota, Result};

use super::Passage;

/// A call that is one too many. Only the first in a row gets a receipt, so that an agent over its
/// limit cannot fill the store.
pub struct Excess {
    pub reason: Refusal,
    pub is_first: bool,
}

impl Passage<'_> {
    pub(super) async fn count(&self) -> Result<Option<Excess>> {
        let quotas = quotas(&self.held.grant);
        if quotas.is_empty() {
            return Ok(None);
        }
        let over = self.gateway.store().count_call(quotas).await?;
        Ok(over.map(|OverLimit { limit, until, is_first }| {
            let reason = match until {
                Some(until) => Refusal::RateLimited { limit, until },
                None => Refusal::CallsUsedUp { limit },
            };
            Excess { reason, is_first }
        }))
    }
}

/// A grant that is a resource keeps its count when it is signed anew. Each key also covers the links
/// above, so that a delegating agent cannot name another's resource and use up its calls.
fn quotas(grant: &Grant) -> Vec<Quota> {
    let (mut quotas, mut key) = (Vec::new(), Digest([0; 32]));
    if grant.links().iter().all(|link| link.claims.limits.is_none()) {
        return quotas;
    }
    for link in grant.links() {
        let name = link.claims.resource.as_ref().map_or(&link.digest.0[..], String::as_bytes);
        key = Digest::of_parts(&[&key.0, name]);
        quotas.extend(link.claims.limits.map(|limits| Quota { key, limits }));
    }
    quotas
}
