//! The console and `custody revoke` announce only what the gateway has confirmed.

use custody_e2e::{Postgres, Run};
use custody_evidence::Digest;
use reqwest::Method;
use serde_json::Value;

use super::*;

const REVOKE: &str = "revoke --config gateway.json --grant grant.json";

async fn send(console: &Server, method: Method, path: &str, body: Value) -> (u16, Value) {
    let client = custody_plumbing::http::client(None).unwrap().no_proxy().build().unwrap();
    let request = client.request(method, console.url(path)).bearer_auth(TOKEN).json(&body);
    let answer = request.send().await.unwrap();
    (answer.status().as_u16(), answer.json().await.unwrap())
}

async fn save(site: &Site, console: &Server, limit: u32) -> (u16, Value) {
    let text =
        format!("permit (principal, action, resource) when {{ context.args.amount < {limit} }};");
    let body = json!({"text": text, "expectDigest": Digest::of(site.read("policy.cedar"))});
    send(console, Method::PUT, "/api/policy", body).await
}

#[tokio::test]
async fn a_policy_is_saved_only_once_the_gateway_enforces_it() {
    let mut site = site_with_lookup();
    site.write("candidate.cedar", "");
    site.config["cedar"] = json!({"candidate": "candidate.cedar"});
    let (mut gateway, agent) = site.gateway();
    let console = start_console(&site);
    assert_eq!(save(&site, &console, 10).await.1["confirmed"], true);
    assert!(agent.call(REFUND, json!({"customer_id": "cust_123", "amount": 10})).await.is_error());

    site.write("candidate.cedar", "permit (");
    let (status, refusal) = save(&site, &console, 20).await;
    assert_eq!(status, 400);
    assert_contains(&refusal.to_string(), &["cedar.candidate"]);

    // The running gateway still has the candidate that the config no longer names.
    site.unset("cedar");
    site.write("gateway.json", site.config.to_string());
    let (status, refusal) = save(&site, &console, 30).await;
    assert_eq!(status, 409);
    assert_contains(&refusal.to_string(), &["the gateway refused it", "cedar.candidate"]);

    gateway.terminate();
    let (_, unconfirmed) = save(&site, &console, 40).await;
    assert_eq!(unconfirmed["confirmed"], false);
    assert_contains(&unconfirmed.to_string(), &["no gateway is running"]);
}

#[tokio::test]
async fn validation_warns_of_what_check_does_or_says_that_it_could_not_look() {
    let mut site = site_with_lookup();
    let (_gateway, _) = site.gateway();
    let console = start_console(&site);
    let warnings = async |tool: &str| {
        let text = format!(r#"permit (principal, action == Action::"{tool}", resource);"#);
        let path = "/api/policy/validate";
        send(&console, Method::POST, path, json!({"text": text})).await.1["warnings"].to_string()
    };
    assert_eq!(warnings(REFUND).await, "[]");
    assert_contains(&warnings("stripe.refnud").await, &["which no upstream offers"]);
    site.shop.kill();
    assert_contains(&warnings(REFUND).await, &["were not compared", "is down"]);
}

#[tokio::test]
async fn a_revocation_names_the_agents_other_grant_and_refuses_one_that_is_not_the_gateways() {
    let mut site = site_with_lookup();
    let (gateway, first) = site.gateway();
    refund(&first, "cust_123", 1).await;
    site.grant(&[REFUND]);
    refund(&Agent::new(gateway.url("/mcp"), &site.bearer), "cust_123", 1).await;
    let said = ["revoked ", "the gateway has confirmed it", "can still call under the grant"];
    assert_exits(&site, REVOKE, 0, &said);

    let (console, unknown) = (start_console(&site), Digest::of("no grant"));
    let revoke = async |body| send(&console, Method::POST, "/api/grants/revoke", body).await;
    assert_eq!(revoke(json!({"grant": unknown})).await.0, 404);
    assert!(!site.read("revoked.json").contains(&unknown.to_string()));
    assert_eq!(revoke(json!({"grant": unknown, "confirm": true})).await.1["confirmed"], true);

    site.principal = site.key("stranger");
    site.grant(&[REFUND]);
    assert_exits(&site, REVOKE, 2, &["does not accept that grant"]);
}

#[tokio::test]
async fn a_revocation_that_the_running_gateway_does_not_read_is_not_announced() {
    let mut site = site_with_lookup();
    let (mut gateway, agent) = site.gateway();
    site.config["revokedGrants"] = json!("other.json");
    assert_exits(&site, REVOKE, 1, &["NOT CONFIRMED", "restart it"]);
    assert_eq!(agent.refusal().await, None);
    gateway.kill();
    assert_exits(&site, REVOKE, 0, &["already revoked", "no gateway is running"]);
}

#[tokio::test]
async fn a_gateway_on_postgres_confirms_while_it_runs() {
    let (mut site, server) = (site_with_lookup(), Postgres::start());
    site.config["store"] = json!({"postgres": {"urlEnv": "DATABASE_URL"}});
    let url = server.database("evidence");
    let (mut gateway, _) = site.start(site.gateway_command().env("DATABASE_URL", &url));
    assert_exits(&site, REVOKE, 1, &["NOT CONFIRMED", "DATABASE_URL"]);
    let revoke = || site.command(REVOKE).env("DATABASE_URL", &url).ok();
    assert_contains(&revoke(), &["the gateway has confirmed it"]);
    gateway.terminate();
    assert_contains(&revoke(), &["no gateway is running"]);
}
