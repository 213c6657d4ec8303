//! Tests of gateway receipts in the verifier and in `custody trace export`.

use std::fs;

use custody_e2e::{Run, Site};
use custody_evidence::Digest;
use serde_json::{Value, json};

use super::Verifier;
use crate::scratch::Scratch;

const EXPORT: &str = "trace export --receipts receipts --key gateway.key --out records --gateway-url https://gateway.example \
                      --issuer-key gateway.pub --principal-key principal.pub";

/// Makes one refund, and returns the name of its receipt's file.
async fn refund(site: &Site, amount: u32) -> String {
    let (_gateway, agent) = site.gateway();
    let answer =
        agent.call("stripe.refund", json!({"customer_id": "cust_123", "amount": amount})).await;
    site.receipt(answer.receipt());
    format!("receipts/{}.json", answer.receipt())
}

fn with_wrong_index(receipt: &str) -> String {
    let mut bundle: Value = serde_json::from_str(receipt).unwrap();
    bundle["inclusion"]["leafIndex"] = 99.into();
    bundle.to_string()
}

#[tokio::test]
async fn a_gateway_receipt_is_valid_only_under_pinned_keys() {
    let (scratch, site) = (Scratch::new(), Site::default());
    let (verifier, receipt) = (Verifier::start(&scratch, ""), site.read(&refund(&site, 5).await));
    let keys =
        json!({"issuer": [site.read("gateway.pub")], "principal": [site.read("principal.pub")]});
    let cases = [
        (receipt.clone(), Value::Null, "unverifiable"),
        (receipt.clone(), keys["issuer"].clone(), "unverifiable"),
        (receipt.clone(), keys["principal"].clone(), "invalid"),
        (with_wrong_index(&receipt), keys.clone(), "invalid"),
        (receipt.clone(), keys.clone(), "valid"),
    ];
    for (receipt, keys, verdict) in cases {
        let result = verifier
            .call("verify_receipt", json!({"receipt": receipt, "trusted_keys": keys}))
            .await;
        assert_eq!([&result["kind"], &result["verdict"]], ["gateway", verdict], "{result}");
    }
    let annotated = receipt.replacen('{', r#"{"comment":"approved","#, 1);
    let explained =
        verifier.call("explain_receipt", json!({"receipt": annotated, "trusted_keys": keys})).await;
    for words in [
        r#""support-agent" called "stripe.refund""#,
        "one of the pinned keys",
        "does not cover: comment.",
    ] {
        assert!(explained["explanation"].as_str().unwrap().contains(words), "{explained}");
    }
}

#[tokio::test]
async fn export_gives_a_record_for_each_mode_that_binds_its_receipts() {
    let mut site = Site::default();
    site.config["precommit"] = json!(["stripe.refund"]);
    refund(&site, 5).await;
    refund(&site, 999_999).await;
    site.config["mode"] = "observe".into();
    refund(&site, 5).await;

    let listing = site.command(EXPORT).ok();
    let summaries = listing.lines().map(|line| {
        let path = line.split(' ').next().unwrap();
        site.command(&format!("trace verify {path} --issuer-key gateway.pub")).ok();
        let record: Value = serde_json::from_str(&site.read(path)).unwrap();
        let digest =
            |part| format!("sha256:{}", Digest::of(site.read(&path.replace(".trace.", part))));
        assert_eq!(record["tool_transcript"]["hash"], digest(".transcript."));
        assert_eq!(record["references"][0]["digest"], digest(".receipts."));
        assert_eq!(
            record["policy"]["bundle_hash"],
            format!("sha256:{}", Digest::of(site.read("policy.cedar")))
        );
        assert_eq!(record["subject"], "spiffe://gateway.example/agent/support-agent");
        json!([record["policy"]["enforcement_mode"], record["tool_transcript"]["call_count"]])
    });
    assert_eq!(summaries.collect::<Value>(), json!([["advisory", 1], ["enforce", 2]]));
}

#[tokio::test]
async fn one_receipt_that_does_not_verify_stops_an_export() {
    let site = Site::default();
    refund(&site, 5).await;
    let second = refund(&site, 6).await;
    site.write(&second, with_wrong_index(&site.read(&second)));
    let run = site.command(EXPORT).finish();
    assert!(run.code == 1 && run.stdout.contains("does not verify"), "{run:?}");
    assert!(!fs::exists(site.path("records")).unwrap());
}
