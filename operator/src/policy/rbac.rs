//! Gives a gateway the Kubernetes permissions that [`custody_api::contract`] needs, and no more.

use std::collections::{BTreeMap, BTreeSet};

use custody_api::contract::Published;
use custody_api::names::{self, GROUP, component};
use serde_json::{Value, json};

use crate::apply;
use crate::error::{Error, Result};
use crate::object_key::{Kind, ObjectKey};
use crate::render::{Manifest, Owner};
use crate::runtime::{Context, Dependency, ManagedObject, Pass};

/// The gateway's ServiceAccount, and its rights in its own namespace.
pub fn render(owner: &Owner, published: &Published) -> Vec<Manifest> {
    let name = names::gateway(&published.name);
    let object = |kind, body| owner.owned(kind, &name, component::GATEWAY, body);
    let account =
        configured_account(published).is_none().then(|| object(Kind::ServiceAccount, json!({})));
    let rights = [
        object(Kind::Role, json!({"rules": rules_in_own_namespace(&published.name)})),
        object(Kind::RoleBinding, binding(published, &name)),
    ];
    account.into_iter().chain(rights).collect()
}

/// Its rights in the other namespaces whose grants it serves.
pub fn render_in_other_namespaces(owner: &Owner, published: &Published) -> Vec<Manifest> {
    let role = format!("custody:{}:{}", published.namespace, names::gateway(&published.name));
    let others =
        published.grant_namespaces.iter().filter(|namespace| **namespace != published.namespace);
    let rights = |namespace| {
        [
            (Kind::Role, json!({"rules": [read_grants()]})),
            (Kind::RoleBinding, binding(published, &role)),
        ]
        .map(|(kind, body)| {
            Manifest::new(kind.key(namespace, &role), &owner.key, component::GATEWAY, body)
        })
    };
    others.map(String::as_str).flat_map(rights).collect()
}

/// Applies those Roles, and returns the error of each namespace where that failed. Nothing that
/// another team does in its namespace may block this policy.
pub async fn apply_in_other_namespaces(
    pass: &Pass<'_>,
    published: &Published,
) -> BTreeMap<String, Error> {
    let mut failed = BTreeMap::new();
    for manifest in render_in_other_namespaces(&pass.owner, published) {
        if let Err(error) = pass.apply(&manifest).await {
            failed.entry(manifest.key.namespace).or_insert(error);
        }
    }
    prune_in_other_namespaces(pass.context, &pass.owner.key, &published.grant_namespaces).await;
    failed
}

/// Removes the rights of `policy` in all other namespaces but `kept`. Owner references cannot.
pub async fn prune_in_other_namespaces(
    context: &Context,
    policy: &ObjectKey,
    kept: &BTreeSet<String>,
) {
    let unwanted = |key: &ObjectKey, _: &ManagedObject| {
        matches!(key.kind, Kind::Role | Kind::RoleBinding)
            && key.namespace != policy.namespace
            && !kept.contains(&key.namespace)
    };
    if let Err(error) = apply::prune(context, policy, unwanted).await {
        tracing::warn!(resource = %policy, fault = %error, "cannot remove a gateway's rights in another namespace");
    }
}

fn configured_account(published: &Published) -> Option<String> {
    published.spec.pod.as_ref()?.service_account_name.clone()
}

fn binding(published: &Published, role: &str) -> Value {
    let account = configured_account(published).unwrap_or_else(|| names::gateway(&published.name));
    json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": published.namespace}],
    })
}

fn rules_in_own_namespace(policy: &str) -> Value {
    let read = ["get", "list", "watch"];
    json!([
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": [names::published(policy)], "verbs": read},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": read},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [names::reports(policy)], "verbs": ["patch"]},
        {"apiGroups": [GROUP], "resources": ["custodypolicies"], "resourceNames": [policy], "verbs": read},
        read_grants(),
    ])
}

fn read_grants() -> Value {
    json!({"apiGroups": [GROUP], "resources": ["agentgrants"], "verbs": ["get", "list", "watch"]})
}

/// Makes the ServiceAccount whose token opens the read API. All policies of a namespace share it.
pub async fn ensure_reader(pass: &Pass<'_>) -> Result<()> {
    let body = json!({"automountServiceAccountToken": false});
    let manifest =
        pass.owner.retained(Kind::ServiceAccount, names::READER, component::GATEWAY, body);
    pass.depend_on(Dependency::Object(manifest.key.clone()));
    if pass.context.managed.lock().contains_key(&manifest.key) {
        return Ok(());
    }
    apply::create_unless_present(pass.context, &manifest).await
}
