//! Listing and finding calls in each kind of source.

use custody_e2e::{Server, wait_until};
use serde_json::{Value, json};

use super::*;

fn ids(site: &Site, flags: &str) -> Vec<String> {
    let rows: Vec<Value> =
        serde_json::from_str(&site.ok(&format!("receipts list -o json {flags}"))).unwrap();
    rows.iter().map(|row| row["receiptId"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn every_kind_of_source_gives_the_same_answers() {
    let site = site_with_lookup();
    let (mut gateway, agent) = site.gateway();
    let answer = agent.call(REFUND, json!({"customer_id": "cust_123", "amount": 5})).await;
    let transaction =
        serde_json::from_str::<Value>(answer.text()).unwrap()["id"].as_str().unwrap().to_owned();
    let (allowed, denied) = (answer.receipt(), &*refund(&agent, "cust_999", 100_001).await);
    gateway.terminate();
    site.ok("export --config gateway.json --out export");
    for source in [
        "--receipts receipts",
        "--store receipts/store",
        "--config gateway.json",
        "--export export",
    ] {
        for (filter, expected) in [
            ("--agent support-agent --principal user_456 --from 1h", &[denied, allowed][..]),
            ("--status denied", &[denied]),
            ("--limit 1", &[denied]),
            ("--customer cust_123", &[allowed]),
            (&format!("--transaction {transaction} --tool {REFUND}"), &[allowed]),
            ("--customer cust_12", &[]),
            ("--to 2020-01-01", &[]),
        ] {
            assert_eq!(ids(&site, &format!("{source} {filter}")), expected, "{source} {filter}");
        }
        assert_eq!(
            site.ok(&format!("receipts get {allowed} {source}")),
            site.read(&format!("receipts/{allowed}.json"))
        );
        assert_exits(
            &site,
            &format!("explain {denied} {source} --trust trust.json"),
            0,
            &["refund-limit (policy1)", "VERIFIED, "],
        );
    }
}

#[tokio::test]
async fn running_pending_and_unanswered_calls_are_listed_and_followed() {
    let mut site = site_with_lookup();
    let mut log = Server::start(&mut site.use_remote_log());
    let (mut gateway, agent) = site.gateway();
    let first = refund(&agent, "cust_123", 1).await;
    let mut follower =
        Server::spawn(&mut site.command("receipts list --follow --config gateway.json"));
    follower.wait_for_output(&first);
    log.kill();
    let pending = refund(&agent, "cust_123", 2).await;
    follower.wait_for_output(&pending);
    assert_exits(
        &site,
        "receipts list --receipts receipts",
        0,
        &[&pending, "executed (log pending)"],
    );
    assert_exits(
        &site,
        &format!("receipts get {pending} --receipts receipts"),
        2,
        &["waits for the log"],
    );

    let slow = json!({"name": REFUND, "arguments": {"customer_id": "cust_123", "amount": 3, "delay_ms": 60_000}});
    tokio::spawn(async move { agent.request("tools/call", slow).await });
    let shows =
        |words| site.ok("receipts list --config gateway.json").contains(words).then_some(());
    custody_e2e::eventually("the call is running", async || shows("running")).await;
    gateway.kill();
    let _restarted = site.gateway();
    wait_until("it has a receipt", || shows("error (outcome unknown"));
}

#[tokio::test]
async fn bad_files_are_named_and_hostile_text_stays_text() {
    let (mut site, mut claims) = (site_with_lookup(), Site::claims(&[REFUND]));
    claims.agent = HOSTILE.to_owned();
    site.grant_claims(claims);
    let (_gateway, agent) = site.gateway();
    let valid = refund(&agent, "cust_123", 1).await;
    agent.call("unknown", json!({})).await;
    assert_exits(
        &site,
        "verify receipts --trust trust.json",
        0,
        &["2 receipts", "RESULT: VERIFIED\n"],
    );
    assert_exits(&site, "verify receipts/store --trust trust.json", 0, &["RESULT: VERIFIED\n"]);
    let (text, other) = (site.read(&format!("receipts/{valid}.json")), uuid::Uuid::new_v4());
    site.write("receipts/cut.json", &text[..200]);
    site.write("receipts/package.json", "{}");
    let listed = site.run("receipts list --receipts receipts");
    assert_contains(&listed.stderr, &["2 file(s)", "cut.json", "package.json"]);
    assert!(
        listed.code == 0 && listed.stdout.lines().count() == 3 && !listed.stdout.contains('\u{1b}'),
        "{listed:?}"
    );
    assert_contains(&site.ok("receipts list --receipts receipts -o csv"), &[",'=1+1\\u{1b}"]);

    site.write(&format!("receipts/{other}.json"), text);
    let misnamed = format!("FAILED      {other}.json: receipt matches its file name");
    assert_exits(
        &site,
        "verify receipts --trust trust.json",
        1,
        &["UNREADABLE  cut.json", "UNREADABLE  package.json", &misnamed],
    );
}
