//! Reads the Secrets, ConfigMaps and custom resources that a spec refers to.

use std::collections::BTreeMap;
use std::fmt::Debug;

use custody_api::contract::Inputs;
use custody_api::{FieldError, Source, Text};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::core::NamespaceResourceScope;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::{Dependency, Pass, Reconciler};

impl Pass<'_> {
    /// The object at `key`, fresh from the API server.
    pub async fn get<K>(&self, key: &ObjectKey) -> Result<Option<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + DeserializeOwned,
    {
        self.depend_on(Dependency::Object(key.clone()));
        let api = Api::<K>::namespaced(self.context.client.clone(), &key.namespace);
        api.get_opt(&key.name).await.map_err(Error::api(key))
    }

    /// The Secret `name`, which the operator must have created for a resource of this name.
    pub async fn managed_secret(&self, name: &str) -> Result<Option<Secret>> {
        let key = self.owner.sibling(Kind::Secret, name);
        let secret: Option<Secret> = self.get(&key).await?;
        secret.iter().try_for_each(|secret| self.check_managed(&key, &secret.metadata))?;
        Ok(secret)
    }

    /// The user's Secret at `key`, which `field` refers to.
    pub async fn referenced_secret(&self, field: &str, key: &ObjectKey) -> Result<Secret> {
        let secret: Secret = self.get(key).await?.ok_or_else(|| Error::missing(field, key))?;
        // A grant's token is meant to be handed on, for example to a gateway in front of another.
        if ObjectKey::owner_of(&secret.metadata).is_some_and(|owner| owner.kind != Kind::AgentGrant)
        {
            let problem = format!(
                "{key} holds the operator's own keys or tokens; refer to a Secret of yours"
            );
            return Err(Error::NotAllowed(FieldError::new(field, problem).to_string()));
        }
        Ok(secret)
    }

    /// The custom resource that `field` refers to, from the cache.
    pub fn resource<R: Reconciler>(&self, field: &str, namespace: &str, name: &str) -> Result<R> {
        let key = R::KIND.key(namespace, name);
        self.depend_on(Dependency::Object(key.clone()));
        let guarded =
            R::cache(self.context).get(&key).ok_or_else(|| Error::missing(field, &key))?;
        let malformed = || FieldError::new(field, format!("{key} is malformed; see its status"));
        guarded.0.clone().map_err(|_| Error::Missing(malformed()))
    }

    /// The values at `sources`.
    pub async fn inputs(&self, sources: &BTreeMap<String, Source>) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for (field, source) in sources {
            let value = match source {
                Source::Secret(at) => {
                    let secret = self
                        .referenced_secret(field, &self.owner.sibling(Kind::Secret, &at.name))
                        .await?;
                    text_at(&secret, &at.key).map(str::to_owned)
                }
                Source::ConfigMap(at) => self.config_map(field, &at.name).await?.remove(&at.key),
            };
            inputs.insert(
                source,
                &value.ok_or_else(|| Error::missing(field, format!("a text under {source}")))?,
            );
        }
        Ok(inputs)
    }

    /// The text that `field` holds inline or refers to.
    pub async fn text(&self, field: &str, text: &Text, extension: &str) -> Result<SourceText> {
        let Some(reference) = &text.config_map_ref else {
            return Ok(SourceText {
                origin: format!("{field}.inline"),
                text: text.inline.clone().unwrap_or_default(),
            });
        };
        let field = format!("{field}.configMapRef");
        let data = self.config_map(&field, &reference.name).await?;
        let picked = reference.pick(&data, extension);
        let (key, text) =
            picked.map_err(|problem| Error::Missing(FieldError::new(field, problem)))?;
        Ok(SourceText {
            origin: format!("key {key} of ConfigMap {}", reference.name),
            text: text.clone(),
        })
    }

    async fn config_map(&self, field: &str, name: &str) -> Result<BTreeMap<String, String>> {
        let key = self.owner.sibling(Kind::ConfigMap, name);
        let object: ConfigMap = self.get(&key).await?.ok_or_else(|| Error::missing(field, &key))?;
        Ok(object.data.unwrap_or_default())
    }
}

/// A text, and where it came from.
#[derive(Clone, Debug, Default)]
pub struct SourceText {
    pub origin: String,
    pub text: String,
}

/// The text under `key` of `secret`.
pub fn text_at<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

/// The value of the annotation `name`.
pub fn annotation_of<'a>(metadata: &'a ObjectMeta, name: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(name).map(String::as_str)
}
