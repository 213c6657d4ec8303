//! Counts a call against its grant's limits. Denied calls count too, since each of them is stored.

use custody_evidence::grant::Grant;
use custody_evidence::{Digest, Refusal};
use custody_store::{OverLimit, Quota, Result, Store};

pub enum Limit {
    Within,
    /// This is the first call over the limit.
    JustExceeded(Refusal),
    StillExceeded(Refusal),
}

pub async fn count(store: &dyn Store, grant: &Grant) -> Result<Limit> {
    if grant.links().iter().all(|link| link.claims.limits.is_none()) {
        return Ok(Limit::Within);
    }
    let Some(OverLimit { limit, until, is_first }) = store.count_call(quotas(grant)).await? else {
        return Ok(Limit::Within);
    };
    let refusal = match until {
        Some(until) => Refusal::RateLimited { limit, until },
        None => Refusal::CallsUsedUp { limit },
    };
    Ok(if is_first { Limit::JustExceeded(refusal) } else { Limit::StillExceeded(refusal) })
}

/// A grant that is a resource keeps its count when it is signed anew. Each key also covers the links
/// above, so that a delegating agent cannot name another's resource and use up its calls.
fn quotas(grant: &Grant) -> Vec<Quota> {
    let (mut quotas, mut key, mut expires) = (Vec::new(), Digest([0; 32]), None);
    for link in grant.links() {
        let name = link.claims.resource.as_ref().map_or(&link.digest.0[..], String::as_bytes);
        key = Digest::of_parts(&[&key.0, name]);
        // A key that covers a link's digest is of no use once that link has expired.
        let own_expiry = link.claims.resource.is_none().then_some(link.claims.expires_at);
        expires = expires.into_iter().chain(own_expiry).min();
        quotas.extend(link.claims.limits.map(|limits| Quota { key, limits, expires }));
    }
    quotas
}
