//! Limits how many calls may wait for one upstream. Each holds a connection, so an upstream that has
//! stopped answering would otherwise collect them all.

use std::collections::HashMap;

use custody_evidence::Digest;
use custody_protocol::budget::Overload;
use parking_lot::Mutex;

#[derive(Default)]
pub struct UpstreamPermits(Mutex<State>);

#[derive(Default)]
struct State {
    max: usize,
    total: usize,
    upstreams: Vec<Upstream>,
}

#[derive(Default)]
struct Upstream {
    name: String,
    total: usize,
    accounts: HashMap<Digest, usize>,
}

/// Lets one call wait for its upstream, until it is dropped.
pub struct Permit<'a> {
    permits: &'a UpstreamPermits,
    upstream: usize,
    account: Digest,
}

/// An upstream may take three quarters of what the others leave, and so may an account at an upstream.
fn share(left_by_others: usize) -> usize {
    left_by_others * 3 / 4
}

impl UpstreamPermits {
    pub fn resize(&self, max: usize) {
        self.0.lock().max = max;
    }

    pub fn acquire(&self, name: &str, account: Digest) -> Result<Permit<'_>, Overload> {
        let State { max, total, upstreams } = &mut *self.0.lock();
        let index = upstreams.iter().position(|it| it.name == name).unwrap_or_else(|| {
            upstreams.push(Upstream { name: name.to_owned(), ..Upstream::default() });
            upstreams.len() - 1
        });
        let upstream = &mut upstreams[index];
        let own = upstream.accounts.get(&account).copied().unwrap_or(0);
        let limit = share(max.saturating_sub(*total - upstream.total));
        if own > 0 && own >= share(limit.saturating_sub(upstream.total - own)) {
            let reason = format!(
                "{own} calls of this grant are waiting for the upstream {name:?}; send fewer at once"
            );
            return Err(Overload::of_caller(reason, Overload::SOON));
        }
        if upstream.total >= limit {
            let reason = format!("too many calls are waiting for the upstream {name:?}; try again");
            return Err(Overload::of_server(reason));
        }
        upstream.accounts.insert(account, own + 1);
        upstream.total += 1;
        *total += 1;
        Ok(Permit { permits: self, upstream: index, account })
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let State { total, upstreams, .. } = &mut *self.permits.0.lock();
        let upstream = &mut upstreams[self.upstream];
        match upstream.accounts.get_mut(&self.account) {
            Some(own @ 2..) => *own -= 1,
            _ => _ = upstream.accounts.remove(&self.account),
        }
        upstream.total -= 1;
        *total -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_upstream_and_no_account_takes_every_place() {
        let permits = UpstreamPermits::default();
        permits.resize(64);
        let fill = |upstream: &str, account: &str| -> Vec<_> {
            std::iter::from_fn(|| permits.acquire(upstream, Digest::of(account)).ok()).collect()
        };
        let grant = [fill("slow", "a"), fill("slow", "b"), fill("fast", "a")];
        assert_eq!(grant.each_ref().map(Vec::len), [36, 9, 10]);
        drop(grant);
        assert_eq!(fill("fast", "b").len(), 36);
    }
}
