//! A resource's signing keys, and the states of a key rotation.
//!
//! A new key is first `Next`: it is announced and pinned, and signs nothing. When the reconciler
//! has seen that every client trusts it, it becomes `Active`. The old one is then `Retired`: its
//! private key is deleted, and its public key is kept for good, so that its signatures still
//! verify.
//!
//! A gateway's retired private key is kept for some days, because only the key that began a call or
//! a payment can sign its outcome.

mod secret;
#[cfg(test)]
mod tests;

use std::time::Duration;

use custody_api::{KeyRole, KeyState, KeyStatus};
use custody_evidence::{PrivateKey, PublicKey, Time};
use serde::{Deserialize, Serialize};

pub use secret::{KeySpec, StoredKeyring};

/// How long a retired key is still accepted for new signatures, which old pods may still make.
const RETIRED_KEY_GRACE_PERIOD: Duration = Duration::from_secs(24 * 3600);

/// How long a gateway's retired key is kept. A gateway gives up on an open operation after seven days.
const PRIVATE_KEY_RETENTION: Duration = Duration::from_secs(8 * 24 * 3600);

/// The keys of one role.
#[derive(Clone, Debug)]
pub struct Keyring {
    role: KeyRole,
    active: PrivateKey,
    next: Option<PrivateKey>,
    retired_private: Vec<PrivateKey>,
    record: Record,
}

/// The metadata that is stored beside the private keys.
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
        let entry = Entry::new(&key, KeyState::Active, now);
        let rotation = rotation.map(str::to_owned);
        let record = Record { version: 1, keys: vec![entry], rotation, backend: None };
        Self { role, active: key, next: None, retired_private: Vec::new(), record }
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
    pub fn retired_private(&self) -> &[PrivateKey] {
        &self.retired_private
    }

    /// How long until the first of those private keys is deleted.
    pub fn next_expiry(&self, now: Time) -> Option<Duration> {
        self.retired_private.iter().map(|key| self.record.time_left(key, now)).min()
    }

    /// The keys that a new signature may come from.
    pub fn trusted_keys(&self, now: Time) -> Vec<PublicKey> {
        let in_use = |entry: &&Entry| {
            entry.until.is_none_or(|until| now.since(until) < RETIRED_KEY_GRACE_PERIOD)
        };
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

    /// The message of the condition `Rotating`, if there is a next key.
    pub fn rotation_message(&self, awaited: &str) -> Option<String> {
        let id = self.next()?.id().short();
        Some(format!("the new {} key {id} is waiting for {awaited}", self.role.as_str()))
    }

    /// Announces a new key if one is asked for: the `configured` one, or else one for a new `rotation` value.
    fn request(&mut self, configured: Option<PrivateKey>, rotation: Option<&str>, now: Time) {
        let is_requested = rotation.is_some() && rotation != self.record.rotation.as_deref();
        if is_requested {
            self.record.rotation = rotation.map(str::to_owned);
        }
        let wanted = match configured {
            Some(configured) => {
                Some(configured).filter(|configured| configured.id() != self.active.id())
            }
            None if is_requested && self.next.is_none() => Some(PrivateKey::generate()),
            None => return,
        };
        if wanted.as_ref().map(PrivateKey::public) == self.next() {
            return;
        }
        self.record.keys.retain(|entry| entry.state != KeyState::Next);
        self.record.keys.extend(wanted.iter().map(|key| Entry::new(key, KeyState::Next, now)));
        self.next = wanted;
    }

    /// Lets the next key take over.
    fn switch(&mut self, now: Time) {
        let Some(next) = self.next.take() else { return };
        let retired = std::mem::replace(&mut self.active, next);
        self.retired_private.extend((self.role == KeyRole::Gateway).then_some(retired));
        for entry in &mut self.record.keys {
            match entry.state {
                KeyState::Active => (entry.state, entry.until) = (KeyState::Retired, Some(now)),
                KeyState::Next => entry.state = KeyState::Active,
                KeyState::Retired => {}
            }
        }
    }

    /// Deletes the retired private keys whose retention has ended.
    fn expire(&mut self, now: Time) {
        self.retired_private.retain(|key| !self.record.time_left(key, now).is_zero());
    }

    fn entries(&self, state: KeyState) -> impl Iterator<Item = &Entry> {
        self.record.keys.iter().filter(move |entry| entry.state == state)
    }
}

impl Entry {
    fn new(key: &PrivateKey, state: KeyState, since: Time) -> Self {
        Self { public_key: key.public(), state, since, until: None }
    }
}

impl Record {
    /// How much longer the retired `key` is kept. One that `keyFrom` names may have been retired
    /// twice.
    fn time_left(&self, key: &PrivateKey, now: Time) -> Duration {
        let own = self.keys.iter().filter(|entry| entry.public_key == key.public());
        let retired = own.filter_map(|entry| entry.until).max();
        retired.map_or(Duration::ZERO, |retired| {
            PRIVATE_KEY_RETENTION.saturating_sub(now.since(retired))
        })
    }
}

/// The name of a private key in its Secret. It holds the key's id, so that a pod can never start
/// with the wrong key.
pub fn private_file(key: &PublicKey) -> String {
    format!("{}.key", key.id().short())
}

/// The name of a public key in its Secret.
pub fn public_file(key: &PublicKey) -> String {
    format!("{}.pub", key.id().short())
}
