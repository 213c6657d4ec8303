//! Calls that go on as tasks.

use std::sync::atomic::Ordering::SeqCst;

use custody_e2e::{Agent, Run, Site, wait_until};
use custody_evidence::grant::Claims;
use serde_json::{Value, json};

use super::legacy::{Legacy, text};
use super::library::Library;

fn receipt_id(result: &Value) -> &str {
    result["_meta"]["agent-custody/receipt"]
        .as_str()
        .unwrap_or_else(|| panic!("no receipt: {result}"))
}

/// The `params` of a modern client that can follow tasks.
fn with_tasks(mut params: Value) -> Value {
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": capabilities});
    params
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_belongs_to_its_maker_and_its_outcome_has_a_receipt_that_names_the_first() {
    let mut site = Site::default();
    let library = Library::join(&mut site, "a", json!({})).await;
    site.grant(&["work"]);
    let (gateway, agent) = site.gateway();
    let made = agent.call_with(with_tasks(json!({"name": "work"}))).await;
    assert_eq!(site.receipt(made.receipt())["execution"]["outcome"], "task");
    let about = with_tasks(json!({"taskId": made.0["taskId"]}));
    let state = agent.response("tasks/get", about.clone()).await["result"].take();
    assert_eq!((&state["taskId"], &state["status"]), (&made.0["taskId"], &json!("working")));

    site.grant_claims(Claims { agent: "other".into(), ..Site::claims(&["work"]) });
    let stranger = Agent::new(gateway.url("/mcp"), &site.bearer);
    for (who, params) in [(&stranger, about.clone()), (&agent, with_tasks(json!({"taskId": "t1"})))]
    {
        assert_eq!(who.response("tasks/cancel", params).await["error"]["code"], -32602);
    }
    assert!(!library.requests().contains(&"tasks/cancel t1".into()));

    let update = json!({"taskId": made.0["taskId"], "inputResponses": {"q": {"name": "ada"}}});
    assert!(agent.response("tasks/update", with_tasks(update)).await["result"].is_object());
    library.is_task_done.store(true, SeqCst);
    let result = agent.response("tasks/get", about.clone()).await["result"]["result"].take();
    let outcome = site.receipt(receipt_id(&result));
    assert_eq!(outcome["round"]["previousReceiptId"], made.receipt());
    assert_eq!(outcome["execution"]["result"]["content"], result["content"]);
    assert_eq!(agent.response("tasks/get", about).await["result"]["result"], result);
    site.assert_receipts_verify(3);
    site.command("policy simulate --config gateway.json --policy policy.cedar --out report.json")
        .ok();
    let simulation: Value = serde_json::from_str(&site.read("report.json")).unwrap();
    assert_eq!((&simulation["evaluated"], &simulation["taskReports"]), (&json!(1), &json!(2)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_task_gets_its_receipt_unfetched_and_any_replica_serves_it() {
    let mut site = Site::default();
    let library = Library::join(&mut site, "a", json!({})).await;
    site.grant(&["work"]);
    site.config["capture"] =
        json!({"work": {"args": {"mode": "digest"}, "result": {"mode": "digest"}}});
    let ((first, _), (second, _)) = (site.gateway(), site.gateway());
    let (url, other_url) = (first.url("/mcp"), second.url("/mcp"));
    let client = Legacy::open_with(&url, &site.bearer, json!({})).await;
    let made = client.request(&url, "tools/call", json!({"name": "work", "task": {}})).await;
    let about = json!({"taskId": made["result"]["task"]["taskId"]});
    let listed = client.request(&url, "tasks/list", json!({})).await;
    assert_eq!(listed["result"]["tasks"], json!([made["result"]["task"]]));
    assert_eq!(
        client.request(&other_url, "tasks/get", about.clone()).await["result"]["status"],
        "working"
    );

    library.is_task_done.store(true, SeqCst);
    wait_until("the outcome has a receipt", || (site.receipt_files().len() == 2).then_some(()));
    let fetched = client.request(&url, "tasks/result", about).await;
    let outcome = site.receipt(receipt_id(&fetched["result"]));
    assert!(text(&fetched) == "done" && !outcome.to_string().contains(r#""done""#));
    assert_eq!(outcome["round"]["previousReceiptId"], receipt_id(&made["result"]));
    site.assert_receipts_verify(2);
}

#[tokio::test(flavor = "multi_thread")]
async fn in_strict_mode_no_call_becomes_a_task() {
    let mut site = Site::default();
    Library::join(&mut site, "a", json!({})).await;
    site.grant(&["work"]);
    site.config["strict"] = true.into();
    let _log = custody_e2e::Server::start(&mut site.use_remote_log());
    let (_gateway, agent) = site.gateway();
    let tools = agent.response("tools/list", json!({})).await;
    assert_eq!(tools["result"]["tools"][0]["execution"]["taskSupport"], "forbidden");
    assert_eq!(agent.call_with(with_tasks(json!({"name": "work"}))).await.text(), "at once");
}
