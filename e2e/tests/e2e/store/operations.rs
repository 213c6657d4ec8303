//! Tests of financial operations and their budgets.

use std::sync::Arc;

use custody_config::Config;
use custody_e2e::{Agent, Answer, Server, eventually, fetch, free_port, wait_until};
use custody_evidence::PrivateKey;
use custody_gateway::operations;
use custody_gateway::{Dependencies, Gateway, Snapshot};
use custody_log::LocalLog;
use custody_store::{Database, LogUse};
use serde_json::{Value, json};
use uuid::Uuid;

use super::payment_site::{OPERATION, PaymentSite, REFUND, assert_refused, params, pay, refund};

fn status(answer: &Answer) -> &Value {
    &answer.0["_meta"][OPERATION]["status"]
}

fn reconcile(site: &PaymentSite, id: impl std::fmt::Display) -> (i32, Value) {
    let finished = site.run(&format!("reconcile --operation {id}"));
    (finished.code, serde_json::from_str(&finished.stdout).expect(&finished.stderr))
}

fn over_rest(site: &mut PaymentSite, url: &str) {
    let tools = json!([
        {"name": REFUND, "method": "POST", "path": "/v1/refunds"},
        {"name": "refund.status", "path": "/v1/refunds/{key}"},
    ]);
    let headers = json!({"authorization": "SHOP_BEARER"});
    site.config["upstream"] =
        json!({"rest": {"baseUrl": url, "headerEnv": headers, "tools": tools}});
}

/// Starts a refund that the shop makes at once and never answers, and returns its receipt's id.
async fn start_unanswered(site: &PaymentSite, agent: Agent, id: Uuid, args: &Value) -> String {
    let call = params(args, json!({OPERATION: id}));
    tokio::spawn(async move { agent.request("tools/call", call).await });
    let request =
        eventually("the shop has it", async || site.reached_shop(REFUND).await.pop()).await;
    request["receipt"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn an_operation_is_sent_once_within_its_budget_and_retries_get_its_result() {
    for mut site in PaymentSite::on_both() {
        site.set_budget(100);
        let (_gateway, agent) = site.gateway();
        let (id, other) = (Uuid::new_v4(), Uuid::new_v4());
        let first = pay(&agent, id, &refund(60)).await;
        let retry = pay(&agent, id, &refund(60)).await;
        assert_eq!((status(&first), status(&retry)), (&json!("pending"), &json!("pending")));
        assert_eq!((retry.text(), retry.receipt()), (first.text(), first.receipt()));
        let own = retry.0["_meta"]["agent-custody/retry-receipt"].as_str().unwrap();
        assert_eq!(site.receipt(own)["execution"]["status"], "withheld");

        assert_refused(&pay(&agent, id, &refund(40)).await, "differs from this call");
        assert_refused(&pay(&agent, other, &refund(41)).await, "exceeds what is left");
        assert_refused(&pay(&agent, other, &refund(-1)).await, "positive whole number");
        assert_refused(&pay(&agent, other, &json!({"amount": 1, "currency": "EUR"})).await, "USD");
        assert_refused(&agent.call(REFUND, refund(1)).await, "lowercase UUID");
        let in_lower_case = json!({"customer_id": "cust_123", "amount": 40, "currency": "usd"});
        assert!(!pay(&agent, other, &in_lower_case).await.is_error());
        let key = &first.0["_meta"][OPERATION]["idempotencyKey"];
        let sent = site.reached_shop(REFUND).await;
        assert_eq!((sent.len(), &sent[0]["idempotencyKey"]), (2, key));

        let (code, settled) = reconcile(&site, id);
        assert_eq!((code, &settled["status"]), (0, &json!("confirmed")));
        assert_eq!(reconcile(&site, first.receipt()).1["receipt"], settled["receipt"]);
        assert_eq!(site.ok("reconcile --list").lines().count(), 1);
        let retry = pay(&agent, id, &refund(60)).await;
        assert_eq!((status(&retry), retry.text()), (&json!("confirmed"), first.text()));
        site.assert_verifies();
    }
}

#[tokio::test]
async fn a_response_lost_in_a_crash_is_reconciled_with_one_charge_under_private_capture() {
    let mut site = PaymentSite::on_sqlite();
    site.set_budget(100);
    site.config["capture"] = json!({"*": {"args": {"mode": "digest", "clear": ["amount"]}}});
    let (id, mut args) = (Uuid::new_v4(), refund(60));
    args["delay_ms"] = 600_000.into();
    let (mut gateway, agent) = site.gateway();
    let receipt = start_unanswered(&site, agent.clone(), id, &args).await;
    let (code, report) = reconcile(&site, id);
    assert!(code == 1 && report["problem"].as_str().unwrap().contains("has not ended"), "{report}");
    let early = pay(&agent, id, &args).await;
    assert!(early.is_error() && early.0["_meta"]["agent-custody/authorization"].is_object());
    gateway.kill();

    assert_eq!(reconcile(&site, id).1["status"], "confirmed");
    assert_eq!(site.receipt(&receipt)["operation"]["status"], "unknown");
    let (mut gateway, agent) = site.gateway();
    let retry = pay(&agent, id, &args).await;
    assert!(!retry.is_error() && status(&retry) == "confirmed", "{}", retry.0);
    assert_eq!(site.refunds_sent().await, 1);
    gateway.terminate();
    for private in ["cust_123", &id.to_string()] {
        let found = custody_e2e::files_holding(&site.path(""), private);
        assert!(found.is_empty(), "{private} is in {found:?}");
    }
    site.assert_verifies();
}

/// The gateway of `site`, as a pod starts after a rotation: it seals as before, and signs with a new key.
async fn rotated_gateway(site: &PaymentSite) -> Arc<Gateway> {
    let config = Config::read(&site.path("gateway.json")).unwrap();
    let (key, (snapshot, _)) =
        (config.key().unwrap(), custody_standalone::load(&config, None).unwrap());
    let snapshot = Snapshot {
        signing_key: Some(Arc::new(PrivateKey::generate())),
        retired_keys: vec![Arc::new(key.clone())],
        ..snapshot
    };
    let store = Arc::new(Database::open(&site.location()).await.unwrap());
    let dependencies = Dependencies {
        sealing_secret: custody_standalone::sealing_secret(&config, &*store).await.unwrap(),
        store,
        log: Arc::new(LocalLog::open(&site.path("log.jsonl"), key.clone()).await.unwrap()),
        log_use: LogUse::Shared,
        receipts_dir: config.receipts_dir(),
        source: None,
        key,
    };
    Gateway::start(dependencies, snapshot).await.unwrap()
}

#[tokio::test]
async fn a_retired_key_ends_the_call_and_settles_the_operation_that_it_began() {
    let mut site = PaymentSite::on_sqlite();
    site.set_budget(100);
    // The second gateway runs in this process, whose variables hold no token.
    let shop = Server::start(&mut site.command("shop --port 0"));
    site.config["upstream"] = json!({"url": shop.url("/mcp")});
    site.shop = shop;
    let (id, mut args) = (Uuid::new_v4(), refund(60));
    args["delay_ms"] = 600_000.into();
    let (mut first, agent) = site.gateway();
    let receipt = start_unanswered(&site, agent, id, &args).await;
    first.kill();

    let gateway = rotated_gateway(&site).await;
    let report = gateway.operations(operations::Command::Reconcile(id)).await.unwrap().remove(0);
    assert_eq!((report.status.as_str(), report.problem), ("confirmed", None));
    gateway.close().await;
    assert!(site.receipt(&receipt)["authorization"].is_object());
    assert_eq!(site.receipt_files().len(), 2);
    site.assert_verifies();
}

#[tokio::test]
async fn only_a_final_failure_on_the_providers_record_frees_the_budget() {
    let mut site = PaymentSite::on_sqlite();
    site.set_budget(100);
    let url = site.shop.url("");
    over_rest(&mut site, &url);
    let rule = &mut site.config["operations"]["tools"][0]["reconcile"];
    (rule["confirmed"], rule["failed"]) = (json!(["settled"]), json!(["succeeded"]));
    let (_gateway, agent) = site.gateway();
    let (unrecorded, failed) = (Uuid::new_v4(), Uuid::new_v4());
    let declined = pay(&agent, unrecorded, &json!({"amount": 30, "currency": "USD"})).await;
    assert_eq!(status(&declined), "unknown");
    assert_eq!(reconcile(&site, unrecorded).0, 1);
    pay(&agent, failed, &refund(70)).await;
    assert_refused(&pay(&agent, Uuid::new_v4(), &refund(1)).await, "exceeds");

    assert_eq!(reconcile(&site, failed).1["status"], "failed");
    assert_refused(&pay(&agent, failed, &refund(70)).await, "Its status is failed");
    assert_refused(&pay(&agent, Uuid::new_v4(), &refund(71)).await, "exceeds");
    assert!(!pay(&agent, Uuid::new_v4(), &refund(70)).await.is_error());
    site.assert_verifies();
}

#[tokio::test]
async fn an_id_from_an_argument_pays_an_order_once_and_outlasts_an_unreachable_provider() {
    let mut site = PaymentSite::on_sqlite();
    site.set_budget(100);
    site.config["operations"]["tools"][0]["idFrom"] = "$args.order".into();
    site.require_approval(json!({}));
    site.config["approvals"]["usedDir"] = "used".into();
    let mut args = refund(100);
    args["order"] = 17.into();
    over_rest(&mut site, &format!("http://127.0.0.1:{}", free_port()));
    let (mut gateway, agent) = site.gateway();
    assert_refused(&agent.call(REFUND, refund(100)).await, "\"order\" identifies the operation");
    let asked = agent.call(REFUND, args.clone()).await;
    let request = asked.0["_meta"]["agent-custody/approval-request"].as_str().unwrap();
    site.ok(&format!("approvals approve {request} --key alice.key"));
    assert_eq!(status(&agent.call(REFUND, args.clone()).await), "failed");
    gateway.terminate();

    let url = site.shop.url("");
    over_rest(&mut site, &url);
    let (_gateway, agent) = site.gateway();
    let first = agent.call(REFUND, args.clone()).await;
    assert_eq!(status(&first), "pending");
    assert_eq!(pay(&agent, Uuid::new_v4(), &args).await.text(), first.text());
    assert_eq!(site.refunds_sent().await, 1);
    site.assert_verifies();
}

#[tokio::test]
async fn open_operations_are_reconciled_unasked_and_stuck_ones_are_counted() {
    let mut site = PaymentSite::on_postgres();
    site.set_budget(100);
    site.config["operations"]["reconcileAfterSeconds"] = 1.into();
    site.config["operations"]["stuckAfterSeconds"] = 1.into();
    let (gateway, agent) = site.gateway();
    pay(&agent, Uuid::new_v4(), &refund(5)).await;
    let stuck = pay(&agent, Uuid::new_v4(), &json!({"amount": 5, "currency": "USD"})).await;
    let open = wait_until("one is settled", || {
        Some(site.ok("reconcile --list")).filter(|open| open.lines().count() == 1)
    });
    assert!(open.contains(stuck.receipt()));
    let is_counted = |metrics: &String| metrics.contains("custody_gateway_operations_stuck 1");
    eventually("one is stuck", async || {
        Some(fetch(&gateway.url("/metrics")).await).filter(is_counted)
    })
    .await;
    site.assert_verifies();
}

#[tokio::test]
async fn a_new_key_or_provider_or_store_neither_pays_again_nor_settles() {
    let mut site = PaymentSite::on_sqlite();
    site.set_budget(100);
    site.config["operations"]["database"] = "operations/db".into();
    let (sound, id) = (site.config.clone(), Uuid::new_v4());
    let (mut gateway, agent) = site.gateway();
    pay(&agent, id, &refund(5)).await;
    gateway.terminate();

    site.key("next");
    let url = site.shop.url("");
    for cause in ["another gateway key", "not the one that the operation was sent to"] {
        site.config = sound.clone();
        match cause.contains("key") {
            true => site.config["identity"]["keyFile"] = "next.key".into(),
            false => over_rest(&mut site, &url),
        }
        assert!(reconcile(&site, id).1["problem"].as_str().unwrap().contains(cause));
        assert_refused(&pay(&site.gateway().1, id, &refund(5)).await, "differs from this call");
    }
    site.config["store"] = json!({"dir": "other"});
    assert!(site.run("gateway").stderr.contains("operations.database"));
    assert_eq!(site.refunds_sent().await, 1);
}
