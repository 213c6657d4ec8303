//! The Secret in which the operator publishes a policy and its credentials to the gateways.

use std::collections::{BTreeMap, BTreeSet};

use custody_evidence::{Digest, PrivateKey, PublicKey, Secret};
use custody_settings::Settings;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret as SecretObject;
use serde::{Deserialize, Serialize, Serializer};

use super::{Containers, DocumentError, read, settings, write};
use crate::{CustodyPolicySpec, FieldError, Source, names};

/// The keys under which a Secret holds the two parts of a publication.
type SecretKeys = [&'static str; 2];

const LATEST: SecretKeys = ["policy.json", "credentials.json"];
const FALLBACK: SecretKeys = ["fallback-policy.json", "fallback-credentials.json"];
/// The API server's limit on the values of a Secret.
const MAX_SECRET_BYTES: usize = 1 << 20;

/// Everything that the operator tells a policy's gateways.
#[derive(Clone, Debug)]
pub struct Publication {
    /// The part that is not confidential.
    pub policy: Published,
    /// The part that only the gateway may read.
    pub credentials: Credentials,
}

/// A policy that has passed validation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    /// The CustodyPolicy's namespace.
    pub namespace: String,
    /// The CustodyPolicy's name.
    pub name: String,
    /// The generation of `spec`.
    pub generation: i64,
    /// The CustodyPolicy's spec.
    pub spec: CustodyPolicySpec,
    /// The last good Cedar text.
    pub cedar: String,
    /// The last good text of the candidate.
    pub candidate: Option<String>,
    /// The key with which the operator signs grants, and earlier keys whose grants have not been
    /// signed again yet.
    pub operator_keys: Vec<PublicKey>,
    /// The keys of principals who sign grants themselves.
    pub principal_keys: Vec<PublicKey>,
    /// The namespaces to watch for grants. They are the policy's own, and those in `grantsFrom`
    /// that have a grant for it.
    pub grant_namespaces: BTreeSet<String>,
    /// The log to append to.
    pub log: LogAddress,
}

/// The address of a log, and the keys and id that its responses are checked against.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogAddress {
    /// The log's URL, including the tenant's path.
    pub url: String,
    /// The keys that may sign its heads. They change while the gateway runs, ahead of a rotation.
    pub keys: Vec<PublicKey>,
    /// The id that its heads must name.
    pub log_id: Option<String>,
    /// PEM certificates to trust beside the public roots.
    pub ca: Option<String>,
}

/// The secrets of a gateway.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The key that signs receipts, as PEM.
    pub gateway_key: PublishedSecret,
    /// Earlier signing keys, which are kept while calls or operations that they signed may still be
    /// open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired_keys: Vec<PublishedSecret>,
    /// What the gateway seals its store with. Unlike the keys above, it is never rotated.
    pub sealing_secret: PublishedSecret,
    /// The token to append with.
    pub log_token: Option<PublishedSecret>,
    /// The tokens of the bridges in front of `container` upstreams, by upstream.
    pub bridge_tokens: BTreeMap<String, PublishedSecret>,
    /// The values that the spec refers to, as far as the gateway needs them.
    pub inputs: Inputs,
}

/// A [`Secret`] that can be written into a publication.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct PublishedSecret(pub Secret);

impl PublishedSecret {
    fn to_key(&self) -> Result<PrivateKey, FieldError> {
        PrivateKey::from_pem(self.0.expose())
            .map_err(|error| FieldError::new("spec.keyFrom", error))
    }
}

impl Serialize for PublishedSecret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.expose())
    }
}

/// Values read from Secrets and ConfigMaps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs(BTreeMap<String, PublishedSecret>);

impl Inputs {
    /// Stores the value at `source`, without the byte order mark or final newline that a file leaves.
    pub fn insert(&mut self, source: &Source, text: &str) {
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        self.0.insert(source.to_string(), PublishedSecret(Secret::new(text)));
    }

    /// The value at `source`, which `field` asks for.
    pub fn get(&self, field: &str, source: &Source) -> Result<&Secret, FieldError> {
        let value = self.0.get(&source.to_string()).map(|value| &value.0);
        value.ok_or_else(|| FieldError::new(field, format!("{source} does not exist")))
    }
}

impl Publication {
    /// Reads the Secret [`names::published`].
    pub fn from_secret(secret: &SecretObject) -> Result<Self, DocumentError> {
        Self::read(secret, LATEST)
    }

    /// The earlier publication in that Secret. A gateway uses it if a guard of the latest one
    /// matches no tool.
    pub fn fallback_in(secret: &SecretObject) -> Option<Self> {
        Self::read(secret, FALLBACK).ok()
    }

    /// The data of that Secret.
    pub fn to_data(&self) -> BTreeMap<String, ByteString> {
        self.write(LATEST).into()
    }

    /// The data of that Secret with a `fallback`, which is left out if both would not fit.
    pub fn to_data_with(&self, fallback: Option<&Self>) -> BTreeMap<String, ByteString> {
        let mut both = self.to_data();
        both.extend(fallback.into_iter().flat_map(|fallback| fallback.write(FALLBACK)));
        let size: usize = both.values().map(|document| document.0.len()).sum();
        if size <= MAX_SECRET_BYTES { both } else { self.to_data() }
    }

    fn read(
        secret: &SecretObject,
        [policy, credentials]: SecretKeys,
    ) -> Result<Self, DocumentError> {
        let text = |key| Some(secret.data.as_ref()?.get(key)?.0.as_slice());
        Ok(Self {
            policy: read(policy, text(policy))?,
            credentials: read(credentials, text(credentials))?,
        })
    }

    fn write(&self, [policy, credentials]: SecretKeys) -> [(String, ByteString); 2] {
        let documents = [(policy, write(&self.policy)), (credentials, write(&self.credentials))];
        documents.map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes())))
    }

    /// A hash that identifies this publication. It covers the private key, so it cannot be used to
    /// guess a weak password.
    pub fn revision(&self) -> String {
        Digest::of(write(&self.policy) + &write(&self.credentials)).short()
    }

    /// The gateway's settings.
    pub fn settings(&self) -> Result<Settings, FieldError> {
        let Published { namespace, name, spec, .. } = &self.policy;
        let tokens = &self.credentials.bridge_tokens;
        settings(
            spec,
            &self.credentials.inputs,
            Containers::Bridged { namespace, policy: name, tokens },
        )
    }

    /// The key that signs receipts.
    pub fn gateway_key(&self) -> Result<PrivateKey, FieldError> {
        self.credentials.gateway_key.to_key()
    }

    /// The earlier signing keys that are still needed.
    pub fn retired_keys(&self) -> Result<Vec<PrivateKey>, FieldError> {
        self.credentials.retired_keys.iter().map(PublishedSecret::to_key).collect()
    }

    /// The URL of the store's database, unless that is on the volume. When it changes, the operator
    /// replaces the pods.
    pub fn postgres_url(&self) -> Result<Option<&Secret>, FieldError> {
        let source = self.policy.spec.postgres().map(|postgres| postgres.url_from.source());
        source.map(|at| self.credentials.inputs.get("spec.store.postgres.urlFrom", &at)).transpose()
    }
}

impl Published {
    /// The audience that a ServiceAccount's token must have.
    pub fn audience(&self) -> String {
        names::audience(&self.namespace, &self.name)
    }
}
