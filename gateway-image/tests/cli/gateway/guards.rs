//! Guards that name their tools by pattern, or name none that exists.

use custody_e2e::{Run, SHOP_TOKEN, Server, Site, custody, eventually, free_port};
use serde_json::{Value, json};

use super::mock::Mock;
use super::{REFUND, refund};

fn approvals(rules: Value) -> Value {
    json!({"trustedKeys": ["log.pub", "principal.pub"], "waitSeconds": 0, "tools": rules})
}

fn operations(tool: &str) -> Value {
    let reconcile = json!({
        "tool": "refund.status", "args": {"key": "$operation.idempotencyKey"},
        "statusPath": "status", "confirmed": ["succeeded"], "failed": ["canceled"],
    });
    json!({
        "budgets": [{"id": "day", "currency": "USD", "limit": 1000}],
        "tools": [{"tool": tool, "budget": "day", "idFrom": "$args.order", "reconcile": reconcile}],
    })
}

/// Each kind of guard, for `tool`.
fn guards(tool: &str) -> [(&'static str, Value); 6] {
    let args = json!({"customer_id": "$args.customer_id"});
    [
        ("approvals", approvals(json!([{"tool": tool}]))),
        ("capture", json!({tool: {"args": {"mode": "digest"}}})),
        ("operations", operations(tool)),
        ("precommit", json!([tool])),
        ("pins", json!({tool: "0".repeat(64)})),
        (
            "facts",
            json!([{"name": "c", "tool": "customer.lookup", "args": args, "forTools": [tool]}]),
        ),
    ]
}

/// A refund's receipt, from a gateway that is started for it.
async fn receipt_of_refund(site: &Site, amount: i64) -> Value {
    let (_gateway, agent) = site.gateway();
    let args =
        json!({"customer_id": "cust_123", "amount": amount, "currency": "USD", "order": "1"});
    site.receipt(agent.call(REFUND, args).await.receipt())
}

#[test]
fn a_guard_that_matches_no_tool_stops_the_start_and_fails_the_check() {
    let mut site = Site::default();
    for (field, guard) in guards("stripe.refnud").into_iter().chain(guards("stirpe.ref*")) {
        site.config[field] = guard;
        let names_it =
            |text: &str| text.contains(field) && text.contains(r#"nearest is "stripe.refund""#);
        let started = site.gateway_command().finish();
        assert!(started.code == 2 && names_it(&started.stderr), "{started:?}");
        let checked = site.command("check --config gateway.json --connect").finish();
        assert!(checked.code == 1 && names_it(&checked.stdout), "{checked:?}");
        site.unset(field);
    }
}

#[test]
fn without_connecting_check_knows_rest_tools_and_says_what_it_cannot_know() {
    let mut site = Site::default();
    site.config["precommit"] = json!(["stripe.refnud"]);
    assert!(site.command("check --config gateway.json").ok().contains("use --connect"));
    let tools = json!([{"name": REFUND, "path": "/v1/refunds"}]);
    site.config["upstream"] = json!({"rest": {"baseUrl": site.shop.url(""), "tools": tools}});
    let checked = site.command("check --config gateway.json").finish();
    assert!(checked.code == 1 && checked.stdout.contains("stripe.refnud"), "{checked:?}");
}

#[tokio::test]
async fn a_pattern_works_in_every_guard() {
    let mut site = Site::default();
    let signs = [
        ("/approval/requiredApprovers", json!(1)),
        ("/capture/mode", json!("digest")),
        ("/operation/budget/id", json!("day")),
        ("/execution/status", json!("executed")),
        ("/execution/status", json!("denied")),
        ("/facts/c/tool", json!("customer.lookup")),
    ];
    for ((field, guard), (pointer, expected)) in guards("stripe.*").into_iter().zip(signs) {
        site.config[field] = guard;
        let receipt = receipt_of_refund(&site, 900).await;
        assert_eq!(receipt.pointer(pointer), Some(&expected), "{field}: {receipt}");
        assert_eq!(
            receipt["authorization"].is_object(),
            ["operations", "precommit"].contains(&field)
        );
        site.unset(field);
    }
}

#[tokio::test]
async fn a_lenient_rule_does_not_lift_a_stricter_one_for_the_same_tool() {
    let mut site = Site::default();
    site.config["approvals"] = approvals(json!([
        {"tool": REFUND, "when": "context.args.amount > 5000"},
        {"tool": "*.refund", "when": "context.args.amount > 500", "minApprovers": 2},
    ]));
    site.config["capture"] = json!({
        REFUND: {"args": {"mode": "digest", "clear": ["amount", "customer_id"]}},
        "stripe.*": {"args": {"mode": "digest", "clear": ["amount", "order"]}},
    });
    let receipt = receipt_of_refund(&site, 900).await;
    assert_eq!(receipt["execution"]["status"], "withheld");
    assert_eq!(receipt["approval"]["requiredApprovers"], 2);
    let shown: Vec<_> = receipt["request"]["args"].as_object().unwrap().keys().collect();
    assert_eq!(shown, ["$rest", "amount"]);
    assert_eq!(receipt_of_refund(&site, 400).await["execution"]["status"], "executed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pattern_pins_its_tools_together() {
    let mut site = Site::default();
    let mock = Mock::join(&mut site).await;
    let listed = site.command("tools list *e* --config gateway.json").ok();
    site.config["pins"] = json!({"*e*": listed.split_whitespace().next_back()});
    let (mut gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(1)).await.is_error());

    *mock.description.lock().unwrap() = "changed".into();
    eventually("the tools are hidden", async || {
        mock.changed.send_replace(());
        agent.tools().await.is_empty().then_some(())
    })
    .await;
    assert!(agent.call(REFUND, refund(1)).await.text().contains("differs from the pinned one"));
    gateway.wait_for_output(r#"one of the tools that match "*e*" was changed"#);
}

/// Gives the site a second shop under the prefix `late.`, and returns what starts it.
fn add_late_shop(site: &mut Site) -> impl Fn() -> Server + use<> {
    let port = free_port().to_string();
    let late = json!({"name": "late", "prefix": "late.", "url": format!("http://127.0.0.1:{port}/mcp"), "tokenEnv": "SHOP_TOKEN"});
    let mut shop = site.config["upstream"].take();
    shop["name"] = "shop".into();
    site.unset("upstream");
    site.config["upstreams"] = json!([shop, late]);
    move || {
        Server::start(
            custody().args(["shop", "--port", &port, "--token-env", "T"]).env("T", SHOP_TOKEN),
        )
    }
}

#[tokio::test]
async fn nothing_runs_or_shows_while_a_guard_may_be_wrong() {
    let mut site = Site::default();
    let start_late = add_late_shop(&mut site);
    site.config["capture"] = json!({"stripe.refnud": {"args": {"mode": "digest"}}});
    let (mut gateway, agent) = site.gateway();
    let meanwhile = agent.call(REFUND, refund(900)).await;
    let _late = start_late();
    gateway.wait_for_output("it guards nothing");
    for answer in [meanwhile, agent.call(REFUND, refund(900)).await] {
        assert!(answer.text().contains("every tool that its settings guard"), "{answer:?}");
        assert!(!site.receipt(answer.receipt()).to_string().contains("cust_123"));
    }
    assert!(site.reached_shop(REFUND).await.is_empty());
}

#[tokio::test]
async fn a_guard_waits_for_its_upstream_only_until_the_store_has_seen_the_tool() {
    let mut site = Site::default();
    let start_late = add_late_shop(&mut site);
    site.config["precommit"] = json!(["late.stripe.refund"]);
    let (mut gateway, agent) = site.gateway();
    assert!(agent.call(REFUND, refund(1)).await.is_error());
    let late = start_late();
    gateway.wait_for_output("the settings are in force");
    assert!(!agent.call(REFUND, refund(1)).await.is_error());
    drop((gateway, late));

    assert_eq!(receipt_of_refund(&site, 1).await["execution"]["status"], "executed");
    site.config["upstreams"].as_array_mut().unwrap().pop();
    assert_eq!(receipt_of_refund(&site, 1).await["execution"]["status"], "executed");
    let report = site.command("check --config gateway.json --connect").ok();
    assert!(report.contains(r#"warn   precommit names the tool "late.stripe.refund""#), "{report}");
}
