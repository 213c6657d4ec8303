//! Private evidence through a real gateway.

use custody_e2e::{Run, Site};
use custody_specimens::CAPTURE_KEY;
use serde_json::{Value, json};

const NEW_KEY: &str = "qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqo=";
const KEYS: &str = "--issuer-key gateway.pub --principal-key principal.pub";

fn private_site(mode: &str) -> Site {
    let mut site = Site::default();
    site.config["capture"] = json!({"*": {"args": {"mode": mode, "clear": ["amount"]}}});
    site.config["captureKeyEnv"] = json!("CAPTURE_KEY");
    site.config["precommit"] = json!(["stripe.refund"]);
    site.config["facts"] = json!([{
        "name": "customer", "tool": "customer.lookup", "forTools": ["stripe.refund"],
        "args": {"customer_id": "$args.customer_id"},
    }]);
    site
}

/// Makes one refund under the capture `key`, and gives its receipt's path.
async fn refund(site: &Site, key: &str) -> String {
    let (_gateway, agent) = site.start(site.gateway_command().env("CAPTURE_KEY", key));
    let answer = agent.call("stripe.refund", json!({"amount": 5, "customer_id": "cust_123"})).await;
    assert!(!answer.is_error(), "{}", answer.text());
    format!("receipts/{}.json", answer.receipt())
}

#[tokio::test]
async fn old_and_new_capture_keys_verify_and_reveal_their_receipts() {
    let site = private_site("encrypted");
    let receipts = [refund(&site, CAPTURE_KEY).await, refund(&site, NEW_KEY).await];
    let run =
        |line: String| site.command(&line).env("OLD", CAPTURE_KEY).env("NEW", NEW_KEY).finish();
    let both = "--capture-key-env NEW --capture-key-env OLD";
    for receipt in &receipts {
        let committed = run(format!("verify {receipt} {KEYS}"));
        assert!(committed.code == 0 && committed.stdout.contains("committed, not recomputed"));
        assert_eq!(
            run(format!("reveal {receipt} --issuer-key gateway.pub {both} --out shown.json")).code,
            0
        );
        for flags_that_open in [both, "--disclose shown.json"] {
            let opened = run(format!("verify {receipt} {KEYS} {flags_that_open}"));
            assert!(opened.code == 0 && opened.stdout.contains("cust_123"), "{opened:?}");
            assert!(!opened.stdout.contains("committed,"), "{opened:?}");
        }
    }
    assert_eq!(run(format!("verify {} {KEYS} --capture-key-env NEW", receipts[0])).code, 1);
    let untrusted = run(format!("reveal {} --issuer-key log.pub {both}", receipts[0]));
    assert_eq!((untrusted.code, untrusted.stdout.as_str()), (1, ""));
}

#[tokio::test]
async fn a_digest_is_disclosed_by_its_salt_and_whoever_holds_the_value() {
    let site = private_site("digest");
    let receipt = refund(&site, CAPTURE_KEY).await;
    let salts = site.command(&format!("reveal {receipt} {KEYS} --include-salts")).ok();
    let mut stored =
        site.command(&format!("reveal {receipt} {KEYS} --include-salts --config gateway.json"));
    assert_eq!(stored.ok(), salts);
    let salts: Value = serde_json::from_str(&salts).unwrap();
    let mut disclosure = json!({"receiptId": salts["receiptId"], "request": salts["request"]});
    for (customer, code) in [(None, 1), (Some("cust_999"), 1), (Some("cust_123"), 0)] {
        if let Some(customer) = customer {
            disclosure["request"]["args"]["$rest"]["value"] = json!({"customer_id": customer});
        }
        site.write("shown.json", disclosure.to_string());
        assert_eq!(
            site.command(&format!("verify {receipt} {KEYS} --disclose shown.json")).finish().code,
            code
        );
    }
}

#[tokio::test]
async fn a_private_call_is_replayed_and_explained_only_with_its_key() {
    let site = private_site("encrypted");
    let receipt = refund(&site, CAPTURE_KEY).await;
    let id = receipt.trim_start_matches("receipts/").trim_end_matches(".json");
    let run = |line: String| site.command(&line).env("KEY", CAPTURE_KEY).finish();
    for (flags_that_open, opens) in [("", false), ("--capture-key-env KEY", true)] {
        let flags = format!("--receipts receipts {KEYS} {flags_that_open}");
        let replayed = run(format!("policy simulate --policy policy.cedar {flags}"));
        assert_eq!(replayed.code, i32::from(!opens), "{replayed:?}");
        let explained = run(format!("explain {id} {flags}"));
        assert_eq!((explained.code, explained.stdout.contains("cust_123")), (0, opens));
    }
}
