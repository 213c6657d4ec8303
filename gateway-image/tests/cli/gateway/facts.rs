//! Tests of the facts that a gateway looks up for its policy.

use custody_e2e::Site;
use serde_json::{Value, json};

use super::mock::Mock;
use super::{REFUND, refund};

fn with_customer_fact(site: &mut Site, for_tool: &str, optional: bool) {
    let args = json!({"customer_id": "$args.customer_id"});
    site.config["facts"] = json!([{"name": "customer", "tool": "customer.lookup", "args": args, "forTools": [for_tool], "optional": optional}]);
}

#[tokio::test]
async fn the_policy_decides_on_what_the_gateway_looked_up() {
    let mut site = Site::default();
    with_customer_fact(&mut site, REFUND, false);
    site.grant(&[REFUND]);
    site.write(
        "policy.cedar",
        "permit (principal, action, resource) when { context.facts.customer.verified };",
    );
    let (_gateway, agent) = site.gateway();
    let allowed = agent.call(REFUND, refund(1)).await;
    assert_eq!(
        site.receipt(allowed.receipt())["facts"]["customer"]["value"],
        json!({"id": "cust_123", "verified": true})
    );
    for (args, reason) in [
        (json!({"customer_id": "cust_999"}), "no permit policy matched"),
        (
            json!({"customer_id": "nobody"}),
            r#"fact "customer" lookup via customer.lookup failed: no such customer"#,
        ),
        (
            json!({}),
            r#"fact argument "customer_id" needs call argument "customer_id", which is missing"#,
        ),
    ] {
        assert_eq!(
            site.receipt(agent.call(REFUND, args).await.receipt())["execution"]["reason"],
            reason
        );
    }
    assert_eq!(site.reached_shop(REFUND).await.len(), 1);
    site.assert_receipts_verify(4);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_optional_fact_is_skipped_without_its_argument_and_the_upstream_is_told_the_facts() {
    let mut site = Site::default();
    Mock::join(&mut site).await;
    with_customer_fact(&mut site, "echo", true);
    let (_gateway, agent) = site.gateway();
    let observed = async |args| {
        let seen: Value = serde_json::from_str(agent.call("echo", args).await.text()).unwrap();
        seen["meta"]["agent-custody/observed"].clone()
    };
    assert_eq!(observed(json!({})).await, json!({}));
    assert_eq!(
        observed(json!({"customer_id": "cust_999"})).await,
        json!({"customer": {"id": "cust_999", "verified": false}})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn served_facts_reach_later_receipts_on_any_replica_and_no_other_agents() {
    let mut site = Site::default();
    Mock::join(&mut site).await;
    let ((_first, agent), (_second, on_second)) = (site.gateway(), site.gateway());
    let consumed = |site: &Site, id: &str| site.receipt(id)["consumed"]["factIds"].take();
    assert_eq!(consumed(&site, on_second.call(REFUND, refund(1)).await.receipt()), json!([]));
    for ids in [["b", "a"], ["a", "c"]] {
        let result = json!({"content": [], "_meta": {"agent-custody/facts": ids}}).to_string();
        agent.call("echo", json!({"result": result})).await;
    }
    assert_eq!(
        consumed(&site, on_second.call(REFUND, refund(1)).await.receipt()),
        json!(["b", "a", "c"])
    );

    site.grant(&[REFUND]);
    let (_third, stranger) = site.gateway();
    assert_eq!(consumed(&site, stranger.call(REFUND, refund(1)).await.receipt()), json!([]));
}
