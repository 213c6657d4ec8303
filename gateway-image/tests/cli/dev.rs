//! `custody dev`, with the manifests that the cluster tests apply.

use std::fs;

use custody_e2e::{Agent, Server, eventually, repository};
use serde_json::{Value, json};

use crate::scratch::Scratch;

fn example() -> Scratch {
    let scratch = Scratch::new();
    for file in fs::read_dir(repository("examples/refunds")).unwrap().flatten() {
        fs::copy(file.path(), scratch.path(file.file_name().to_str().unwrap())).unwrap();
    }
    scratch
}

fn start(scratch: &Scratch, shop: &Server) -> (Server, Agent) {
    let line = format!("dev -f . --port 0 --upstream payments={}", shop.url(""));
    let mut dev = Server::spawn(&mut scratch.command(&line));
    dev.wait_for_output("Ctrl-C");
    let config = scratch.read(".custody/grants/support-agent/mcp.json");
    let config = &serde_json::from_str::<Value>(&config).unwrap()["mcpServers"]["refunds"];
    let token = config["headers"]["Authorization"].as_str().unwrap().strip_prefix("Bearer ");
    (dev, Agent::new(config["url"].as_str().unwrap(), token.unwrap()))
}

#[tokio::test]
async fn the_example_is_served_and_its_edits_take_effect() {
    let scratch = example();
    let shop =
        Server::start(scratch.command("shop --port 0 --token-env T").env("T", "not-a-real-key"));
    // As an editor on Windows would save it.
    let rules = format!("\u{feff}{}", scratch.read("rules.yaml").replace('\n', "\r\n"));
    scratch.write("rules.yaml", &rules);
    let (mut dev, agent) = start(&scratch, &shop);
    let refund = async || {
        agent.call("stripe.refund", json!({"customer_id": "cust_123", "amount": 900})).await
    };

    assert_eq!(agent.tools().await, ["stripe_refund"]);
    let answer = refund().await;
    assert!(!answer.is_error(), "{answer:?}");
    scratch.ok(&format!(
        "verify --trust .custody/trust.json .custody/receipts/{}.json",
        answer.receipt()
    ));

    scratch.write("rules.yaml", rules.replace("<= 100000", "<= <="));
    dev.wait_for_output("line 6");
    assert!(!refund().await.is_error());
    scratch.write("rules.yaml", rules.replace("100000", "500"));
    eventually("the new limit holds", async || refund().await.is_error().then_some(())).await;
    fs::remove_file(scratch.path("grant.yaml")).unwrap();
    eventually("the grant is gone", async || agent.refusal().await).await;
    assert!(dev.terminate().success());
}

#[test]
fn a_mistake_is_named_with_its_place() {
    for (file, from, to, words) in [
        (
            "grant.yaml",
            "scopes",
            "scope",
            "grant.yaml: AgentGrant support-agent: spec.scope: unknown field",
        ),
        ("grant.yaml", "kind: AgentGrant", "kind: Grant", "is none of CustodyPolicy"),
        ("grant.yaml", "  name: support-agent", "  name: ../x", "metadata.name"),
        ("grant.yaml", "ttl: 8h", "parentRef: {name: support-agent}", "spec.parentRef"),
        ("policy.yaml", "key: token", "key: other", "key other of Secret shop does not exist"),
        (
            "policy.yaml",
            "name: refund-rules",
            "name: other",
            "no manifest holds the ConfigMap other",
        ),
        ("log.yaml", "spec:", "spec: [", "log.yaml: "),
    ] {
        let scratch = example();
        scratch.write(file, scratch.read(file).replace(from, to));
        let run = scratch.run("dev -f . --port 0");
        assert!(run.code == 2 && run.stderr.contains(words), "{words}: {run:?}");
    }
}

#[test]
fn the_tools_of_a_policy_on_disk_are_listed_and_give_a_starter() {
    let scratch = example();
    assert!(scratch.ok("tools list -f .").contains("stripe.refund"));
    assert!(scratch.ok("policy init -f .").contains(r#"Action::"customer.lookup""#));
    assert!(!scratch.path(".custody").exists());
    assert!(scratch.run("tools list").stderr.contains("--config"));
}

#[tokio::test]
async fn an_edit_with_a_wrong_guard_is_refused_whole_but_holds_back_no_stop() {
    let scratch = example();
    let shop =
        Server::start(scratch.command("shop --port 0 --token-env T").env("T", "not-a-real-key"));
    let (mut dev, agent) = start(&scratch, &shop);
    let (policy, rules) = (scratch.read("policy.yaml"), scratch.read("rules.yaml"));
    let refund = async |amount: i64| {
        agent.call("stripe.refund", json!({"customer_id": "cust_123", "amount": amount})).await
    };

    // The tool is renamed, and its guards are not.
    let renamed = "    - name: payments\n      prefix: shop_\n";
    scratch.write("policy.yaml", policy.replace("    - name: payments\n", renamed));
    dev.wait_for_output(r#"precommit names the tool "stripe.refund", which no upstream offers"#);
    assert!(!refund(900).await.is_error());

    // An upstream comes together with its guard.
    let upstream = format!(
        "  upstreams:\n    - {{name: more, prefix: more_, mcp: {{url: '{}', tokenFrom: {{secretKeyRef: {{name: shop, key: token}}}}}}}}\n",
        shop.url("/mcp")
    );
    let policy = policy.replace("  upstreams:\n", &upstream);
    let guarding = |tool| policy.replace("precommit: [", &format!("precommit: [{tool}, "));
    scratch.write("policy.yaml", guarding("more_stripe.refnud"));
    dev.wait_for_output(r#"(the nearest is "more_stripe.refund")"#);
    scratch.write("rules.yaml", rules.replace("100000", "500"));
    scratch.write(
        "grant.yaml",
        scratch.read("grant.yaml").replace("[stripe.refund", "[customer.lookup, stripe.refund"),
    );
    eventually("the grant follows", async || (agent.tools().await.len() == 2).then_some(())).await;
    assert!(!refund(900).await.is_error(), "the new rules came without their settings");

    scratch.write("policy.yaml", guarding("more_stripe.*"));
    eventually("the new limit holds", async || refund(900).await.is_error().then_some(())).await;
    assert!(!refund(400).await.is_error());

    scratch.write("policy.yaml", guarding("nothing_*"));
    dev.wait_for_output(r#"the pattern "nothing_*", which matches no tool"#);
    fs::remove_file(scratch.path("grant.yaml")).unwrap();
    eventually("the grant is gone", async || agent.refusal().await).await;
}
