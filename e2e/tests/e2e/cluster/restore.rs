//! Backs up, restores and prunes a gateway's store from inside its pod, as docs/operations.md says.

use std::process::Command;

use custody_e2e::cluster::Namespace;
use custody_e2e::{Run, eventually, wait_until};
use serde_json::json;

use super::refunds_example::{self, GATEWAY_PODS, POLICY};

const CLAIM: &str = "pvc/refunds-gateway-data";

fn in_pod(namespace: &Namespace, line: &str) -> Command {
    namespace.kubectl(&format!("exec -i refunds-gateway-0 -- custody {line} --policy refunds"))
}

fn wait_for_status(namespace: &Namespace, words: &str) {
    let says = || namespace.get(POLICY)["status"]["conditions"].to_string().contains(words);
    wait_until(words, || says().then_some(()));
}

/// Deletes the gateway's claim, and makes an empty one like it.
fn replace_volume(namespace: &Namespace) {
    let old = namespace.get(CLAIM);
    namespace.kubectl(&format!("delete {CLAIM} --wait=false")).ok();
    namespace.kubectl(&format!("delete {GATEWAY_PODS}")).ok();
    namespace.kubectl(&format!("delete {CLAIM} --ignore-not-found")).ok();
    let (metadata, spec) = (&old["metadata"], &old["spec"]);
    let new = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": metadata["name"], "labels": metadata["labels"]},
        "spec": {"accessModes": spec["accessModes"], "resources": spec["resources"]},
    });
    namespace.apply(&new.to_string());
}

#[tokio::test]
async fn a_gateway_that_lost_its_volume_waits_to_be_restored_and_recovered() {
    let namespace = Namespace::new("upkeep");
    let agent = refunds_example::deploy(&namespace, json!({})).await;
    let kept = refunds_example::refund(&agent, 2).await;
    let backup = in_pod(&namespace, "backup --to -").ok();
    refunds_example::refund(&agent, 3).await;

    replace_volume(&namespace);
    wait_for_status(&namespace, "behind its log");
    in_pod(&namespace, "restore --from -").input(backup).ok();
    wait_for_status(&namespace, "is 2 leaves behind its log");
    in_pod(&namespace, "store recover --keep-budgets").ok();
    let agent = refunds_example::ready_agent(&namespace, "support-agent").await;
    let pruned = in_pod(&namespace, &format!("prune --receipt {}", kept.receipt())).ok();
    assert!(pruned.contains("removed 2 entries"), "{pruned}");

    // This read never shows the operation, so it stays open.
    let args = json!({"customer_id": "cust_123"});
    let read = json!({"tool": "customer.lookup", "args": args, "statusPath": "status", "confirmed": ["yes"], "failed": ["no"]});
    let operations = json!({
        "budgets": [{"id": "refunds", "currency": "USD", "limit": 100}],
        "tools": [{"tool": "stripe.refund", "budget": "refunds", "idFrom": "$args.order", "reconcile": read}],
        "stuckAfterSeconds": 1,
    });
    refunds_example::apply_policy(&namespace, json!({"operations": operations}));
    let order = json!({"customer_id": "cust_123", "amount": 5, "currency": "USD", "order": 17});
    let payment = eventually("refunds are operations", async || {
        let answer = agent.call("stripe.refund", order.clone()).await;
        answer.0["_meta"].get("agent-custody/operation").is_some().then_some(answer)
    })
    .await;
    wait_for_status(&namespace, payment.receipt());
    let open = namespace.custody(&format!("reconcile --operation {}", payment.receipt())).finish();
    assert!(open.code == 1 && open.stdout.contains("identityPath"), "{open:?}");
}
