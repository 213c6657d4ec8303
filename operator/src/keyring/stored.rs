//! A keyring in its Secret, which has no owner: deleting the resource deletes no key.

use std::collections::BTreeMap;
use std::ops::Deref;

use custody_api::names::{self, annotation, component};
use custody_api::{FieldError, KeyRole, KeyState, KeyStatus, SecretValue};
use custody_evidence::PrivateKey;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde_json::{Map, Value, json};

use super::{Entry, Keyring, Record, private_file, public_file};
use crate::apply;
use crate::fault::Fault;
use crate::fetch::text_at;
use crate::kinds::{Key, Kind};
use crate::runtime::Pass;

const RECORD: &str = "keys.json";

/// What a resource says about one of its keys.
pub struct KeyRequest<'a> {
    pub role: KeyRole,
    /// The field that can name the key, and its value.
    pub from: (&'static str, &'a Option<SecretValue>),
    pub metadata: &'a ObjectMeta,
    /// The keys in its status.
    pub known: &'a [KeyStatus],
    /// The workload whose volume holds what the key has signed.
    pub workload: Option<&'a str>,
}

/// A keyring as it is stored. Each change is a compare-and-swap, and is stored before it is used.
pub struct StoredKeyring {
    keyring: Keyring,
    key: Key,
    version: Option<String>,
}

impl Deref for StoredKeyring {
    type Target = Keyring;

    fn deref(&self) -> &Keyring {
        &self.keyring
    }
}

impl StoredKeyring {
    /// Reads this resource's keyring or makes its first one, and announces a new key if one is asked for.
    pub async fn load(pass: &Pass<'_>, request: KeyRequest<'_>) -> Result<Self, Fault> {
        let key = pass.owner.sibling(Kind::Secret, &names::key(&pass.owner.key.name, request.role));
        let given = request.given(pass).await?;
        let annotations = request.metadata.annotations.as_ref();
        let rotation = annotations
            .and_then(|all| all.get(&annotation::rotate(request.role)))
            .map(String::as_str);
        let Some(secret) = pass.own_secret(&key.name).await? else {
            if given.is_none() {
                request.refuse_a_second_first_key(pass, &key)?;
            }
            let keyring = Keyring::new(
                request.role,
                given.unwrap_or_else(PrivateKey::generate),
                rotation,
                pass.now,
            );
            let body = json!({"stringData": keyring.files()});
            let manifest = pass.owner.lasting(Kind::Secret, &key.name, component::KEY, body);
            let version = apply::create(pass.context, &manifest).await?.resource_version;
            return Ok(Self { keyring, key, version });
        };
        let keyring = Keyring::read(request.role, &secret).ok_or_else(|| damaged(&key))?;
        let mut stored = Self { keyring, key, version: secret.metadata.resource_version };
        let bring_up_to_date = |keyring: &mut Keyring| {
            keyring.request(given, rotation, pass.now);
            keyring.expire(pass.now);
        };
        stored.change(pass, bring_up_to_date).await?;
        Ok(stored)
    }

    /// Lets the next key take over. The change to the Secret brings the pass that rolls it out.
    pub async fn switch(&mut self, pass: &Pass<'_>) -> Result<(), Fault> {
        self.change(pass, |keyring| keyring.switch(pass.now)).await
    }

    /// Where the data that these keys signed is kept.
    pub fn backend(&self) -> Option<&str> {
        self.record.backend.as_deref()
    }

    pub async fn set_backend(&mut self, pass: &Pass<'_>, backend: &str) -> Result<(), Fault> {
        self.change(pass, |keyring| keyring.record.backend = Some(backend.to_owned())).await
    }

    /// The Secret's address.
    pub fn secret(&self) -> &Key {
        &self.key
    }

    async fn change(
        &mut self,
        pass: &Pass<'_>,
        edit: impl FnOnce(&mut Keyring),
    ) -> Result<(), Fault> {
        let mut changed = self.keyring.clone();
        edit(&mut changed);
        let (before, files) = (self.files(), changed.files());
        if files == before {
            self.keyring = changed;
            return Ok(());
        }
        let dropped = before.into_keys().filter(|name| !files.contains_key(name));
        let dropped: Map<_, _> = dropped.map(|name| (name, Value::Null)).collect();
        let patch = json!({"metadata": {"resourceVersion": self.version}, "data": dropped, "stringData": files});
        self.version = apply::merge(pass.context, &self.key, patch).await?.resource_version;
        self.keyring = changed;
        Ok(())
    }
}

impl KeyRequest<'_> {
    async fn given(&self, pass: &Pass<'_>) -> Result<Option<PrivateKey>, Fault> {
        let (field, Some(value)) = self.from else { return Ok(None) };
        let inputs = pass.inputs(&[(field.to_owned(), value.source())].into()).await?;
        let key = PrivateKey::from_pem(inputs.get(field, &value.source())?.expose());
        Ok(Some(key.map_err(|error| FieldError::new(field, error))?))
    }

    /// A fresh key over old data would look like a forgery to everybody who pinned the old one.
    fn refuse_a_second_first_key(&self, pass: &Pass<'_>, secret: &Key) -> Result<(), Fault> {
        let claim = self
            .workload
            .map(|name| pass.owner.sibling(Kind::PersistentVolumeClaim, &names::volume(name)));
        let claim = claim.filter(|claim| pass.context.made.lock().contains_key(claim));
        if claim.is_none() && self.known.iter().all(|key| key.role != self.role) {
            return Ok(());
        }
        let also = claim.map(|claim| format!(" and {claim}")).unwrap_or_default();
        Err(Fault::DataMissing(format!(
            "{secret} is gone, but its key has been used; restore it or name the key in {}, or to begin anew delete this resource{also}",
            self.from.0
        )))
    }
}

impl Keyring {
    /// Reads the keyring of another resource, which has yet to make one if this is `None`.
    pub async fn of(pass: &Pass<'_>, owner: &Key, role: KeyRole) -> Result<Option<Self>, Fault> {
        let key = Kind::Secret.key(&owner.namespace, &names::key(&owner.name, role));
        let secret: Option<Secret> = pass.get(&key).await?;
        let secret =
            secret.filter(|secret| Key::owner_of(&secret.metadata).as_ref() == Some(owner));
        secret.map(|secret| Self::read(role, &secret).ok_or_else(|| damaged(&key))).transpose()
    }

    pub(super) fn read(role: KeyRole, secret: &Secret) -> Option<Self> {
        let record: Record = serde_json::from_str(text_at(secret, RECORD)?).ok()?;
        let in_state = |state| record.keys.iter().filter(move |entry| entry.state == state);
        let private = |entry: &Entry| {
            let key = PrivateKey::from_pem(text_at(secret, &private_file(&entry.public_key))?);
            key.ok().filter(|key| key.public() == entry.public_key)
        };
        let next = match in_state(KeyState::Next).next() {
            Some(announced) => Some(private(announced)?),
            None => None,
        };
        let active = private(in_state(KeyState::Active).next()?)?;
        let lingers = |_: &_| role == KeyRole::Gateway;
        let lingering = in_state(KeyState::Retired).filter(lingers).filter_map(private).collect();
        (record.version == 1).then_some(Self { role, active, next, lingering, record })
    }

    pub(super) fn files(&self) -> BTreeMap<String, String> {
        let private = self.next.iter().chain([&self.active]).chain(&self.lingering);
        let private =
            private.map(|key| (private_file(&key.public()), key.to_pem().expose().to_owned()));
        let public = self
            .record
            .keys
            .iter()
            .map(|entry| (public_file(&entry.public_key), entry.public_key.to_pem()));
        private.chain(public).chain([(RECORD.to_owned(), json!(self.record).to_string())]).collect()
    }
}

fn damaged(secret: &Key) -> Fault {
    Fault::DataMissing(format!("{secret} is damaged; restore it from a backup"))
}
