//! The official conformance suite, through the gateway to a server on the official SDK.

use axum::Router;
use axum::extract::Request;
use custody_e2e::{Run, Site};
use custody_plumbing::http::{Pool, read_body, serve};
use serde_json::json;
use tokio::net::TcpListener;

use super::*;

/// For reading resources and for getting prompts.
const BUILT_IN_TOOLS: usize = 2;

/// The suite cannot send a credential, so this stands between it and `gateway` and adds one. A
/// request from a page on another host gets none, since the suite plays a DNS rebinding with it.
async fn start_grant_proxy(gateway: String, bearer: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let forward = move |request: Request| async move {
        let (mut head, body) = request.into_parts();
        head.uri = gateway.parse().unwrap();
        let origin = head.headers.get("origin").map(|origin| origin.to_str().unwrap());
        if origin.is_none_or(|origin| origin.starts_with("http://127.0.0.1:")) {
            head.headers.insert("x-agent-custody-grant", bearer.parse().unwrap());
        }
        let pool = Pool::new(&head.uri, None).unwrap();
        pool.send(Request::from_parts(head, read_body(body, usize::MAX).await.unwrap()))
            .await
            .unwrap()
    };
    tokio::spawn(serve(listener, Router::new().fallback(forward), None, std::future::pending()));
    url
}

/// Checks that every scenario passes, also those that the suite does not count yet.
fn assert_suite_passes(url: &str, revision: &str) {
    let mut suite = node();
    suite.arg(package("conformance")).args(["server", "--url", url, "--requirements", revision]);
    let report = suite.arg("--expected-failures").arg(peer("expected-failures.yaml")).ok();
    assert!(report.contains("✓ tools-list") && !report.contains('✗'), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_in_both_eras() {
    let mut site = Site::default();
    let upstream = |name, file| node_upstream(name, json!([peer(file)]));
    let upstreams = [upstream("fixture", "fixture.ts"), upstream("tasks", "task-fixture.ts")];
    use_upstreams(&mut site, upstreams.into());
    let listed = site.command("tools list --config gateway.json --json").ok();
    let listed: Vec<Value> = serde_json::from_str(&listed).unwrap();
    site.grant(&Vec::from_iter(listed.iter().map(|it| it["definition"]["name"].as_str().unwrap())));
    let (mut gateway, agent) = site.gateway();
    wait_for_tools(&agent, listed.len() - BUILT_IN_TOOLS).await;

    let url = start_grant_proxy(gateway.url("/mcp"), site.bearer.clone()).await;
    for revision in ["2026-07-28", "2025-11-25"] {
        assert_suite_passes(&url, revision);
    }
    assert!(gateway.terminate().success());
    assert_outside_verifier_accepts(&site, 80);
}
