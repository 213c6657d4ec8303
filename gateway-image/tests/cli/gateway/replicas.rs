//! A legacy client whose requests are spread over two gateways with one store.

use custody_e2e::{Run, Site, eventually};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::legacy::{Legacy, next, text};
use super::mock::Mock;
use super::{REFUND, refund};

#[tokio::test]
async fn a_cancellation_on_another_replica_stops_only_the_call_that_it_means() {
    let mut site = Site::default();
    let ((first, _), (second, _)) = (site.gateway(), site.gateway());
    let (here, there) = (first.url("/mcp"), second.url("/mcp"));
    let client = Legacy::open(&here, &site.bearer).await;
    let stranger = client.stranger(&mut site);
    let start = async |delay_ms: u32| {
        let earlier = site.reached_shop(REFUND).await.len();
        let (client, url) = (client.clone(), here.clone());
        let refund = json!({"customer_id": "cust_123", "amount": 1, "delay_ms": delay_ms});
        let call =
            tokio::spawn(async move { next(&mut client.call(&url, REFUND, refund).await).await });
        let has_it = async || (site.reached_shop(REFUND).await.len() > earlier).then_some(());
        eventually("the shop has the call", has_it).await;
        async move || call.await.unwrap()
    };

    // From before the call, from another agent, and from another session.
    client.cancel(&there).await;
    let spared = start(2500).await;
    stranger.cancel(&there).await;
    Legacy::open(&there, &client.bearer).await.cancel(&there).await;
    let spared = spared().await;
    assert_ne!(spared["result"]["isError"], true, "{spared}");

    let doomed = start(60_000).await;
    client.cancel(&there).await;
    let doomed = doomed().await;
    assert!(text(&doomed).contains("the caller cancelled the call"), "{doomed}");
    let receipt = doomed["result"]["_meta"]["agent-custody/receipt"].as_str().unwrap();
    assert_eq!(site.receipt(receipt)["execution"]["outcome"], "unknown");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_on_another_replica_reaches_the_call_that_asked() {
    let mut site = Site::default();
    Mock::join(&mut site).await;
    let ((first, _), (second, _)) = (site.gateway(), site.gateway());
    let (here, there) = (first.url("/mcp"), second.url("/mcp"));
    let client = Legacy::open(&here, &site.bearer).await;
    let stranger = client.stranger(&mut site);
    let questions = json!({"q": {"method": "elicitation/create", "params": {"message": "Who?"}}});
    let asking = json!({"resultType": "input_required", "inputRequests": questions}).to_string();
    let ask = async || {
        let mut call = client.call(&here, "echo", json!({"result": asking})).await;
        (next(&mut call).await["id"].take(), call)
    };

    let (id, mut call) = ask().await;
    let answer = |name: &str| json!({"id": id, "result": {"content": {"name": name}}});
    let large = client.post(&there, answer(&"x".repeat(300_000))).await;
    assert!(large.text().await.unwrap().contains("262144 bytes"));
    stranger.post(&there, answer("Eve")).await;
    assert_eq!(client.post(&there, answer("Ada")).await.status(), StatusCode::ACCEPTED);
    let seen: Value = serde_json::from_str(text(&next(&mut call).await)).unwrap();
    assert_eq!(seen["responses"]["q"]["content"]["name"], "Ada");

    let (id, mut call) = ask().await;
    client.post(&there, json!({"id": id, "error": {"code": 1, "message": "busy"}})).await;
    assert!(text(&next(&mut call).await).contains("busy"));
    let unasked = client.post(&there, json!({"id": 7, "result": {}})).await;
    assert_eq!(unasked.status(), StatusCode::BAD_REQUEST);
}

#[tokio::test]
async fn a_revocation_fails_the_next_request_of_a_session_on_every_replica() {
    let site = Site::default();
    let gateways = [site.gateway().0, site.gateway().0];
    let client = Legacy::open(&gateways[0].url("/mcp"), &site.bearer).await;
    let assert_all_answer = async |status: u16| {
        for gateway in &gateways {
            assert_eq!(client.call(&gateway.url("/mcp"), REFUND, refund(1)).await.status(), status);
        }
    };
    assert_all_answer(200).await;
    site.command("revoke --config gateway.json --grant grant.json").ok();
    assert_all_answer(403).await;
    assert_eq!(site.reached_shop(REFUND).await.len(), 2);
}
