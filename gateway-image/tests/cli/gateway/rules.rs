//! Rules that read a call's circumstances, and the commands around them.

use custody_e2e::{Agent, Run, Site};
use custody_evidence::grant::{Claims, Credential};
use custody_policy::Policy;
use serde_json::{Value, json};

use super::legacy::{Legacy, text};
use super::{REFUND, refund};

const LOOKUP: &str = "customer.lookup";
const UNTAINTED: &str = r#"permit (principal, action, resource);
@reason("You have read a customer") forbid (principal, action == Action::"stripe.refund", resource)
when { context.history.labels.contains("seen") };"#;

fn labelling_site() -> Site {
    let mut site = Site::default();
    site.config["history"] = json!({"labels": {"seen": {"tools": ["customer.*"]}}});
    site.write("policy.cedar", UNTAINTED);
    site
}

#[tokio::test]
async fn an_agent_sheds_no_label_by_a_failure_a_new_grant_or_a_sub_agent() {
    let mut site = labelling_site();
    let key = site.key("agent");
    let claims = Claims { agent_key: Some(key.public()), ..Site::claims(&[LOOKUP, REFUND]) };
    let parent = Credential::issue(claims, &site.principal).unwrap();
    let child = Claims {
        agent: "helper".into(),
        parent: Some(parent.envelope.clone()),
        scopes: vec![LOOKUP.into()],
        ..Claims::read(&parent.envelope).unwrap()
    };
    let child = Credential::issue(child, &key).unwrap();
    let (gateway, renewed) = site.gateway();
    assert!(!renewed.call(REFUND, refund(1)).await.is_error());
    let helper = Agent::new(gateway.url("/mcp"), child.to_header().expose());
    assert!(helper.call(LOOKUP, json!({"customer_id": "nobody"})).await.is_error());
    assert!(
        renewed.call(REFUND, refund(1)).await.text().contains("policy1; You have read a customer")
    );

    site.grant_claims(Claims { agent: "other".into(), ..Site::claims(&[REFUND]) });
    assert!(
        !Agent::new(gateway.url("/mcp"), &site.bearer).call(REFUND, refund(1)).await.is_error()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_session_has_new_labels_only_if_the_settings_say_so() {
    for (scope, is_shed) in [("caller", false), ("session", true)] {
        let mut site = labelling_site();
        site.config["history"]["scope"] = scope.into();
        let (gateway, _) = site.gateway();
        let url = gateway.url("/mcp");
        let open = async || Legacy::open_with(&url, &site.bearer, json!({})).await;
        let (first, second) = (open().await, open().await);
        first.request(&url, "tools/call", json!({"name": LOOKUP, "arguments": refund(1)})).await;
        for (client, is_denied) in [(first, true), (second, !is_shed)] {
            let answer = client
                .request(&url, "tools/call", json!({"name": REFUND, "arguments": refund(1)}))
                .await;
            assert_eq!(text(&answer).contains("Denied"), is_denied, "{scope}: {answer}");
        }
    }
}

#[tokio::test]
async fn a_receipt_records_only_what_was_read_and_a_replay_needs_no_more() {
    let mut site = labelling_site();
    site.config["history"]["values"] = json!({"known": {"tools": [LOOKUP], "path": "id"}});
    let known = r#"forbid (principal, action == Action::"stripe.refund", resource)
        unless { context.history.values.known.contains(context.args.customer_id) };"#;
    site.write("policy.cedar", format!("{UNTAINTED}{known}"));
    let (mut gateway, agent) = site.gateway();
    let lookup = agent.call(LOOKUP, json!({"customer_id": "cust_999"})).await;
    let denied = agent.call(REFUND, refund(1)).await;
    assert!(site.receipt(lookup.receipt()).get("context").is_none());
    let mut history = site.receipt(denied.receipt())["context"]["history"].take();
    assert_eq!(history["labelSources"].take()["seen"]["receiptId"], lookup.receipt());
    assert_eq!(
        history,
        json!({"labels": ["seen"], "labelSources": null, "values": {"known": []}, "notInValues": {"known": ["cust_123"]}})
    );
    gateway.terminate();

    let simulate = |condition: &str| {
        site.write("new.cedar", format!("permit (principal, action, resource); forbid (principal, action == Action::\"{REFUND}\", resource) when {{ {condition} }};"));
        site.command("policy simulate --config gateway.json --policy new.cedar").finish().stdout
    };
    for (condition, words) in [
        (r#"context.history.labels.contains("seen")"#, "0 change, 2 do not"),
        ("context.history.values.known.contains(context.args.customer_id)", "deny -> allow"),
        (
            r#"context.history.values.known.contains("cust_999")"#,
            "reads context.history.values.known",
        ),
        ("context.time.hour < 9", "reads context.time"),
    ] {
        assert!(simulate(condition).contains(words), "{}", simulate(condition));
    }
}

#[tokio::test]
async fn a_private_call_withholds_its_history() {
    let mut site = labelling_site();
    site.config["capture"] = json!({REFUND: {"args": {"mode": "digest"}}});
    let (_gateway, agent) = site.gateway();
    let lookup = agent.call(LOOKUP, refund(1)).await;
    let context =
        site.receipt(agent.call(REFUND, refund(1)).await.receipt())["context"].to_string();
    assert!(context.contains("withheld") && !context.contains(lookup.receipt()), "{context}");
    site.assert_receipts_verify(2);
}

#[tokio::test]
async fn a_tool_is_left_out_only_if_no_call_of_it_could_be_allowed() {
    let mut site = Site::default();
    site.config["hideDeniedTools"] = true.into();
    let (_gateway, agent) = site.gateway();
    for (condition, listed) in [
        (
            "context.args.amount < 5 && context.time.hour < 0 && context.path.a.names.isEmpty()",
            &[LOOKUP, REFUND][..],
        ),
        (
            r#"(context.tool.readOnly || resource == Tool::"customer.lookup") && context.args.a == 1"#,
            &[LOOKUP],
        ),
        (r#"principal == Agent::"other""#, &[]),
    ] {
        site.write(
            "policy.cedar",
            format!("permit (principal, action, resource) when {{ {condition} }};"),
        );
        assert_eq!(agent.tools().await, listed, "{condition}");
    }
}

#[test]
fn a_pattern_in_scopes_becomes_the_names_that_it_matches() {
    let site = Site::default();
    let grant = |scopes: &str| {
        site.command(&format!("grant --key principal.key --principal p --agent a --out new.json --config gateway.json --scopes {scopes}"))
    };
    grant("*refund*,stripe.refund,later").ok();
    let claims = Claims::read(&Credential::parse(site.read("new.json")).unwrap().envelope).unwrap();
    assert_eq!(claims.scopes, ["refund.status", REFUND, "later"]);
    assert!(grant("write_*").finish().stderr.contains("matches none"));
}

#[tokio::test]
async fn the_injection_preset_holds_a_write_after_an_untrusted_read() {
    let mut site = Site::default();
    let printed = site.command("policy init --preset injection --config gateway.json").ok();
    let mut spec = serde_saphyr::from_str::<Value>(&printed).unwrap()["spec"].take();
    let rules = spec["cedar"]["inline"].as_str().unwrap().to_owned();
    assert_eq!(Policy::compile(&rules).unwrap().rules().len(), 3);
    site.write("policy.cedar", rules);
    site.key("alice");
    site.config["approvals"] = json!({"trustedKeys": ["alice.pub"], "waitSeconds": 0, "tools": spec["approvals"]["tools"]});
    for key in ["history", "redact"] {
        site.config[key] = spec[key].take();
    }
    let (_gateway, agent) = site.gateway();
    assert!(!agent.call(LOOKUP, refund(1)).await.is_error());
    assert!(agent.call(REFUND, refund(1)).await.text().contains("approval is pending"));
}

#[test]
fn an_argument_that_is_misspelt_in_a_condition_or_a_sum_is_warned_of() {
    let mut site = Site::default();
    site.key("alice");
    site.config["history"] =
        json!({"counters": {"paid": {"tools": [REFUND], "sum": "amout", "window": "1h"}}});
    let rule = json!({"tool": "stripe.*", "when": "!context.email.too.addresses.isEmpty()"});
    site.config["approvals"] = json!({"trustedKeys": ["alice.pub"], "tools": [rule]});
    let findings = site.command("check --config gateway.json --connect").ok();
    for words in
        ["approvals.tools[0].when reads context.email.too", "history.counters.paid adds up amout"]
    {
        assert!(findings.contains(words), "{findings}");
    }
}

#[tokio::test]
async fn a_call_that_the_log_holds_back_does_not_count() {
    let mut site = Site::default();
    site.config["history"] = json!({"counters": {"n": {"tools": [REFUND], "window": "1h"}, "unread": {"tools": [REFUND], "window": "1h"}}});
    site.config["precommit"] = json!([REFUND]);
    site.write(
        "policy.cedar",
        "permit (principal, action, resource) when { context.history.counters.n < 1 };",
    );
    let mut log = site.use_remote_log();
    let (_gateway, agent) = site.gateway();
    assert!(agent.call(REFUND, refund(1)).await.text().contains("the log did not commit"));
    let _log = custody_e2e::Server::start(&mut log);
    let sent = agent.call(REFUND, refund(1)).await;
    assert_eq!(site.receipt(sent.receipt())["context"]["history"], json!({"counters": {"n": 0}}));
}
