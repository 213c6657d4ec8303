//! Upgrades the operator's Helm release, limits it to a namespace, and uninstalls it. No other test
//! can run meanwhile.

use std::fs;
use std::process::Command;

use custody_e2e::cluster::{Namespace, OPERATOR_NAMESPACE, kubectl};
use custody_e2e::{Run, wait_until};
use serde_json::{Value, json};

use super::operator::{exists, helm, helm_with_package, resource};

/// When dropped, it installs the release again with the values that it had before the test.
pub struct Release<'a>(&'a Namespace);

impl<'a> Release<'a> {
    pub fn remember(namespace: &'a Namespace) -> Self {
        let values = helm(&format!("get values custody -n {OPERATOR_NAMESPACE} -o yaml")).ok();
        fs::write(namespace.path("values.yaml"), values).unwrap();
        Self(namespace)
    }

    pub fn upgrade(&self, flags: &str) -> Command {
        let line = format!(
            "upgrade --install -n {OPERATOR_NAMESPACE} --wait -f values.yaml {flags} custody"
        );
        helm_with_package(self.0, "custody-operator", &line)
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.upgrade("").finish();
    }
}

fn in_system(line: &str) -> String {
    kubectl(&format!("-n {OPERATOR_NAMESPACE} {line}")).ok()
}

/// The replica that holds the Lease, once one of those that run does.
fn leader() -> String {
    wait_until("a replica leads", || {
        let holder = in_system("get lease/custody-operator -o jsonpath={.spec.holderIdentity}");
        let pods: Value = serde_json::from_str(&in_system("get pods -o json")).unwrap();
        let mut pods = pods["items"].as_array()?.iter().map(|pod| &pod["metadata"]);
        pods.any(|pod| pod["name"] == holder && pod["deletionTimestamp"].is_null())
            .then_some(holder)
    })
}

fn assert_served(namespace: &Namespace, grant: &str) {
    namespace.apply(&resource(
        "AgentGrant",
        grant,
        "policyRef: {name: none}, principal: u, agent: a, scopes: [t]",
    ));
    namespace.wait_for_reason(&format!("agentgrant/{grant}"), "MissingReference");
}

#[test]
fn an_upgrade_brings_crds_and_settings_and_an_uninstall_takes_no_data() {
    let namespace = Namespace::alone("upgrade");
    let outside = namespace.sibling("unlisted");
    let release = Release::remember(&namespace);

    // As if an older chart had installed it.
    let older = json!({"spec": {"names": {"shortNames": ["old"]}}});
    kubectl(&format!(
        "patch crd/custodylogs.custody.dev --field-manager=helm --type=merge -p {older}"
    ))
    .ok();
    release
        .upgrade(&format!("--force-conflicts --set replicas=2,namespaces={{{}}}", namespace.name))
        .ok();
    assert_eq!(
        kubectl("get crd/custodylogs.custody.dev -o jsonpath={.spec.names.shortNames}").ok(),
        r#"["clog"]"#
    );

    wait_until("the old replica is gone", || {
        (in_system("get pods -o name").lines().count() == 2).then_some(())
    });
    outside.apply(&resource("CustodyLog", "main", "replicas: 0"));
    namespace.apply(&resource("CustodyLog", "main", "replicas: 0"));
    wait_until("the listed namespace is served", || {
        exists(&namespace, "statefulset/main-log").then_some(())
    });
    assert_eq!(outside.get("custodylog/main")["status"], Value::Null);
    let operator = format!("--as=system:serviceaccount:{OPERATOR_NAMESPACE}:custody-operator");
    assert_eq!(outside.kubectl(&format!("auth can-i get secrets {operator}")).finish().code, 1);

    let first = leader();
    let has_led =
        |pod: &str| in_system(&format!("logs {pod}")).contains("this replica is the leader");
    assert_eq!(in_system("get pods -o name").lines().filter(|pod| has_led(pod)).count(), 1);
    in_system(&format!("delete pod/{first}"));
    assert_ne!(leader(), first);
    assert_served(&namespace, "after-failover");

    helm(&format!("uninstall custody -n {OPERATOR_NAMESPACE} --wait")).ok();
    namespace
        .kubectl("get custodylog/main statefulset/main-log secret/main-log-key pvc/main-log-data")
        .ok();
    drop(release);
    assert_served(&outside, "after-reinstall");
}
