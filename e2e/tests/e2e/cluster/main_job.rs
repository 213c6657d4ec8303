//! From `kubectl apply` to a receipt that others can verify, with examples/refunds as it is.

use std::fs;
use std::path::Path;
use std::time::Duration;

use custody_e2e::cluster::{Namespace, example};
use custody_e2e::{Run, eventually, fetch, wait_until};
use custody_evidence::published::Checkpoint;
use custody_evidence::receipt::Bundle;
use custody_evidence::trust::{Role, Trust};
use serde_json::json;

use super::refunds_example::*;

const RESOURCES: &str =
    "custodylog/main custodypolicy/refunds agentgrant/support-agent witness/audit";

/// A busy machine can delay any one try, so this tries again. A mounted file, which lags by a
/// minute, would never pass. e2e/bench has the figures.
async fn takes_under_a_second(mut attempt: impl AsyncFnMut(u64) -> Duration) {
    let mut number = 0;
    eventually("a change takes effect within a second", async || {
        number += 1;
        (attempt(number).await < Duration::from_secs(1)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_agents_calls_leave_receipts_that_others_can_verify() {
    let namespace = Namespace::new("main-job");
    // Each comes before what it refers to, and says that it waits.
    for (file, object) in [
        ("refunds/witness.yaml", "witness/audit"),
        ("refunds/grant.yaml", "agentgrant/support-agent"),
        ("refunds/policy.yaml", POLICY),
    ] {
        namespace.apply_examples(&[file]);
        namespace.wait_for_reason(object, "MissingReference");
    }
    namespace.apply_examples(&["refunds/rules.yaml", "refunds/shop.yaml", "refunds/log.yaml"]);
    namespace.wait_ready(RESOURCES);
    ready_agent(&namespace, "support-agent").await;

    let printed = python_agent(&namespace, "support-agent", &["2500", "250000"]);
    assert!(printed.starts_with("tools: stripe_refund\n"), "{printed}");
    assert!(printed.contains("2500: done:") && printed.contains("250000: refused:"), "{printed}");
    let seen = refunds_seen(&namespace);
    assert!(seen.contains(&2500) && !seen.contains(&250_000), "{seen:?}");

    let ids: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("receipt: ")).collect();
    let files = verify(&namespace, &ids);
    let statuses: Vec<_> =
        files.iter().map(|file| predicate(file)["execution"]["status"].clone()).collect();
    assert_eq!(statuses, ["executed", "denied"]);
    assert_eq!(receipts(&namespace, "--status denied")[0]["receiptId"], ids[1]);

    let logs = namespace.kubectl("logs -l app.kubernetes.io/name=custody --tail=-1").ok();
    let shown = format!("{} {} {logs}", predicate(&files[0]), namespace.get("custody"));
    for secret in ["shop", "support-agent-grant"] {
        assert!(!shown.contains(&namespace.secret(secret, "token")), "{secret}");
    }
    assert_witnessed(&namespace, &files[1]).await;

    assert!(namespace.custody(&format!("explain {}", ids[1])).ok().contains("VERIFIED, "));
    namespace.custody("export --out case").ok();
    let verdict = namespace.offline("verify case --trust trust.json").ok();
    assert!(verdict.contains("VERIFIED AND COMPLETE"), "{verdict}");
    let backup = "exec refunds-gateway-0 -- custody backup --policy refunds --to -";
    let backup = namespace.kubectl(backup).finish();
    assert!(
        backup.stderr.starts_with("backed up") && !backup.stdout.is_empty(),
        "{}",
        backup.stderr
    );
}

/// The witness countersigns a head that extends the receipt's.
async fn assert_witnessed(namespace: &Namespace, receipt: &Path) {
    let url = |object| {
        namespace.get(object)["status"]["url"].as_str().unwrap().trim_end_matches('/').to_owned()
    };
    let name = &namespace.name;
    let latest =
        namespace.reach(&format!("{}/main/{name}.refunds/latest.json", url("witness/audit")));
    let size = Bundle::parse(fs::read(receipt).unwrap()).unwrap().proof.inclusion.tree_size;
    let checkpoint = eventually("the witness covers the receipts", async || {
        serde_json::from_str::<Checkpoint>(&fetch(&latest).await)
            .ok()
            .filter(|it| it.tree_size >= size)
    })
    .await;
    let trust = Trust::parse(fs::read(namespace.path("trust.json")).unwrap()).unwrap();
    for role in [Role::Log, Role::Witness] {
        assert!(checkpoint.envelope.signer(&trust.keys_at(role, None)).is_some(), "{role:?}");
    }
    fs::write(namespace.path("newer.json"), serde_json::to_string(&checkpoint).unwrap()).unwrap();
    let log = namespace.reach(&format!("{}/t/{name}.refunds/", url("custodylog/main")));
    let audit = format!("audit --newer newer.json --trust trust.json --log-url {log} --older");
    namespace.offline(&audit).arg(receipt).ok();
}

#[tokio::test]
async fn an_edit_of_the_rules_decides_the_next_call_and_a_broken_one_changes_nothing() {
    let namespace = Namespace::new("reload");
    let agent = deploy(&namespace, json!({})).await;
    let (rules, instances) = (example("refunds/rules.yaml"), gateway_instances(&namespace));

    let mut limit = 0;
    takes_under_a_second(async |number| {
        limit = 1000 - number;
        assert!(!refund(&agent, limit + 1).await.is_error());
        namespace.apply(&rules.replace("100000", &limit.to_string()));
        let denied = async || refund(&agent, limit + 1).await.is_error().then_some(());
        timed(eventually("the new limit holds", denied)).await
    })
    .await;
    assert_eq!(gateway_instances(&namespace), instances);

    namespace.apply(&rules.replace("<= 100000", "<= <="));
    let message = namespace.wait_for_reason(POLICY, "PolicyRejected");
    assert!(message.contains("refund-rules") && message.contains("line 6"), "{message}");
    let status = namespace.custody("status").finish();
    assert!(status.code == 1 && status.stdout.contains("policy test"), "{status:?}");

    restart_gateway(&namespace, "");
    let agent = namespace.agent("support-agent");
    until_served(&agent).await;
    assert!(!refund(&agent, limit).await.is_error() && refund(&agent, limit + 1).await.is_error());

    namespace.apply(&rules);
    namespace.wait_for_reason(POLICY, "Enforced");
    assert!(!refund(&agent, limit + 1).await.is_error());
}

#[tokio::test]
async fn a_patch_of_the_status_stops_an_agent_for_good() {
    let namespace = Namespace::new("revoke");
    let bystander = deploy(&namespace, json!({})).await;

    takes_under_a_second(async |number| {
        let name = format!("a{number}");
        namespace.apply(&grant(&name, json!({})));
        let agent = ready_agent(&namespace, &name).await;
        let revoked = json!({"status": {"revoked": true}});
        namespace.patch(&format!("agentgrant {name} --subresource=status"), &revoked);
        timed(until_refused(&agent, "revoked")).await
    })
    .await;

    for status in [json!({"revoked": false}), json!({"revoked": null}), json!(null)] {
        let mut undo =
            namespace.kubectl("patch agentgrant a1 --subresource=status --type=merge -p");
        let run = undo.arg(json!({"status": status}).to_string()).finish();
        assert!(run.code != 0 && run.stderr.contains("cannot be undone"), "{run:?}");
    }
    namespace.wait_for_reason("agentgrant/a1", "Revoked");
    namespace.kubectl("delete agentgrant a1").ok();
    namespace.apply(&grant("a1", json!({})));
    namespace.wait_for_reason("agentgrant/a1", "Revoked");
    assert!(!refund(&bystander, 1).await.is_error());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_gateway_killed_in_mid_call_comes_back_with_its_receipt_even_after_a_rotation() {
    let namespace = Namespace::new("killed");
    let agent = deploy(&namespace, json!({})).await;
    let arguments = json!({"customer_id": "cust_123", "amount": 777, "delay_ms": 600_000});
    tokio::spawn(async move {
        agent.request("tools/call", json!({"name": "stripe.refund", "arguments": arguments})).await
    });
    wait_until("the shop has made the refund", || {
        refunds_seen(&namespace).contains(&777).then_some(())
    });

    namespace.custody("keys rotate gateway refunds").ok();
    // After one second of grace the kubelet kills it, with the call still open.
    restart_gateway(&namespace, "--grace-period=1");
    let found =
        wait_until("the call has its receipt", || receipts(&namespace, "--status error").pop());
    let receipt = predicate(&verify(&namespace, &[found["receiptId"].as_str().unwrap()])[0]);
    assert_eq!(receipt["request"]["args"]["amount"], 777);
    assert!(receipt["execution"]["error"].as_str().unwrap().contains("unknown"), "{receipt}");
    assert!(receipt["authorization"].is_object(), "{receipt}");
}
