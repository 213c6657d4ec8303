//! The console and case pages in a real browser, and the JSON API of the console.

use std::time::Duration;

use custody_e2e::{Run, Server, fetch, node};
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::trust::Trust;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::*;

/// Makes `grant.json` a grant that a planner delegated.
fn delegate(site: &mut Site) {
    let (planner, own) = (site.key("planner"), Site::claims(&["customer.lookup", REFUND]));
    let root = Claims { agent: "planner".into(), agent_key: Some(planner.public()), ..own.clone() };
    let child =
        Credential::issue(Claims { parent: root.sign(&site.principal).ok(), ..own }, &planner)
            .unwrap();
    site.write("grant.json", child.to_file().expose());
    site.bearer = child.to_header().expose().to_owned();
}

#[tokio::test(flavor = "multi_thread")]
async fn chromium_drives_the_console_the_static_pages_and_an_offline_case() {
    let mut site = site_with_lookup();
    delegate(&mut site);
    site.key("approver");
    let rule = json!({"tool": REFUND, "when": "context.args.amount > 50000"});
    site.config["approvals"] =
        json!({"trustedKeys": ["approver.pub"], "waitSeconds": 0, "tools": [rule]});
    let (_log, witness) = start_log_and_witness(&mut site);
    let (gateway, agent) = site.gateway();
    let hostile = agent
        .call(REFUND, json!({"customer_id": "cust_123", "amount": 4242, "note": HOSTILE}))
        .await;
    for number in 1..=56 {
        // The pauses give the chart more than one bar.
        tokio::time::sleep(Duration::from_millis(number * number % 7 * 60)).await;
        match number % 7 {
            0 => _ = refund(&agent, "cust_999", 250_000).await,
            2 | 5 => _ = agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await,
            _ => _ = refund(&agent, "cust_123", 1200).await,
        }
    }
    agent.call(REFUND, json!({"customer_id": "cust_123", "amount": 75_000})).await;

    site.grant(&[REFUND]);
    let second = Agent::new(gateway.url("/mcp"), &site.bearer);
    refund(&second, "cust_123", 1).await;

    let has_countersigned = || site.path("witness/default/latest.json").exists().then_some(());
    custody_e2e::wait_until("the witness has countersigned", has_countersigned);

    let review = format!(
        "review --config gateway.json --trust trust.json --title shop/refunds --witness-url {}",
        witness.url("/")
    );
    site.ok(&format!("{review} --out pages"));
    let (pages, editor) =
        (Server::start(&mut site.command(&format!("{review} --port 0"))), start_console(&site));
    let setting = json!({
        "review": pages.url("/"), "console": editor.url("/"), "token": TOKEN,
        "directory": site.path(""), "hostile": hostile.receipt(),
        "fingerprint": Trust::parse(site.read("trust.json")).unwrap().fingerprint(),
    });
    node("browser/review.ts").arg(setting.to_string()).ok();
    site.ok("review --verify-case downloaded.case.html --trust trust.json");
    assert!(
        site.read("policy.cedar").contains("> 1000 ") && !site.read("policy.cedar").contains('\r')
    );
    for agent in [agent, second] {
        assert_eq!(agent.refusal().await.unwrap(), "delegation grant has been revoked");
    }
}

#[tokio::test]
async fn the_api_needs_the_token_and_guards_the_policy() {
    let site = site_with_lookup();
    let (_gateway, agent) = site.gateway();
    let id = refund(&agent, "cust_123", 5).await;
    assert_exits(
        &site,
        "console --config gateway.json --token-env SHOP_TOKEN",
        2,
        &["16 characters"],
    );
    let (server, client) = (
        start_console(&site),
        custody_plumbing::http::client(None).unwrap().no_proxy().build().unwrap(),
    );
    let send = async |method: Method, path: &str, token: &str, body: Value| {
        let answer = client
            .request(method, server.url(path))
            .bearer_auth(token)
            .json(&body)
            .send()
            .await
            .unwrap();
        (answer.status(), answer.json::<Value>().await.unwrap_or_default())
    };
    for path in [
        "overview",
        "policy",
        "revocations",
        "receipts?limit=1",
        &format!("receipts/{id}"),
        "audit",
    ] {
        let path = format!("/api/{path}");
        assert_eq!(send(Method::GET, &path, "wrong", json!({})).await.0, StatusCode::UNAUTHORIZED);
        assert_eq!(send(Method::GET, &path, TOKEN, json!({})).await.0, StatusCode::OK, "{path}");
    }
    assert_eq!(
        send(Method::GET, &format!("/r/{id}"), "wrong", json!({})).await.0,
        StatusCode::UNAUTHORIZED
    );
    assert!(!fetch(&server.url("/")).await.contains(&id));

    let digest = send(Method::GET, "/api/policy", TOKEN, json!({})).await.1["digest"].clone();
    for (text, confirm, status) in
        [("permit (", true, 400), ("", false, 400), ("", true, 200), ("", true, 409)]
    {
        let body = json!({"text": text, "expectDigest": digest, "confirm": confirm});
        assert_eq!(
            send(Method::PUT, "/api/policy", TOKEN, body).await.0,
            status,
            "{text:?} {confirm}"
        );
    }
    let grant = json!({"grant": site.read("grant.json")});
    assert_eq!(send(Method::POST, "/api/grants/revoke", TOKEN, grant.clone()).await.0, 200);
    let inspected = send(Method::POST, "/api/grants/inspect", TOKEN, grant).await.1;
    assert_eq!((&inspected["revoked"], &inspected["trusted"]), (&json!(true), &json!(true)));
    assert_eq!(
        send(Method::GET, "/api/audit", TOKEN, json!({})).await.1["entries"][0]["action"],
        "grant.revoke"
    );

    let review = Server::start(&mut site.command("review --receipts receipts --port 0"));
    let rebound = client.get(review.url("/")).header("host", "other.example").send().await.unwrap();
    assert_eq!(rebound.status(), StatusCode::FORBIDDEN);
}
