//! Deleting one of our resources deletes no evidence and no key.

use std::fs;

use custody_e2e::cluster::Namespace;
use custody_e2e::{Run, eventually, wait_until};
use custody_evidence::Digest;
use serde_json::{Value, json};

use super::super::refunds_example::*;
use super::{exists, resource};

const RESOURCES: &str =
    "custodylog/main custodypolicy/refunds witness/audit agentgrant/support-agent";

/// The keys of the first three resources, and the end of the grant.
fn durable_state(namespace: &Namespace) -> Vec<(Value, Value)> {
    let items = namespace.get(RESOURCES)["items"].take();
    let of = |item: &Value| (item["status"]["keys"].clone(), item["status"]["expiresAt"].clone());
    items.as_array().unwrap().iter().map(of).collect()
}

#[tokio::test]
async fn each_kind_made_anew_adopts_its_keys_and_its_evidence() {
    let namespace = Namespace::new("anew");
    namespace.apply_examples(&["refunds/witness.yaml"]);
    let agent = deploy(&namespace, json!({})).await;
    let first = refund(&agent, 7).await;
    namespace.wait_ready(RESOURCES);
    let (before, token) =
        (durable_state(&namespace), namespace.secret("support-agent-grant", "token"));

    namespace.kubectl(&format!("delete {RESOURCES}")).ok();
    wait_until("their pods are gone", || {
        (!exists(&namespace, "pods -l app.kubernetes.io/name=custody")).then_some(())
    });
    namespace.apply_examples(&["refunds/witness.yaml"]);
    let second = refund(&deploy(&namespace, json!({})).await, 8).await;
    namespace.wait_ready(RESOURCES);

    assert_eq!(durable_state(&namespace), before);
    assert_ne!(namespace.secret("support-agent-grant", "token"), token);
    let files = verify(&namespace, &[first.receipt(), second.receipt()]);
    let log = namespace.reach(namespace.get(POLICY)["status"]["log"]["url"].as_str().unwrap());
    let mut audit = namespace.offline(&format!("audit --trust trust.json --log-url {log}"));
    let report = audit.arg("--older").arg(&files[0]).arg("--newer").arg(&files[1]).finish().stdout;
    assert!(report.contains("PASS  newer log extends older log"), "{report}");

    namespace.kubectl("delete secret/refunds-gateway-tokens").ok();
    assert!(namespace.wait_for_reason(POLICY, "DataMissing").contains("refunds-gateway-tokens"));
    assert!(!exists(&namespace, "secret/refunds-gateway-tokens"));
}

#[test]
fn a_ttl_does_not_start_again_once_a_ledger_is_full() {
    let namespace = Namespace::new("full-ledger");
    namespace.apply_examples(&SUPPORTING_FILES);
    apply_policy(&namespace, json!({}));
    let shard = |name: &str| Digest::of(format!("{}_{name}", namespace.name)).0[0] % 16;
    let ledger = format!("configmap/refunds-ledger-{:x}", shard("support-agent"));
    wait_until("the first grant is recorded", || exists(&namespace, &ledger).then_some(()));
    let filler: Value = (0..2047).map(|number| (format!("gone_{number}"), "")).collect();
    namespace.patch(&ledger, &json!({"data": filler}));

    // The operator may record a few more there before it has seen the patch.
    let names = (0..).map(|number| format!("job-{number}"));
    let mut names = names.filter(|name| shard(name) == shard("support-agent"));
    let name = wait_until("a grant is recorded in a further ConfigMap", || {
        let name = names.next()?;
        namespace.apply(&grant(&name, json!({})));
        let holder = wait_until("it is recorded", || {
            let mut ledgers = namespace.get("configmaps -l app.kubernetes.io/component=ledger");
            let has_it =
                |it: &&mut Value| it["data"][format!("{}_{name}", namespace.name)] != json!(null);
            Some(
                ledgers["items"].as_array_mut()?.iter_mut().find(has_it)?["metadata"]["name"]
                    .take(),
            )
        });
        (format!("configmap/{}", holder.as_str()?) != ledger).then_some(name)
    });

    let object = format!("agentgrant/{name}");
    let signed = || {
        wait_until("it is signed", || {
            Some(namespace.get(&object)).filter(|it| it["status"]["expiresAt"].is_string())
        })
    };
    let first = signed();
    let again = wait_until("it is made anew in a later second", || {
        namespace.kubectl(&format!("delete {object}")).ok();
        namespace.apply(&grant(&name, json!({})));
        let created = |grant: &Value| grant["metadata"]["creationTimestamp"].clone();
        Some(signed()).filter(|again| created(again) != created(&first))
    });
    assert_eq!(again["status"]["expiresAt"], first["status"]["expiresAt"]);
}

#[test]
fn a_log_never_begins_anew_by_itself() {
    let namespace = Namespace::new("no-fresh-start");
    let log = "custodylog/main";
    namespace.kubectl("create secret generic db --from-literal=uri=postgres://db").ok();
    namespace.apply(&resource("CustodyLog", "main", "replicas: 0"));
    wait_until("it is set up", || exists(&namespace, "statefulset/main-log").then_some(()));

    let postgres = json!({"postgres": {"urlFrom": {"secretKeyRef": {"name": "db", "key": "uri"}}}});
    namespace.patch(log, &json!({"spec": {"storage": postgres}}));
    assert!(
        namespace
            .wait_for_reason(log, "MigrationNeeded")
            .contains("custody.dev/migrated-to=postgres")
    );
    assert!(!exists(&namespace, "deployment/main-log"));
    namespace.patch(log, &json!({"spec": {"storage": null}}));

    let mut backup = namespace.get("secret/main-log-key");
    namespace.kubectl("delete secret/main-log-key").ok();
    assert!(namespace.wait_for_reason(log, "DataMissing").contains("main-log-key is gone"));
    backup["metadata"]["resourceVersion"].take();
    namespace.kubectl("create -f -").input(backup.to_string()).ok();
    namespace.wait_for_reason(log, "Progressing");

    namespace.kubectl("delete pvc/main-log-data").ok();
    assert!(namespace.wait_for_reason(log, "DataMissing").contains("main-log-data is gone"));
    assert!(!exists(&namespace, "pvc/main-log-data"));

    namespace.patch(log, &json!({"metadata": {"annotations": {"custody.dev/migrated-to": "postgres"}}, "spec": {"storage": postgres}}));
    wait_until("the backend has changed", || {
        (exists(&namespace, "deployment/main-log") && !exists(&namespace, "statefulset/main-log"))
            .then_some(())
    });
}

#[tokio::test]
async fn a_log_that_is_made_to_forget_freezes_and_its_witness_raises_the_alarm() {
    let namespace = Namespace::new("alarm");
    namespace.offline("keygen --dir . --name log").ok();
    namespace.kubectl("create secret generic mine --from-file=pem=log.key").ok();
    let log = resource(
        "CustodyLog",
        "main",
        "keyFrom: {secretKeyRef: {name: mine, key: pem}}, checkpoints: {every: 1s}",
    );
    namespace.apply(&log);
    namespace.apply(&resource("Witness", "audit", "logs: [{ref: {name: main}}], every: 1s"));
    namespace.apply_examples(&SUPPORTING_FILES[1..]);
    apply_policy(&namespace, json!({}));
    let agent = ready_agent(&namespace, "support-agent").await;
    let key = namespace.get("custodylog/main")["status"]["keys"][0]["publicKey"].take();
    assert_eq!(key, fs::read_to_string(namespace.path("log.pub")).unwrap());
    let seen = format!(
        "get --raw /api/v1/namespaces/{0}/services/audit-witness:8789/proxy/main/{0}.refunds/latest.json",
        namespace.name
    );
    wait_until("the witness has signed for some leaves", || {
        let latest: Value = serde_json::from_str(&namespace.kubectl(&seen).finish().stdout).ok()?;
        (latest["treeSize"].as_u64()? > 0).then_some(())
    });

    namespace.kubectl("delete custodylog/main secret/main-log-key pvc/main-log-data").ok();
    namespace.apply(&log);
    assert!(namespace.wait_for_reason("witness/audit", "Alarm").contains(".refunds"));
    eventually("the gateway shows the log a head that it has lost", async || {
        assert!(refund(&agent, 1).await.is_error());
        (namespace.readiness("custodylog/main")["reason"] == "DataMissing").then_some(())
    })
    .await;
    assert!(namespace.kubectl("events --for witness/audit --types=Warning").ok().contains("Alarm"));
}
