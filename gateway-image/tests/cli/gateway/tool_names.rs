//! Tests of `toolNames: portable`.

use custody_e2e::{Run, Site};
use serde_json::{Value, json};

use super::{REFUND, refund};

const CHECK: &str = "check --config gateway.json";

#[tokio::test]
async fn either_spelling_meets_the_grant_rule_and_pin_of_the_original_and_leaves_it_in_the_receipt()
{
    let mut site = Site::default();
    site.grant(&[REFUND]);
    let listed = site.command("tools list stripe.refund --config gateway.json --json").ok();
    let pin = serde_json::from_str::<Value>(&listed).unwrap()[0]["digest"].take();
    site.config["pins"] = json!({REFUND: pin});
    site.config["toolNames"] = "portable".into();
    let (_gateway, agent) = site.gateway();
    assert_eq!(agent.tools().await, ["stripe_refund"]);

    for name in ["stripe_refund", REFUND] {
        for (amount, is_denied) in [(5, false), (250_000, true)] {
            let answer = agent.call(name, refund(amount)).await;
            assert_eq!(answer.text().starts_with("Denied by policy"), is_denied, "{answer:?}");
            assert_eq!(site.receipt(answer.receipt())["tool"]["name"], REFUND);
        }
    }
    let ungranted = agent.call("customer_lookup", json!({"customer_id": "cust_123"})).await;
    assert!(ungranted.text().starts_with("Denied by policy"), "{ungranted:?}");
    assert_eq!(site.receipt(ungranted.receipt())["tool"]["name"], "customer.lookup");
    assert_eq!(site.reached_shop(REFUND).await.len(), 2);
    site.assert_receipts_verify(5);
}

#[tokio::test]
async fn a_forbid_that_uses_the_portable_name_withholds_the_tool() {
    let mut site = Site::default();
    site.config["toolNames"] = "portable".into();
    let rules = r#"permit (principal, action, resource);
        forbid (principal, action == Action::"stripe_refund", resource);"#;
    site.write("policy.cedar", rules);
    let warning = r#"which no upstream offers (the nearest is "stripe.refund")"#;
    assert!(site.command(&format!("{CHECK} --connect")).ok().contains(warning));
    site.grant(&[REFUND, "customer_lookup"]);
    let warning = r#"grantFile names the tool "customer_lookup", which no upstream offers"#;
    assert!(site.command(&format!("{CHECK} --connect")).ok().contains(warning));
    let (_gateway, agent) = site.gateway();
    let answer = agent.call("stripe_refund", refund(5)).await;
    assert!(answer.text().contains(r#"rules know as "stripe.refund""#), "{answer:?}");
    assert!(site.reached_shop(REFUND).await.is_empty());
    site.assert_receipts_verify(1);
}

#[tokio::test]
async fn tools_whose_portable_names_would_collide_stay_apart() {
    let mut site = Site::default();
    let long = "x".repeat(70);
    site.config["upstream"]["aliases"] =
        json!({"customer.lookup": "a.b", REFUND: "a_b", "refund.status": long});
    site.config["toolNames"] = "portable".into();
    site.grant(&["a.b", "a_b", &long]);
    let (_gateway, agent) = site.gateway();
    let listed = agent.tools().await;
    assert_eq!(listed[..2], ["a_b_2e7336dc", "a_b"]);
    assert_eq!(listed[2].len(), 64);
    for (name, original) in listed.iter().zip(["a.b", "a_b", &long]) {
        let answer = agent.call(name, refund(5)).await;
        assert_eq!(site.receipt(answer.receipt())["tool"]["name"], original);
    }
    for tool in ["customer.lookup", REFUND, "refund.status"] {
        assert_eq!(site.reached_shop(tool).await.len(), 1, "{tool}");
    }
}

#[tokio::test]
async fn without_the_setting_only_the_original_is_served_and_there_is_a_warning() {
    const WARNING: &str = r#""customer.lookup" and 2 more; set toolNames to portable"#;
    let mut site = Site::default();
    let (mut gateway, agent) = site.gateway();
    gateway.wait_for_output(WARNING);
    assert!(agent.call("stripe_refund", refund(5)).await.text().starts_with("Denied by policy"));
    assert!(site.command(&format!("{CHECK} --connect")).ok().contains(WARNING));

    let tools = json!([{"name": "ledger.read", "path": "/ledger"}]);
    site.config["upstream"] = json!({"rest": {"baseUrl": site.shop.url(""), "tools": tools}});
    assert!(site.command(CHECK).ok().contains(r#""ledger.read"; set toolNames to portable"#));
    site.config["toolNames"] = "portable".into();
    assert!(!site.command(CHECK).ok().contains("toolNames"));
}
