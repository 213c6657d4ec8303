//! How many calls may wait for one upstream. Each holds a connection, and an upstream that has
//! stopped answering would otherwise collect them all.

use std::collections::HashMap;

use custody_evidence::Digest;
use custody_protocol::budget::Overload;
use parking_lot::Mutex;

#[derive(Default)]
pub struct UpstreamCalls(Mutex<State>);

#[derive(Default)]
struct State {
    most: usize,
    total: usize,
    upstreams: Vec<Upstream>,
}

#[derive(Default)]
struct Upstream {
    name: String,
    total: usize,
    accounts: HashMap<Digest, usize>,
}

/// The place of one call, until it is dropped.
pub struct Place<'a> {
    calls: &'a UpstreamCalls,
    upstream: usize,
    account: Digest,
}

/// An upstream may take three quarters of what the others leave, and so may an account at an upstream.
fn share(left_by_others: usize) -> usize {
    left_by_others * 3 / 4
}

impl UpstreamCalls {
    pub fn resize(&self, most: usize) {
        self.0.lock().most = most;
    }

    pub fn enter(&self, name: &str, account: Digest) -> Result<Place<'_>, Overload> {
        let State { most, total, upstreams } = &mut *self.0.lock();
        let index = upstreams.iter().position(|it| it.name == name).unwrap_or_else(|| {
            upstreams.push(Upstream { name: name.to_owned(), ..Upstream::default() });
            upstreams.len() - 1
        });
        let upstream = &mut upstreams[index];
        let own = upstream.accounts.get(&account).copied().unwrap_or(0);
        let places = share(most.saturating_sub(*total - upstream.total));
        if own > 0 && own >= share(places.saturating_sub(upstream.total - own)) {
            let reason = format!(
                "{own} calls of this grant are waiting for the upstream {name:?}; send fewer at once"
            );
            return Err(Overload::of_caller(reason, Overload::SOON));
        }
        if upstream.total >= places {
            let reason = format!("too many calls are waiting for the upstream {name:?}; try again");
            return Err(Overload::of_server(reason));
        }
        upstream.accounts.insert(account, own + 1);
        upstream.total += 1;
        *total += 1;
        Ok(Place { calls: self, upstream: index, account })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let State { total, upstreams, .. } = &mut *self.calls.0.lock();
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
        let calls = UpstreamCalls::default();
        calls.resize(64);
        let fill = |upstream: &str, account: &str| -> Vec<_> {
            std::iter::from_fn(|| calls.enter(upstream, Digest::of(account)).ok()).collect()
        };
        let held = [fill("slow", "a"), fill("slow", "b"), fill("fast", "a")];
        assert_eq!(held.each_ref().map(Vec::len), [36, 9, 10]);
        drop(held);
        assert_eq!(fill("fast", "b").len(), 36);
    }
}
