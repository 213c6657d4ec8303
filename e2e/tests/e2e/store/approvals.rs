//! Tests of approvals, through the real gateway and the real commands.

use std::sync::{Arc, Mutex};

use custody_e2e::{Answer, Run, eventually, fetch, wait_until};
use serde_json::{Value, json};

use super::payment_site::{APPROVAL, PaymentSite, REFUND, assert_refused, params, refund};

#[track_caller]
fn request_of(answer: &Answer) -> &str {
    assert_refused(answer, "approval is pending");
    answer.0["_meta"]["agent-custody/approval-request"].as_str().unwrap()
}

fn pending(site: &PaymentSite) -> Vec<Value> {
    serde_json::from_str(&site.ok("approvals list --json")).unwrap()
}

#[tokio::test]
async fn an_approval_in_meta_is_for_one_exact_call_once_also_across_a_restart() {
    for mut site in PaymentSite::on_both() {
        site.require_approval(json!({"minApprovers": 2, "fields": {"beneficiary": "customer_id"}}));
        site.key("mallory");
        let (args, field) = (refund(700), "--beneficiary-field customer_id");
        let sign = |flags: &str| site.sign(&format!("{field} {flags}"), &args);
        let half = sign("--key alice.key");
        site.write("half.json", half.to_string());
        let whole = sign("--key bob.key --countersign half.json");
        let (mut gateway, agent) = site.gateway();
        for (args, approval, cause) in [
            (&args, half, "signed by 1 trusted"),
            (&args, sign("--key mallory.key --countersign half.json"), "signed by 1 trusted"),
            (&args, sign("--key alice.key --countersign half.json"), "signed by 1 trusted"),
            (&args, json!("yes"), "malformed"),
            (&refund(701), whole.clone(), "argsDigest"),
        ] {
            let answer = agent.call_with(params(args, json!({APPROVAL: approval}))).await;
            assert_refused(&answer, "Denied by policy: approval rejected: ");
            assert_refused(&answer, cause);
        }
        let approved = params(&args, json!({APPROVAL: whole}));
        assert!(!agent.call_with(approved.clone()).await.is_error());
        gateway.kill();
        let (_gateway, agent) = site.gateway();
        assert_refused(&agent.call_with(approved).await, "has already been used");
        assert_eq!((site.refunds_sent().await, pending(&site).len()), (1, 0));
        site.assert_verifies();
    }
}

#[tokio::test]
async fn an_unmodified_agent_is_told_to_wait_and_its_retry_spends_the_approval_once() {
    for mut site in PaymentSite::on_both() {
        site.require_approval(json!({"when": "context.args.amount > 50000"}));
        site.config["precommit"] = json!([REFUND]);
        let (_gateway, agent) = site.gateway();
        assert!(!agent.call(REFUND, refund(50_000)).await.is_error());
        assert_refused(&agent.call(REFUND, refund(100_001)).await, "Denied by policy");

        let mut args = refund(60_000);
        args["note"] = "\u{1b}[2J\u{202e}".into();
        let first = agent.call(REFUND, args.clone()).await;
        let id = request_of(&first);
        assert_eq!(request_of(&agent.call(REFUND, args.clone()).await), id);
        assert_eq!(pending(&site).iter().map(|it| &it["args"]).collect::<Vec<_>>(), [&args]);
        for shown in [site.ok("approvals list"), site.ok(&format!("approvals show {}", &id[..8]))] {
            assert!(
                shown.contains("support-agent") && !shown.contains(['\u{1b}', '\u{202e}']),
                "{shown}"
            );
        }
        assert!(
            site.run(&format!("approvals approve {id} --key gateway.key"))
                .stderr
                .contains("trustedKeys")
        );
        assert!(site.ok(&format!("approvals approve {id} --key alice.key")).contains("60000"));
        assert!(pending(&site).is_empty());

        assert_ne!(request_of(&agent.call(REFUND, refund(60_001)).await), id);
        assert!(!agent.call(REFUND, args.clone()).await.is_error());
        assert_ne!(request_of(&agent.call(REFUND, args).await), id);
        assert_eq!(site.refunds_sent().await, 2);
        site.assert_verifies();
    }
}

#[tokio::test]
async fn a_waiting_call_goes_out_when_two_approvers_elsewhere_have_signed() {
    let mut site = PaymentSite::on_sqlite();
    site.require_approval(json!({"minApprovers": 2}));
    site.config["approvals"]["waitSeconds"] = 600.into();
    let (gateway, agent) = site.gateway();
    let call = tokio::spawn(async move { agent.call(REFUND, refund(5)).await });
    let request = eventually("the call waits", async || pending(&site).pop()).await;
    let (id, url) = (request["id"].as_str().unwrap(), gateway.url("/mcp"));
    let remotely = |line: &str| site.command(&format!("approvals {line} --url {url}")).finish();
    assert!(remotely("list").stderr.contains("403"));
    assert!(remotely("list --key principal.key").stderr.contains("403"));

    let approve = |who: &str| remotely(&format!("approve {id} --key {who}.key"));
    assert!(approve("alice").stdout.contains("one more approver"));
    assert!(approve("alice").stderr.contains("approved this already"));
    assert_eq!(site.refunds_sent().await, 0);
    assert_eq!(approve("bob").code, 0);
    let receipt = site.receipt(call.await.unwrap().receipt());
    assert_eq!(receipt["execution"]["status"], "executed");
    assert_eq!(receipt["approval"]["approverKeyids"].as_array().unwrap().len(), 2);
    site.assert_verifies();
}

#[tokio::test]
async fn a_denial_reaches_the_agent_and_an_odd_argument_reaches_a_human_in_observe_mode_too() {
    let mut site = PaymentSite::on_sqlite();
    site.require_approval(json!({"when": "context.args.risk > 3"}));
    site.config["mode"] = "observe".into();
    let (_gateway, agent) = site.gateway();
    let first = agent.call(REFUND, refund(5)).await;
    site.ok(&format!("approvals deny {} --key bob.key --reason fraud", request_of(&first)));
    assert_refused(&agent.call(REFUND, refund(5)).await, "an approver denied this call");
    assert_refused(&agent.call(REFUND, refund(5)).await, "fraud");
    assert_refused(&agent.call(REFUND, json!({"amount": 0.5})).await, "whole number");
    assert_eq!((site.refunds_sent().await, pending(&site).len()), (0, 0));
    site.assert_verifies();
}

#[tokio::test]
async fn a_webhook_hears_of_each_request_once_and_private_arguments_reach_only_approvers() {
    let heard = Arc::new(Mutex::new(Vec::<Value>::new()));
    let keep = heard.clone();
    let hook = axum::routing::post(async move |axum::Json(body)| keep.lock().unwrap().push(body));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/hook", hook)).into_future());

    let mut site = PaymentSite::on_sqlite();
    site.require_approval(json!({"fields": {"beneficiary": "iban"}}));
    site.config["approvals"]["webhookEnv"] = "HOOK".into();
    site.config["capture"] = json!({REFUND: {"args": {"mode": "digest"}}});
    let (mut gateway, agent) = site.start(site.gateway_command().env("HOOK", &url));
    let mut args = refund(5);
    args["iban"] = "MARKER".into();
    let first = agent.call(REFUND, args.clone()).await;
    let id = request_of(&first);
    agent.call(REFUND, args.clone()).await;
    let text =
        eventually("the webhook is called", async || heard.lock().unwrap().first().cloned()).await;
    assert!(text["text"].as_str().unwrap().contains(id) && !text.to_string().contains("MARKER"));
    let is_counted = |metrics: &String| metrics.contains("custody_gateway_approvals_pending 1");
    eventually("it is counted", async || {
        Some(fetch(&gateway.url("/metrics")).await).filter(is_counted)
    })
    .await;

    assert!(!site.ok(&format!("approvals show {id}")).contains("MARKER"));
    assert!(site.ok(&format!("approvals approve {id} --key alice.key")).contains("MARKER"));
    assert!(!agent.call(REFUND, args).await.is_error());
    assert_eq!(heard.lock().unwrap().len(), 1);
    gateway.terminate();
    assert!(!gateway.output().contains("MARKER"));
    let found = custody_e2e::files_holding(&site.path(""), "MARKER");
    assert!(found.is_empty(), "{found:?}");
    site.assert_verifies();
}

#[tokio::test]
async fn gateways_with_a_store_each_share_a_used_dir() {
    let mut site = PaymentSite::on_sqlite();
    site.require_approval(json!({}));
    site.config["approvals"]["usedDir"] = "used".into();
    let (_first, agent) = site.gateway();
    site.config["store"] = json!({"dir": "other"});
    let (_second, other_agent) = site.gateway();
    let call = params(&refund(5), json!({APPROVAL: site.sign("--key bob.key", &refund(5))}));
    assert!(!agent.call_with(call.clone()).await.is_error());
    assert_refused(&other_agent.call_with(call).await, "has already been used");
    assert_eq!(site.refunds_sent().await, 1);
    site.assert_verifies();
}

#[tokio::test]
async fn an_approval_outlasts_a_log_that_was_down() {
    let mut site = PaymentSite::on_sqlite();
    site.require_approval(json!({}));
    site.config["precommit"] = json!([REFUND]);
    let mut log = site.use_remote_log();
    let (_gateway, agent) = site.gateway();
    let first = agent.call(REFUND, refund(5)).await;
    site.ok(&format!("approvals approve {} --key alice.key", request_of(&first)));
    assert_refused(&agent.call(REFUND, refund(5)).await, "the log did not commit");
    let _log = custody_e2e::Server::start(&mut log);
    assert!(!agent.call(REFUND, refund(5)).await.is_error());
    wait_until("the outbox is empty", || (site.receipt_files().len() == 3).then_some(()));
    site.assert_verifies();
}

#[test]
fn wrong_settings_name_their_field() {
    let mut site = PaymentSite::on_sqlite();
    site.require_approval(json!({"minApprovers": 1, "when": "true"}));
    site.set_budget(1);
    let sound = site.config.clone();
    for (pointer, value, field) in [
        ("/approvals/tools/0/when", json!("context.args.amount >"), "approvals.tools[0].when"),
        ("/approvals/tools/0/minApprovers", json!(3), "approvals.tools[0].minApprovers"),
        ("/operations/budgets/0/currency", json!("dollars"), "operations.budgets[0].currency"),
        ("/operations/tools/0/budget", json!("other"), "operations.tools[0].budget"),
        ("/operations/tools/0/reconcile/tool", json!(REFUND), "reconcile.tool"),
        ("/operations/tools/0/reconcile/args/key", json!("$operation.id"), "reconcile.args"),
        ("/operations/tools/0/reconcile/failed", json!(["succeeded"]), "reconcile.confirmed"),
    ] {
        site.config = sound.clone();
        *site.config.pointer_mut(pointer).unwrap() = value;
        let finished = site.run("gateway");
        assert!(finished.code == 2 && finished.stderr.contains(field), "{finished:?}");
    }
}
