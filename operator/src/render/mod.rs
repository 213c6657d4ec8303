//! Builds the manifests that several kinds share. It does no I/O, and always gives the same order.

mod network;
mod workload;

use custody_api::names::{self, label};
use custody_plumbing::net::EVERY_ADDRESS;
use serde_json::{Value, json};

pub use workload::{Mount, Probes, Replicas, Workload, bucket_variables, key_flags, variables};

use crate::Options;
use crate::object_key::{Kind, ObjectKey};

/// An object as the operator wants it.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub key: ObjectKey,
    pub body: Value,
}

/// All the objects of a resource, in the order in which they are applied.
#[derive(Debug, Default)]
pub struct Rendered {
    pub manifests: Vec<Manifest>,
    /// The Deployments and StatefulSets among them.
    pub workloads: Vec<ObjectKey>,
    /// The names of objects that are not among them, but are still in use.
    pub kept: Vec<String>,
}

impl Rendered {
    pub fn add(&mut self, owner: &Owner, workload: &Workload) {
        self.manifests.extend(workload.render(owner));
        self.workloads.push(workload.key(owner));
    }
}

/// The resource that manifests are rendered for.
pub struct Owner<'a> {
    pub key: ObjectKey,
    pub uid: String,
    pub options: &'a Options,
}

impl Owner<'_> {
    /// The key of an object in the resource's namespace.
    pub fn sibling(&self, kind: Kind, name: &str) -> ObjectKey {
        kind.key(&self.key.namespace, name)
    }

    /// An object that is deleted with the resource.
    pub fn owned(&self, kind: Kind, name: &str, component: &str, body: Value) -> Manifest {
        let mut manifest = self.retained(kind, name, component, body);
        let resource = self.key.kind.resource();
        manifest.body["metadata"]["ownerReferences"] = json!([{
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": self.key.name,
            "uid": self.uid,
            "controller": true,
        }]);
        manifest
    }

    /// An object that outlives the resource.
    pub fn retained(&self, kind: Kind, name: &str, component: &str, body: Value) -> Manifest {
        Manifest::new(self.sibling(kind, name), &self.key, component, body)
    }
}

impl Manifest {
    /// The object `key` for the resource `owner`. Members of `body` that are null are left out.
    pub fn new(key: ObjectKey, owner: &ObjectKey, component: &str, mut body: Value) -> Self {
        let resource = key.kind.resource();
        body["apiVersion"] = resource.api_version.into();
        body["kind"] = resource.kind.into();
        body["metadata"]["name"] = key.name.as_str().into();
        body["metadata"]["namespace"] = key.namespace.as_str().into();
        body["metadata"]["labels"] = labels(owner, component);
        if key.namespace != owner.namespace {
            body["metadata"]["labels"][label::NAMESPACE] = owner.namespace.as_str().into();
        }
        drop_nulls(&mut body);
        Self { key, body }
    }
}

fn labels(owner: &ObjectKey, component: &str) -> Value {
    json!({
        label::NAME: "custody",
        label::INSTANCE: owner.name,
        label::COMPONENT: component,
        label::MANAGED_BY: names::OPERATOR,
        label::KIND: owner.kind.to_string(),
    })
}

/// Selects the pods of `workload`.
pub fn pods_of(workload: &str) -> Value {
    json!({"matchLabels": {label::WORKLOAD: workload}})
}

/// Merges the members of `top` into `base`, replacing those of the same name.
fn overlay(mut base: Value, top: Value) -> Value {
    if let (Some(base), Value::Object(top)) = (base.as_object_mut(), top) {
        base.extend(top);
    }
    base
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// A command line.
#[derive(Clone, Debug, Default)]
pub struct Arguments(Vec<String>);

impl Arguments {
    /// `custody <command>`, listening on `port` of every address.
    pub fn server(command: &str, port: u16) -> Self {
        Self::default().word(command).flag("host", EVERY_ADDRESS).flag("port", port)
    }

    pub fn word(mut self, word: impl ToString) -> Self {
        self.0.push(word.to_string());
        self
    }

    pub fn words(mut self, words: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0.extend(words.into_iter().map(|word| word.to_string()));
        self
    }

    /// Adds `--name=value` as one word, so that no value is taken for a flag. `$` is escaped, or
    /// Kubernetes would expand `$(...)`.
    pub fn flag(self, name: &str, value: impl ToString) -> Self {
        self.word(format!("--{name}={}", value.to_string().replace('$', "$$")))
    }

    /// The flag once for each of `values`, which may be an `Option`.
    pub fn flags(self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        values.into_iter().fold(self, |arguments, value| arguments.flag(name, value))
    }
}
