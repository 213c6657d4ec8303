//! Generates and stores the tokens with which a resource's pods authenticate to each other.

use std::collections::BTreeMap;

use custody_api::contract::Inputs;
use custody_api::names::component;
use custody_api::{Source, sources};
use custody_evidence::{Digest, Secret};
use k8s_openapi::api::core::v1::Secret as SecretObject;
use serde::Serialize;
use serde_json::{Value, json};

use crate::apply;
use crate::error::Result;
use crate::fetch::text_at;
use crate::object_key::Kind;
use crate::runtime::Pass;

/// The token from which other tokens and fingerprints are derived. No pod gets it.
const SEED: &str = "seed";

/// Random tokens by name, in a Secret that outlives its resource.
#[derive(Clone, Debug)]
pub struct Tokens {
    secret: String,
    values: BTreeMap<String, Secret>,
}

impl Tokens {
    /// The name of the Secret with the tokens of `workload`.
    pub fn secret_name(workload: &str) -> String {
        format!("{workload}-tokens")
    }

    /// The tokens in `object`, and a fresh one for each of `names` that it lacks.
    pub fn read(workload: &str, object: Option<&SecretObject>, names: &[String]) -> Self {
        let value = |name: &str| {
            object
                .and_then(|object| text_at(object, name))
                .map_or_else(Secret::generate, Secret::new)
        };
        let names = names.iter().map(String::as_str).chain([SEED]);
        Self {
            secret: Self::secret_name(workload),
            values: names.map(|name| (name.to_owned(), value(name))).collect(),
        }
    }

    pub fn get(&self, name: &str) -> &Secret {
        &self.values[name]
    }

    /// An environment variable with the token `name`.
    pub fn variable(&self, variable: &str, name: &str) -> Value {
        json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": self.secret, "key": name}}})
    }

    /// A token that is always the same for `purpose`, and reveals nothing about any other.
    pub fn derive(&self, purpose: &str) -> Secret {
        // Stored data depends on these values, so the formula cannot change. The purpose is hashed
        // to a fixed length, which rules out length extension.
        let parts = [&Digest::of(purpose).0, self.get(SEED).expose().as_bytes()];
        Secret::new(Digest::of_parts(&parts).to_string())
    }

    /// A keyed hash of `part` of a spec and of the values that it refers to. As an annotation of a
    /// pod template, it replaces the pods when their environment is out of date.
    pub fn fingerprint(&self, inputs: &Inputs, part: &impl Serialize) -> String {
        let value = |source: &Source| inputs.get("", source).map_or("", Secret::expose);
        let values: Vec<_> = sources(part).values().map(value).collect();
        self.derive(&format!("fingerprint {}", json!([part, values]))).hash().short()
    }
}

impl Pass<'_> {
    /// The tokens `names` of `workload`. Those that do not exist yet are made and stored.
    pub async fn tokens(&self, workload: &str, names: &[String]) -> Result<Tokens> {
        let existing = self.managed_secret(&Tokens::secret_name(workload)).await?;
        let tokens = Tokens::read(workload, existing.as_ref(), names);
        let texts: BTreeMap<_, _> =
            tokens.values.iter().map(|(name, token)| (name, token.expose())).collect();
        let mut body = json!({"stringData": texts});
        let manifest =
            self.owner.retained(Kind::Secret, &tokens.secret, component::KEY, body.clone());
        match existing {
            None => drop(apply::create(self.context, &manifest).await?),
            Some(secret) if texts.keys().any(|name| text_at(&secret, name).is_none()) => {
                body["metadata"] = json!({"resourceVersion": secret.metadata.resource_version});
                apply::merge(self.context, &manifest.key, body).await?;
            }
            Some(_) => {}
        }
        Ok(tokens)
    }
}
