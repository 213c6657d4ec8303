//! What a gateway may do in Kubernetes: no more than [`custody_api::contract`] needs.

use std::collections::{BTreeMap, BTreeSet};

use custody_api::contract::Published;
use custody_api::names::{self, GROUP, component};
use serde_json::{Value, json};

use crate::apply;
use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::render::{Manifest, Owner};
use crate::runtime::{Context, Made, Pass, Topic};

/// The gateway's ServiceAccount, and its rights in its own namespace.
pub fn render(owner: &Owner, published: &Published) -> Vec<Manifest> {
    let name = names::gateway(&published.name);
    let object = |kind, body| owner.owned(kind, &name, component::GATEWAY, body);
    let account =
        chosen_account(published).is_none().then(|| object(Kind::ServiceAccount, json!({})));
    let rights = [
        object(Kind::Role, json!({"rules": own_rules(&published.name)})),
        object(Kind::RoleBinding, binding(published, &name)),
    ];
    account.into_iter().chain(rights).collect()
}

/// Its rights in the other namespaces whose grants it serves.
pub fn render_elsewhere(owner: &Owner, published: &Published) -> Vec<Manifest> {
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

/// Applies those rights, and returns why not for each namespace where that failed. What another
/// team does in its namespace must never hold up this policy.
pub async fn reach_other_namespaces(
    pass: &Pass<'_>,
    published: &Published,
) -> BTreeMap<String, Fault> {
    let mut failed = BTreeMap::new();
    for manifest in render_elsewhere(&pass.owner, published) {
        if let Err(fault) = pass.apply(&manifest).await {
            failed.entry(manifest.key.namespace).or_insert(fault);
        }
    }
    leave_other_namespaces(pass.context, &pass.owner.key, &published.grant_namespaces).await;
    failed
}

/// Removes the rights of `policy` in all other namespaces but `kept`. Owner references cannot.
pub async fn leave_other_namespaces(context: &Context, policy: &Key, kept: &BTreeSet<String>) {
    let unwanted = |key: &Key, _: &Made| {
        matches!(key.kind, Kind::Role | Kind::RoleBinding)
            && key.namespace != policy.namespace
            && !kept.contains(&key.namespace)
    };
    if let Err(fault) = apply::prune(context, policy, unwanted).await {
        tracing::warn!(resource = %policy, %fault, "cannot remove a gateway's rights in another namespace");
    }
}

fn chosen_account(published: &Published) -> Option<String> {
    published.spec.pod.as_ref()?.service_account_name.clone()
}

fn binding(published: &Published, role: &str) -> Value {
    let account = chosen_account(published).unwrap_or_else(|| names::gateway(&published.name));
    json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": published.namespace}],
    })
}

fn own_rules(policy: &str) -> Value {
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
pub async fn ensure_reader(pass: &Pass<'_>) -> Result<(), Fault> {
    let body = json!({"automountServiceAccountToken": false});
    let manifest =
        pass.owner.lasting(Kind::ServiceAccount, names::READER, component::GATEWAY, body);
    pass.follow(Topic::Object(manifest.key.clone()));
    if pass.context.made.lock().contains_key(&manifest.key) {
        return Ok(());
    }
    apply::create_unless_present(pass.context, &manifest).await
}
