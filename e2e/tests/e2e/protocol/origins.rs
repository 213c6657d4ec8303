//! A gateway that web pages use, in a real browser.

use std::future::pending;

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use custody_e2e::{Run, Site, free_port};
use custody_plumbing::http::serve;
use serde_json::json;
use tokio::net::TcpListener;

#[tokio::test(flavor = "multi_thread")]
async fn chromium_lets_only_an_allowed_page_find_the_sign_in_and_call_tools() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let page_port = listener.local_addr().unwrap().port();
    let pages = Router::new().route("/", get(Html("<title>Application</title>")));
    tokio::spawn(serve(listener, pages, None, pending()));

    let (mut site, port) = (Site::default(), free_port());
    let url = format!("http://127.0.0.1:{port}");
    site.config["allowedOrigins"] = json!([format!("http://app.test:{page_port}")]);
    site.config["publicUrl"] = url.as_str().into();
    site.config["oidc"] = json!({"issuer": format!("http://127.0.0.1:{page_port}")});
    let command = format!("gateway --config gateway.json --http --port {port}");
    let _gateway = site.start(&mut site.command(&command));

    let mut browser = custody_e2e::node("browser/origins.ts");
    browser.args([&url, &site.bearer, &page_port.to_string()]).ok();
    let refunds = site.reached_shop("stripe.refund").await;
    let amounts: Vec<_> = refunds.iter().map(|refund| &refund["args"]["amount"]).collect();
    assert_eq!(amounts, [1, 3]);
}
