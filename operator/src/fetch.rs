//! Reads what a spec refers to.

use std::collections::BTreeMap;
use std::fmt::Debug;

use custody_api::contract::Inputs;
use custody_api::{FieldError, Source, Text};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::NamespaceResourceScope;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::runtime::{Pass, Reconciler, Topic};

impl Pass<'_> {
    /// The object at `key`, fresh from the API server.
    pub async fn get<K>(&self, key: &Key) -> Result<Option<K>, Fault>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + DeserializeOwned,
    {
        self.follow(Topic::Object(key.clone()));
        let api = Api::<K>::namespaced(self.context.client.clone(), &key.namespace);
        api.get_opt(&key.name).await.map_err(Fault::api(key))
    }

    /// The Secret `name` that was made for this resource, or an earlier one of its name.
    pub async fn own_secret(&self, name: &str) -> Result<Option<Secret>, Fault> {
        let key = self.owner.sibling(Kind::Secret, name);
        let secret: Option<Secret> = self.get(&key).await?;
        secret.iter().try_for_each(|secret| self.check_own(&key, &secret.metadata))?;
        Ok(secret)
    }

    /// The Secret at `key`, which `field` refers to.
    pub async fn users_secret(&self, field: &str, key: &Key) -> Result<Secret, Fault> {
        let secret: Secret = self.get(key).await?.ok_or_else(|| Fault::missing(field, key))?;
        // A grant's token is meant to be handed on, for example to a gateway in front of another.
        if Key::owner_of(&secret.metadata).is_some_and(|owner| owner.kind != Kind::AgentGrant) {
            let problem = format!(
                "{key} holds the operator's own keys or tokens; refer to a Secret of yours"
            );
            return Err(Fault::NotAllowed(FieldError::new(field, problem).to_string()));
        }
        Ok(secret)
    }

    /// The resource of ours that `field` refers to.
    pub fn resource<R: Reconciler>(
        &self,
        field: &str,
        namespace: &str,
        name: &str,
    ) -> Result<R, Fault> {
        let key = R::KIND.key(namespace, name);
        self.follow(Topic::Object(key.clone()));
        let guarded =
            R::cache(self.context).get(&key).ok_or_else(|| Fault::missing(field, &key))?;
        let malformed = || FieldError::new(field, format!("{key} is malformed; see its status"));
        guarded.0.clone().map_err(|_| Fault::Missing(malformed()))
    }

    /// The values at `sources`.
    pub async fn inputs(&self, sources: &BTreeMap<String, Source>) -> Result<Inputs, Fault> {
        let mut inputs = Inputs::default();
        for (field, source) in sources {
            let value = match source {
                Source::Secret(at) => {
                    let secret = self
                        .users_secret(field, &self.owner.sibling(Kind::Secret, &at.name))
                        .await?;
                    text_at(&secret, &at.key).map(str::to_owned)
                }
                Source::ConfigMap(at) => self.config_map(field, &at.name).await?.remove(&at.key),
            };
            inputs.insert(
                source,
                &value.ok_or_else(|| Fault::missing(field, format!("a text under {source}")))?,
            );
        }
        Ok(inputs)
    }

    /// The text at `field`, and where a user would look for it.
    pub async fn text(&self, field: &str, text: &Text, extension: &str) -> Result<Located, Fault> {
        let Some(reference) = &text.config_map_ref else {
            return Ok(Located {
                place: format!("{field}.inline"),
                text: text.inline.clone().unwrap_or_default(),
            });
        };
        let field = format!("{field}.configMapRef");
        let data = self.config_map(&field, &reference.name).await?;
        let picked = reference.pick(&data, extension);
        let (key, text) =
            picked.map_err(|problem| Fault::Missing(FieldError::new(field, problem)))?;
        Ok(Located {
            place: format!("key {key} of ConfigMap {}", reference.name),
            text: text.clone(),
        })
    }

    async fn config_map(&self, field: &str, name: &str) -> Result<BTreeMap<String, String>, Fault> {
        let key = self.owner.sibling(Kind::ConfigMap, name);
        let object: ConfigMap = self.get(&key).await?.ok_or_else(|| Fault::missing(field, &key))?;
        Ok(object.data.unwrap_or_default())
    }
}

/// A text, and where it came from.
#[derive(Clone, Debug, Default)]
pub struct Located {
    pub place: String,
    pub text: String,
}

/// The text under `key` of `secret`.
pub fn text_at<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}
