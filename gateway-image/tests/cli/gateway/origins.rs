//! Tests of requests that carry an `Origin`.

use custody_e2e::{Run, Site, message};
use custody_plumbing::http::client;
use reqwest::{Method, RequestBuilder};
use serde_json::json;

const APP: &str = "https://app.example.com";
const OTHER: &str = "https://other.example.com";

fn from_page(origin: &str, method: Method, url: &str) -> RequestBuilder {
    let client = client(None).unwrap().no_proxy().build().unwrap();
    client.request(method, url).header("origin", origin)
}

fn list(origin: &str, url: &str) -> RequestBuilder {
    let request = from_page(origin, Method::POST, url).header("mcp-method", "tools/list");
    let request = request.header("mcp-protocol-version", custody_e2e::REVISION);
    request.json(&message("tools/list", json!({})))
}

fn preflight(origin: &str, url: &str) -> RequestBuilder {
    from_page(origin, Method::OPTIONS, url).header("access-control-request-method", "POST")
}

/// The status, and the origin that may read the answer.
async fn outcome(request: RequestBuilder) -> (u16, Option<String>) {
    let response = request.send().await.unwrap();
    let reader = response.headers().get("access-control-allow-origin");
    (response.status().as_u16(), reader.map(|origin| origin.to_str().unwrap().into()))
}

#[tokio::test]
async fn a_token_counts_from_any_origin_and_only_allowed_pages_may_read_the_answer() {
    let mut site = Site::default();
    let (gateway, _) = site.gateway();
    let url = gateway.url("/mcp");
    for origin in [APP, "null", "vscode-file://vscode-app"] {
        assert_eq!(outcome(list(origin, &url).bearer_auth(&site.bearer)).await, (200, None));
        assert_eq!(outcome(list(origin, &url).bearer_auth("wrong")).await, (403, None));
        assert_eq!(outcome(preflight(origin, &url)).await, (403, None));
    }

    site.config["allowedOrigins"] = json!([APP]);
    let (gateway, _) = site.gateway();
    let url = gateway.url("/mcp");
    assert_eq!(outcome(preflight(APP, &url)).await, (204, Some(APP.into())));
    assert_eq!(outcome(preflight(OTHER, &url)).await, (403, None));
    assert_eq!(outcome(list(APP, &url).bearer_auth(&site.bearer)).await, (200, Some(APP.into())));
    assert_eq!(outcome(list(APP, &url)).await, (403, Some(APP.into())));
    assert_eq!(outcome(from_page(APP, Method::GET, &gateway.url("/health"))).await, (200, None));
}

#[tokio::test]
async fn without_a_token_only_local_and_named_pages_are_let_in() {
    let mut site = Site::default();
    site.config["upstream"] = json!({"a2a": {"url": site.shop.url("")}});
    site.config["allowedOrigins"] = json!([APP, "*"]);
    site.config["acceptUnboundGrants"] = true.into();
    let (gateway, _) =
        site.start(&mut site.command("gateway --config gateway.json --a2a --port 0"));
    let ask = |origin| {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": {}});
        from_page(origin, Method::POST, &gateway.url("/")).json(&message)
    };
    for (origin, status) in
        [(APP, 200), ("http://localhost:6274", 200), (OTHER, 403), ("null", 403)]
    {
        assert_eq!(outcome(ask(origin)).await, (status, Some(origin.into())));
    }
    assert_eq!(outcome(ask(OTHER).bearer_auth(&site.bearer)).await.0, 200);
    for header in ["authorization", "x-agent-custody-grant"] {
        for value in ["", "Bearer", "Bearer wrong"] {
            assert_eq!(outcome(ask(OTHER).header(header, value)).await.0, 403, "{header}: {value}");
        }
    }
}

#[test]
fn an_entry_that_is_no_origin_fails_the_check() {
    let mut site = Site::default();
    site.config["allowedOrigins"] = json!([format!("{APP}/chat")]);
    let checked = site.command("check --config gateway.json").finish();
    let remedy = format!("as a browser sends it; write {APP}\n");
    assert!(checked.code == 1 && checked.stdout.contains(&remedy), "{checked:?}");
}
