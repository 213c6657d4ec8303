//! Reads manifests as `kubectl apply -f` would, and looks references up in them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use custody_api::contract::Inputs;
use custody_api::{
    AgentGrant, CustodyLog, CustodyPolicy, CustodyPolicySpec, FieldError, Source, Text, Witness,
    names, sources,
};
use custody_plumbing::files::{self, FileError};
use custody_settings::{AtField, Reader, yaml};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::DevError;

/// The text of each manifest file, by its path.
pub type Texts = BTreeMap<PathBuf, String>;

/// The values of a Secret or a ConfigMap, by its namespace and name.
type Stored = BTreeMap<(String, String), BTreeMap<String, String>>;

/// The objects that a gateway needs. Objects of other kinds matter only in a cluster, and are ignored.
#[derive(Default)]
pub struct Manifests {
    pub policies: Vec<CustodyPolicy>,
    pub grants: Vec<AgentGrant>,
    secrets: Stored,
    config_maps: Stored,
}

/// Reads each of `paths`, and of a directory its `.yaml`, `.yml` and `.json` files.
pub fn read(paths: &[PathBuf]) -> Result<Texts, FileError> {
    let is_manifest = |file: &PathBuf| {
        let is_hidden =
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden
            && file.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json")
    };
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() {
            let entries = fs::read_dir(path).map_err(FileError::at("list", path))?;
            found.extend(entries.flatten().map(|entry| entry.path()).filter(is_manifest));
        } else {
            found.push(path.clone());
        }
    }
    found.into_iter().map(|file| Ok((file.clone(), files::read_text(file)?))).collect()
}

impl Manifests {
    pub fn parse(texts: &Texts) -> Result<Self, DevError> {
        let mut manifests = Self::default();
        for (file, text) in texts {
            for document in yaml::manifests(text).map_err(|error| file_error(file, error))? {
                manifests.add(document).map_err(|problem| file_error(file, problem))?;
            }
        }
        Ok(manifests)
    }

    fn add(&mut self, mut object: Value) -> Result<(), String> {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut)
            && metadata.get("namespace").is_none_or(|name| name.is_null() || name == "")
        {
            metadata.insert("namespace".into(), "default".into());
        }
        // `kubectl apply` ignores a status too.
        object.as_object_mut().map(|members| members.remove("status"));
        let [version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str());
        let (version, kind) = (version.unwrap_or_default(), kind.unwrap_or_default());
        match (version.split('/').next().unwrap_or_default(), kind) {
            // Otherwise a resource with a typo in its `apiVersion` would be ignored silently.
            (_, "CustodyPolicy" | "AgentGrant") if version != AgentGrant::api_version(&()) => {
                return Err(format!("{kind}: apiVersion must be {}", AgentGrant::api_version(&())));
            }
            ("v1", "List") => {
                let mut items = object["items"].as_array().into_iter().flatten();
                items.try_for_each(|item| self.add(item.clone()))?;
            }
            ("v1", "ConfigMap") => {
                let map: ConfigMap = typed(&object)?;
                self.config_maps.insert(key(&map), map.data.unwrap_or_default());
            }
            ("v1", "Secret") => {
                // `base64` wraps its output, and the API server reads past the line breaks.
                let data = object.get_mut("data").and_then(Value::as_object_mut);
                for value in data.into_iter().flat_map(|data| data.values_mut()) {
                    if let Value::String(text) = value {
                        text.retain(|character| !matches!(character, '\r' | '\n'));
                    }
                }
                let secret: Secret = typed(&object)?;
                let decoded = secret.data.iter().flatten();
                let decoded = decoded
                    .map(|(key, bytes)| (key.clone(), String::from_utf8_lossy(&bytes.0).into()));
                self.secrets.insert(
                    key(&secret),
                    decoded.chain(secret.string_data.clone().unwrap_or_default()).collect(),
                );
            }
            (names::GROUP, "CustodyPolicy") => {
                // Serde cannot say where in the flattened settings a mistake is, but the reader can.
                let shape =
                    Reader::ResourceShape.resolve::<CustodyPolicySpec>(&object["spec"], "spec");
                let name = object["metadata"]["name"].as_str().unwrap_or_default();
                shape.map_err(|error| format!("{kind} {name}: {error}"))?;
                apply(&mut self.policies, typed(&object)?);
            }
            (names::GROUP, "AgentGrant") => apply(&mut self.grants, typed(&object)?),
            (names::GROUP, "CustodyLog") => drop(typed::<CustodyLog>(&object)?),
            (names::GROUP, "Witness") => drop(typed::<Witness>(&object)?),
            (names::GROUP, kind) => {
                return Err(format!(
                    "{kind:?} is none of CustodyPolicy, AgentGrant, CustodyLog and Witness"
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// The values that `policy` refers to and that the manifests have.
    pub fn inputs(&self, policy: &CustodyPolicy) -> Inputs {
        let mut inputs = Inputs::default();
        for source in sources(&policy.spec).values() {
            let (objects, at) = match source {
                Source::Secret(at) => (&self.secrets, at),
                Source::ConfigMap(at) => (&self.config_maps, at),
            };
            let object = objects.get(&(key(policy).0, at.name.clone()));
            if let Some(value) = object.and_then(|values| values.get(&at.key)) {
                inputs.insert(source, value);
            }
        }
        inputs
    }

    /// The text that `field` of `policy` holds or names.
    pub fn text(
        &self,
        policy: &CustodyPolicy,
        field: &str,
        text: &Text,
        extension: &str,
    ) -> Result<String, FieldError> {
        let Some(reference) = &text.config_map_ref else {
            return text.inline.clone().ok_or("set inline or configMapRef").at(field);
        };
        let name = &reference.name;
        let data = self.config_maps.get(&(key(policy).0, name.clone()));
        let data =
            data.ok_or_else(|| format!("no manifest holds the ConfigMap {name}")).at(field)?;
        let (_, text) = reference.pick(data, extension).at(field)?;
        Ok(text.clone())
    }
}

/// Of two objects with one name, the later replaces the earlier.
fn apply<K: ResourceExt>(objects: &mut Vec<K>, object: K) {
    let name = key(&object);
    objects.retain(|earlier| key(earlier) != name);
    objects.push(object);
}

fn key(object: &impl ResourceExt) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}

fn typed<K: DeserializeOwned>(object: &Value) -> Result<K, String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
    // The name is used as a directory's name.
    if name.is_empty() || name.starts_with('.') || name.contains('/') {
        return Err(format!("{kind} {name:?}: metadata.name must be a name such as support-agent"));
    }
    serde_path_to_error::deserialize(object).map_err(|error| format!("{kind} {name}: {error}"))
}

fn file_error(file: &Path, problem: impl std::fmt::Display) -> DevError {
    DevError::Manifests(format!("{}: {problem}", file.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRANT: &str = "apiVersion: custody.dev/v1alpha1\nkind: AgentGrant\nmetadata: {name: a, namespace: }\n\
        spec: {policyRef: {name: p}, principal: u, agent: first, scopes: [t], ttl: 1h}\n";

    fn parse(text: String) -> Result<Manifests, DevError> {
        Manifests::parse(&[("all.yaml".into(), text)].into())
    }

    #[test]
    fn what_kubectl_applies_is_read_alike() {
        let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  k: |\n    YWJj\n    ZGVm\n";
        let again = GRANT.replace("first", "second");
        let read = parse(format!("{GRANT}---\n{secret}---\n{again}")).unwrap();
        let [grant] = &read.grants[..] else { panic!("{} grants", read.grants.len()) };
        assert_eq!(key(grant), ("default".into(), "a".into()));
        assert_eq!(serde_json::to_value(grant).unwrap()["spec"]["agent"], "second");
        assert_eq!(read.secrets[&("default".into(), "s".into())]["k"], "abcdef");
    }

    #[test]
    fn a_slip_in_the_api_version_is_named() {
        for (right, file_error) in
            [("apiVersion", "apiversion"), (".dev", ".io"), ("v1alpha1", "v1")]
        {
            let error = parse(GRANT.replace(right, file_error)).err().unwrap().to_string();
            assert!(error.contains("apiVersion must be custody.dev/v1alpha1"), "{error}");
        }
    }
}
