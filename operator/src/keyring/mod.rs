//! A resource's signing key, and the steps by which it is replaced.
//!
//! A new key is first `Next`: it is announced and pinned, and signs nothing. When the reconciler has
//! seen that everybody knows it, it becomes `Active`. The old one is then `Retired`: its private half
//! is dropped, and its public half is kept for good, so that what it signed still verifies.
//!
//! A gateway's private key lingers before it is dropped, since only the key that began a call or a
//! payment can sign its end.

mod stored;
#[cfg(test)]
mod tests;

use std::time::Duration;

use custody_api::{KeyRole, KeyState, KeyStatus};
use custody_evidence::{PrivateKey, PublicKey, Time};
use serde::{Deserialize, Serialize};

pub use stored::{KeyRequest, StoredKeyring};

/// How long those who check new signatures still accept a retired key. Its last pods are long gone by then.
const RETIRED_GRACE: Duration = Duration::from_secs(24 * 3600);

/// How long a gateway's retired key is kept. A gateway gives up on an open operation after seven days.
const LINGER: Duration = Duration::from_secs(8 * 24 * 3600);

/// The keys of one role.
#[derive(Clone, Debug)]
pub struct Keyring {
    role: KeyRole,
    active: PrivateKey,
    next: Option<PrivateKey>,
    lingering: Vec<PrivateKey>,
    record: Record,
}

/// What is kept beside the private keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    version: u32,
    /// Every key that there has been, oldest first.
    keys: Vec<Entry>,
    /// The value of the rotation annotation that was last acted on.
    rotation: Option<String>,
    /// Where the data that these keys signed is kept.
    backend: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    public_key: PublicKey,
    state: KeyState,
    since: Time,
    until: Option<Time>,
}

impl Keyring {
    pub fn new(role: KeyRole, key: PrivateKey, rotation: Option<&str>, now: Time) -> Self {
        let entry =
            Entry { public_key: key.public(), state: KeyState::Active, since: now, until: None };
        let record = Record {
            version: 1,
            keys: vec![entry],
            rotation: rotation.map(str::to_owned),
            backend: None,
        };
        Self { role, active: key, next: None, lingering: Vec::new(), record }
    }

    pub fn active(&self) -> &PrivateKey {
        &self.active
    }

    /// The key that is waiting to take over.
    pub fn next(&self) -> Option<PublicKey> {
        self.next.as_ref().map(PrivateKey::public)
    }

    /// For how long that key has been announced.
    pub fn announced_for(&self, now: Time) -> Duration {
        self.entries(KeyState::Next).next().map_or(Duration::ZERO, |next| now.since(next.since))
    }

    pub fn retired(&self) -> impl Iterator<Item = PublicKey> {
        self.entries(KeyState::Retired).map(|entry| entry.public_key)
    }

    /// The retired keys whose private halves are still kept.
    pub fn lingering(&self) -> &[PrivateKey] {
        &self.lingering
    }

    /// How long until the first of them is dropped.
    pub fn next_drop(&self, now: Time) -> Option<Duration> {
        self.lingering.iter().map(|key| self.record.time_left(key, now)).min()
    }

    /// The keys that a new signature may come from.
    pub fn pins(&self, now: Time) -> Vec<PublicKey> {
        let in_use =
            |entry: &&Entry| entry.until.is_none_or(|until| now.since(until) < RETIRED_GRACE);
        self.record.keys.iter().filter(in_use).map(|entry| entry.public_key).collect()
    }

    pub fn status(&self) -> Vec<KeyStatus> {
        let status = |entry: &Entry| KeyStatus {
            role: self.role,
            state: entry.state,
            id: entry.public_key.id().to_string(),
            public_key: entry.public_key.to_pem(),
            since: entry.since.to_string(),
            until: entry.until.map(|until| until.to_string()),
        };
        self.record.keys.iter().map(status).collect()
    }

    /// What the condition `Rotating` says while a key waits for `whom`.
    pub fn rotation_note(&self, whom: &str) -> Option<String> {
        let id = self.next()?.id().short();
        Some(format!("the new {} key {id} is waiting for {whom}", self.role.as_str()))
    }

    /// Announces a new key if one is asked for: the `given` one, or else one for a new `rotation` value.
    fn request(&mut self, given: Option<PrivateKey>, rotation: Option<&str>, now: Time) {
        let asked = rotation.is_some() && rotation != self.record.rotation.as_deref();
        if asked {
            self.record.rotation = rotation.map(str::to_owned);
        }
        let wanted = match given {
            Some(given) => Some(given).filter(|given| given.id() != self.active.id()),
            None if asked && self.next.is_none() => Some(PrivateKey::generate()),
            None => return,
        };
        if wanted.as_ref().map(PrivateKey::public) == self.next() {
            return;
        }
        self.record.keys.retain(|entry| entry.state != KeyState::Next);
        let announce = |key: &PrivateKey| Entry {
            public_key: key.public(),
            state: KeyState::Next,
            since: now,
            until: None,
        };
        self.record.keys.extend(wanted.as_ref().map(announce));
        self.next = wanted;
    }

    /// Lets the next key take over.
    fn switch(&mut self, now: Time) {
        let Some(next) = self.next.take() else { return };
        let retired = std::mem::replace(&mut self.active, next);
        self.lingering.extend((self.role == KeyRole::Gateway).then_some(retired));
        for entry in &mut self.record.keys {
            match entry.state {
                KeyState::Active => (entry.state, entry.until) = (KeyState::Retired, Some(now)),
                KeyState::Next => entry.state = KeyState::Active,
                KeyState::Retired => {}
            }
        }
    }

    /// Drops the private keys that have lingered long enough.
    fn expire(&mut self, now: Time) {
        self.lingering.retain(|key| !self.record.time_left(key, now).is_zero());
    }

    fn entries(&self, state: KeyState) -> impl Iterator<Item = &Entry> {
        self.record.keys.iter().filter(move |entry| entry.state == state)
    }
}

impl Record {
    /// How much longer the retired `key` lingers. One that `keyFrom` names may have been retired twice.
    fn time_left(&self, key: &PrivateKey, now: Time) -> Duration {
        let own = self.keys.iter().filter(|entry| entry.public_key == key.public());
        let retired = own.filter_map(|entry| entry.until).max();
        retired.map_or(Duration::ZERO, |retired| LINGER.saturating_sub(now.since(retired)))
    }
}

/// The name of a key's private half in its Secret. With the id in the name, a pod can never start with the wrong one.
pub fn private_file(key: &PublicKey) -> String {
    format!("{}.key", key.id().short())
}

/// The name of a key's public half in its Secret.
pub fn public_file(key: &PublicKey) -> String {
    format!("{}.pub", key.id().short())
}
