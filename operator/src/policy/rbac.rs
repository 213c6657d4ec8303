//! What a gateway may do in Kubernetes: no more than [`custody_api::contract`] needs.

use custody_api::contract::Published;
use custody_api::names::{self, GROUP, component};
use serde_json::{Value, json};

use crate::apply;
use crate::fault::Fault;
use crate::kinds::Kind;
use crate::render::{Manifest, Owner};
use crate::runtime::{Pass, Topic};

pub fn render(owner: &Owner, published: &Published) -> Vec<Manifest> {
    let name = names::gateway(&published.name);
    let chosen = published.spec.pod.as_ref().and_then(|pod| pod.service_account_name.as_ref());
    let account = json!({"kind": "ServiceAccount", "name": chosen.unwrap_or(&name), "namespace": published.namespace});
    let binding = |role: &str| json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role}, "subjects": [account]});
    let object = |kind, body| owner.owned(kind, &name, component::GATEWAY, body);
    let mut manifests =
        Vec::from_iter(chosen.is_none().then(|| object(Kind::ServiceAccount, json!({}))));
    manifests.extend([
        object(Kind::Role, json!({"rules": own_rules(&published.name)})),
        object(Kind::RoleBinding, binding(&name)),
    ]);
    for namespace in
        published.grant_namespaces.iter().filter(|namespace| **namespace != published.namespace)
    {
        let role = format!("custody:{}:{name}", published.namespace);
        let object = |kind: Kind, body| {
            Manifest::new(kind.key(namespace, &role), &owner.key, component::GATEWAY, body)
        };
        manifests.extend([
            object(Kind::Role, json!({"rules": [read_grants()]})),
            object(Kind::RoleBinding, binding(&role)),
        ]);
    }
    manifests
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
