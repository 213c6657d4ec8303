//! Loads and saves a keyring in a Secret. The Secret has no owner reference, so deleting the
//! resource deletes no key.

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
use crate::error::{Error, Result};
use crate::fetch::{annotation_of, text_at};
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Pass;

const METADATA_FILE: &str = "keys.json";

/// What a resource's spec and status say about one of its keys.
pub struct KeySpec<'a> {
    pub role: KeyRole,
    /// The key that the user supplies, if any.
    pub from: &'a Option<SecretValue>,
    pub metadata: &'a ObjectMeta,
    /// The keys in its status.
    pub known: &'a [KeyStatus],
    /// The workload whose volume holds what the key has signed.
    pub workload: &'a str,
}

/// A keyring as it is stored. Each change is a compare-and-swap, and is stored before it is used.
pub struct StoredKeyring {
    keyring: Keyring,
    key: ObjectKey,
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
    pub async fn load(pass: &Pass<'_>, spec: KeySpec<'_>) -> Result<Self> {
        let key = pass.owner.sibling(Kind::Secret, &names::key(&pass.owner.key.name, spec.role));
        let configured = spec.configured(pass).await?;
        let rotation = annotation_of(spec.metadata, &annotation::rotate(spec.role));
        let Some(secret) = pass.managed_secret(&key.name).await? else {
            if configured.is_none() {
                spec.check_key_was_never_used(pass, &key)?;
            }
            let active = configured.unwrap_or_else(PrivateKey::generate);
            let keyring = Keyring::new(spec.role, active, rotation, pass.now);
            let body = json!({"stringData": keyring.files()});
            let manifest = pass.owner.retained(Kind::Secret, &key.name, component::KEY, body);
            let version = apply::create(pass.context, &manifest).await?.resource_version;
            return Ok(Self { keyring, key, version });
        };
        let keyring = Keyring::read(spec.role, &secret).ok_or_else(|| damaged(&key))?;
        let mut stored = Self { keyring, key, version: secret.metadata.resource_version };
        let bring_up_to_date = |keyring: &mut Keyring| {
            keyring.request(configured, rotation, pass.now);
            keyring.expire(pass.now);
        };
        stored.change(pass, bring_up_to_date).await?;
        Ok(stored)
    }

    /// Activates the next key. The change to the Secret triggers the pass that rolls it out.
    pub async fn switch(&mut self, pass: &Pass<'_>) -> Result<()> {
        self.change(pass, |keyring| keyring.switch(pass.now)).await
    }

    /// Where the data that these keys signed is kept.
    pub fn backend(&self) -> Option<&str> {
        self.record.backend.as_deref()
    }

    pub async fn set_backend(&mut self, pass: &Pass<'_>, backend: &str) -> Result<()> {
        self.change(pass, |keyring| keyring.record.backend = Some(backend.to_owned())).await
    }

    /// The Secret that holds it.
    pub fn secret(&self) -> &ObjectKey {
        &self.key
    }

    async fn change(&mut self, pass: &Pass<'_>, edit: impl FnOnce(&mut Keyring)) -> Result<()> {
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

impl KeySpec<'_> {
    fn field(&self) -> &'static str {
        if self.role == KeyRole::Principal { "spec.principalKeyFrom" } else { "spec.keyFrom" }
    }

    async fn configured(&self, pass: &Pass<'_>) -> Result<Option<PrivateKey>> {
        let (field, Some(value)) = (self.field(), self.from) else { return Ok(None) };
        let inputs = pass.inputs(&[(field.to_owned(), value.source())].into()).await?;
        let key = PrivateKey::from_pem(inputs.get(field, &value.source())?.expose());
        Ok(Some(key.map_err(|error| FieldError::new(field, error))?))
    }

    /// A new key for existing data would look like a forgery to everybody who pinned the old one.
    fn check_key_was_never_used(&self, pass: &Pass<'_>, secret: &ObjectKey) -> Result<()> {
        let claim = pass.owner.sibling(Kind::PersistentVolumeClaim, &names::volume(self.workload));
        let claim = Some(claim).filter(|claim| pass.context.managed.lock().contains_key(claim));
        if claim.is_none() && self.known.iter().all(|key| key.role != self.role) {
            return Ok(());
        }
        let also = claim.map(|claim| format!(" and {claim}")).unwrap_or_default();
        Err(Error::DataMissing(format!(
            "{secret} is gone, but its key has been used; restore it or name the key in {}, or to begin anew delete this resource{also}",
            self.field()
        )))
    }
}

impl Keyring {
    /// Reads the keyring of `owner`. It is `None` until that resource's reconciler has created it.
    pub async fn of(pass: &Pass<'_>, owner: &ObjectKey, role: KeyRole) -> Result<Option<Self>> {
        let key = Kind::Secret.key(&owner.namespace, &names::key(&owner.name, role));
        let secret: Option<Secret> = pass.get(&key).await?;
        let secret =
            secret.filter(|secret| ObjectKey::owner_of(&secret.metadata).as_ref() == Some(owner));
        secret.map(|secret| Self::read(role, &secret).ok_or_else(|| damaged(&key))).transpose()
    }

    pub(super) fn read(role: KeyRole, secret: &Secret) -> Option<Self> {
        let record: Record = serde_json::from_str(text_at(secret, METADATA_FILE)?).ok()?;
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
        let keeps_private = |_: &_| role == KeyRole::Gateway;
        let retired_private =
            in_state(KeyState::Retired).filter(keeps_private).filter_map(private).collect();
        (record.version == 1).then_some(Self { role, active, next, retired_private, record })
    }

    pub(super) fn files(&self) -> BTreeMap<String, String> {
        let private = self.next.iter().chain([&self.active]).chain(&self.retired_private);
        let private =
            private.map(|key| (private_file(&key.public()), key.to_pem().expose().to_owned()));
        let public = self.record.keys.iter().map(|entry| &entry.public_key);
        let public = public.map(|key| (public_file(key), key.to_pem()));
        let metadata = (METADATA_FILE.to_owned(), json!(self.record).to_string());
        private.chain(public).chain([metadata]).collect()
    }
}

fn damaged(secret: &ObjectKey) -> Error {
    Error::DataMissing(format!("{secret} is damaged; restore it from a backup"))
}
