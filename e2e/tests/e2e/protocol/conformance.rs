//! The official conformance suite, through the gateway to a server on the official SDK.

use std::fs;

use axum::Router;
use axum::extract::Request;
use custody_e2e::{Run, Site};
use custody_plumbing::http::{Pool, read_body, serve};
use serde_json::json;
use tokio::net::TcpListener;

use super::*;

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

/// The report of a run that passed.
fn run_suite(url: &str, options: &[&str]) -> String {
    let mut suite = node();
    suite.arg(package("conformance")).args(["server", "--url", url]).args(options);
    // A few of its checks wait only half a second for an answer, which a busy machine can miss.
    let passed = (0..2).map(|_| suite.finish()).find(|run| run.code == 0);
    passed.map_or_else(|| suite.ok(), |run| run.stdout)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_in_both_eras() {
    let source = fs::read_to_string(peer("fixture.ts")).unwrap();
    let (with_tools, _) = source.split_once("const prompts").unwrap();
    let tools: Vec<_> = with_tools
        .lines()
        .filter_map(|line| line.trim().split(':').next())
        .filter(|name| name.starts_with("test_"))
        .collect();
    let mut site = Site::default();
    site.grant(&[&tools[..], &["fixture/resources.read", "fixture/prompts.get"]].concat());
    use_upstreams(&mut site, json!([node_upstream("fixture", json!([peer("fixture.ts")]))]));
    let (mut gateway, agent) = site.gateway();
    wait_for_tools(&agent, tools.len()).await;

    let url = start_grant_proxy(gateway.url("/mcp"), site.bearer.clone()).await;
    let mut reports = String::new();
    for revision in ["2026-07-28", "2025-11-25"] {
        let expected = peer(&format!("expected-failures-{revision}.yaml"));
        reports += &run_suite(
            &url,
            &["--requirements", revision, "--expected-failures", expected.to_str().unwrap()],
        );
    }
    // The suite runs these two, but does not count them yet.
    assert!(
        reports.contains("✓ http-header-validation")
            && reports.contains("✓ http-custom-header-server-validation")
    );
    assert!(gateway.terminate().success());
    assert_outside_verifier_accepts(&site, 40);
}
