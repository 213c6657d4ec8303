//! What a legacy upstream asks the client in the middle of a call.

use custody_e2e::{Run, Site};
use serde_json::{Value, json};

use super::legacy::{Legacy, next, text};
use super::library::Library;
use super::stdio::StdioGateway;

async fn site_with(settings: Value) -> Site {
    let mut site = Site::default();
    Library::join(&mut site, "a", settings).await;
    site.grant(&["ask"]);
    site
}

/// Calls `ask`, gives `answer` to its question, and returns the response to the call.
async fn answer(client: &Legacy, url: &str, method: &str, answer: Value) -> Value {
    let mut stream = client.call(url, "ask", json!({"method": method})).await;
    loop {
        let message = next(&mut stream).await;
        if message["method"] != method {
            return message;
        }
        client.post(url, json!({"id": message["id"], "result": answer})).await;
    }
}

fn receipt_of(site: &Site, response: &Value) -> Value {
    site.receipt(response["result"]["_meta"]["agent-custody/receipt"].as_str().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_legacy_caller_answers_its_own_question_and_the_answer_is_in_the_receipt() {
    let mut site = site_with(json!({})).await;
    let (gateway, without_capabilities) = site.gateway();
    let (url, first_bearer) = (gateway.url("/mcp"), site.bearer.clone());
    site.grant_claims(custody_evidence::grant::Claims {
        agent: "other".into(),
        ..Site::claims(&["ask"])
    });
    let ask = async |bearer: &str, name: &str| {
        let client = Legacy::open(&url, bearer).await;
        answer(&client, &url, "elicitation/create", json!({"name": name})).await
    };
    let (ada, bob) = tokio::join!(ask(&first_bearer, "ada"), ask(&site.bearer, "bob"));
    assert_eq!([text(&ada), text(&bob)], [r#"{"name":"ada"}"#, r#"{"name":"bob"}"#]);
    let responses = json!([{"method": "elicitation/create", "result": {"name": "ada"}}]);
    assert_eq!(receipt_of(&site, &ada)["execution"]["responses"], responses);
    assert!(without_capabilities.tools().await.is_empty());

    let leaking = ask(&first_bearer, &first_bearer).await;
    assert!(text(&leaking).contains("holds a credential"), "{leaking}");
    assert!(!receipt_of(&site, &leaking).to_string().contains(&first_bearer));
    site.assert_receipts_verify(3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_modern_client_answers_a_legacy_upstream_through_any_replica() {
    let site = site_with(json!({"protocol": "legacy"})).await;
    let ((_first, agent), (_second, other_replica)) = (site.gateway(), site.gateway());
    for replica in [&agent, &other_replica] {
        let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
        let mut call = json!({"name": "ask", "_meta": meta});
        let asked = agent.call_with(call.clone()).await.0;
        let (key, question) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
        assert_eq!(question["params"]["message"], "Who?");
        (call["requestState"], call["inputResponses"]) =
            (asked["requestState"].clone(), json!({key: {"a": 1}}));
        assert_eq!(replica.call_with(call.clone()).await.text(), r#"{"a":1}"#);
        if std::ptr::eq(replica, &other_replica) {
            assert!(agent.response("tools/call", call).await["error"].is_object(), "it runs once");
        }
    }
    site.assert_receipts_verify(2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_tool_keeps_the_answers_private_and_a_guard_finds_it_before_any_client_has() {
    let mut site = site_with(json!({})).await;
    site.config["capture"] =
        json!({"ask": {"args": {"mode": "digest"}, "result": {"mode": "digest"}}});
    site.command("check --config gateway.json --connect").ok();
    let (gateway, _) = site.gateway();
    let url = gateway.url("/mcp");
    let client = Legacy::open(&url, &site.bearer).await;
    let response = answer(&client, &url, "elicitation/create", json!({"pin": "s3cret"})).await;
    assert!(
        text(&response).contains("s3cret")
            && !receipt_of(&site, &response).to_string().contains("s3cret")
    );
    site.assert_receipts_verify(1);
}

#[tokio::test(flavor = "multi_thread")]
async fn roots_are_passed_on_only_where_the_settings_allow_it() {
    let roots = json!({"roots": [{"uri": "file:///"}]});
    for (setting, is_passed_on) in [(Value::Null, true), (false.into(), false)] {
        let site = site_with(json!({"roots": setting})).await;
        let (gateway, _) = site.gateway();
        let url = gateway.url("/mcp");
        let client =
            Legacy::open_with(&url, &site.bearer, json!({"roots": {}, "sampling": {}})).await;
        let response = answer(&client, &url, "roots/list", roots.clone()).await;
        assert_eq!(text(&response).contains("file:///"), is_passed_on, "{response}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_does_not_reach_the_upstream_once_the_grant_is_revoked() {
    let site = site_with(json!({"protocol": "legacy"})).await;
    let mut gateway = StdioGateway::start(&site);
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let mut call = json!({"name": "ask", "_meta": meta});
    let asked = gateway.request("tools/call", call.clone())["result"].take();
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    site.command("revoke --config gateway.json --grant grant.json").ok();
    (call["requestState"], call["inputResponses"]) =
        (asked["requestState"].clone(), json!({key: {"confirmed": true}}));
    let response = gateway.request("tools/call", call);
    assert!(
        text(&response).contains("revoked") && !text(&response).contains("confirmed"),
        "{response}"
    );
}
