//! The requests in flight, by client and request id, for later messages that refer to them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use custody_evidence::{Digest, Json};
use parking_lot::Mutex;

use crate::AuthInfo;

/// A session together with the credential that used it, so that knowing its id alone reaches nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ClientKey(u64);

static KEYED: LazyLock<RandomState> = LazyLock::new(RandomState::new);

impl ClientKey {
    pub fn of(auth: AuthInfo<'_>, session: &str) -> Self {
        Self(KEYED.hash_one((auth.bearer, auth.grant, session)))
    }

    /// For what has to outlast the renewal of a credential.
    pub fn of_caller(identity: Option<Digest>, session: &str) -> Self {
        Self(KEYED.hash_one((identity, session)))
    }
}

type Key = (ClientKey, String);

struct Slot<T> {
    /// Gone once a second request has used the same id: a message could then mean either.
    value: Option<T>,
    holders: usize,
}

pub struct InFlight<T>(Arc<Mutex<HashMap<Key, Slot<T>>>>);

/// Removes its entry when dropped.
pub struct InFlightGuard<T> {
    in_flight: InFlight<T>,
    key: Key,
}

impl<T> InFlight<T> {
    pub fn insert(&self, owner: ClientKey, id: &Json, value: T) -> InFlightGuard<T> {
        let key = (owner, id.to_compact());
        let mut slots = self.0.lock();
        let slot = slots.entry(key.clone()).or_insert(Slot { value: None, holders: 0 });
        slot.value = (slot.holders == 0).then_some(value);
        slot.holders += 1;
        InFlightGuard { in_flight: Self(self.0.clone()), key }
    }

    pub fn take(&self, owner: ClientKey, id: &Json) -> Option<T> {
        self.0.lock().get_mut(&(owner, id.to_compact()))?.value.take()
    }
}

impl<T> Default for InFlight<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Drop for InFlightGuard<T> {
    fn drop(&mut self) {
        let mut slots = self.in_flight.0.lock();
        match slots.get_mut(&self.key) {
            Some(slot) if slot.holders > 1 => slot.holders -= 1,
            _ => drop(slots.remove(&self.key)),
        }
    }
}
