//! Agreement with the `bernstein`, `agentrust-trace` and `agent-manifest` packages.

use std::process::Command;

use custody_e2e::{Run, Site, python};
use custody_evidence::trust::Trust;
use custody_evidence::{Digest, Json};
use custody_verifier::{Checks, Input, Limits, Outcome, Verdict, manifest, receipt, trace};
use serde_json::json;

use super::{TestHome, json_lines};

fn oracle(script: &str) -> Command {
    let mut command = python(&format!("bernstein/{script}"));
    command.env("DO_NOT_TRACK", "1").env("BERNSTEIN_TELEMETRY", "0");
    command
}

/// `CUSTODY_SEED` chooses other receipts.
#[test]
fn bernstein_agrees_on_fresh_and_changed_receipts() {
    let seed = std::env::var("CUSTODY_SEED").unwrap_or("1".into());
    let cases = json_lines(&oracle("receipts.py").args([&seed, "150"]).ok());
    for status in ["ok", "tampered", "malformed"] {
        assert!(
            cases.iter().filter(|case| case["status"] == status).count() > 10,
            "few are {status}"
        );
    }
    for case in cases {
        let ours = receipt::verify(
            case["receipt"].as_str().unwrap().into(),
            &Trust::default(),
            &Limits::HOSTED,
        );
        // Python calls an unusable key, signature or audit range malformed; the hosted verifier calls it invalid.
        let is_unusable = ["jwk", "JWK", "signature_b64", "audit_range"]
            .iter()
            .any(|part| case["errors"].to_string().contains(part));
        let verdict = match case["status"].as_str().unwrap() {
            "ok" => Verdict::Valid,
            "malformed" if !is_unusable => Verdict::Unverifiable,
            _ => Verdict::Invalid,
        };
        assert_eq!(ours.verdict, verdict, "{ours}\n{case}");
        // It names no row when the first one's hash profile is unknown.
        if !case["errors"].to_string().contains("unknown hash_profile") {
            assert_eq!(json!(ours.divergent_step), case["step"], "{ours}\n{case}");
        }
        if let Some(written) = case["written"].as_str() {
            assert_eq!(
                (ours.verdict, ours.receipt_sha256),
                (Verdict::Valid, Digest::of(written).to_string()),
                "{case}"
            );
        }
    }
}

fn assert_same_shape(kind: &str, check: impl Fn(Input<'_>) -> Checks) {
    let cases = json_lines(&oracle("shapes.py").arg(kind).ok());
    assert!(cases.len() > 500);
    for case in cases {
        let checks = check((&Json::from(case["document"].clone())).into());
        let is_accepted =
            checks.0.iter().any(|check| check.name == "schema" && check.outcome == Outcome::Ok);
        assert_eq!(is_accepted, case["is_taken"], "{checks}{}", case["document"]);
    }
}

#[test]
fn a_record_has_the_shape_that_its_published_schema_gives() {
    assert_same_shape("record", |input| {
        trace::verify(input, &Trust::default(), &Limits::HOSTED).checks
    });
}

#[test]
fn a_manifest_has_the_shape_that_its_published_schema_gives() {
    assert_same_shape("manifest", |input| {
        manifest::verify(input, &[], None, &Limits::HOSTED).checks
    });
}

#[test]
fn bernstein_accepts_the_receipts_of_our_hooks() {
    let home = TestHome::new();
    let receipts = ["claude-code", "codex"].map(|agent| home.session(agent));
    assert!(receipts.iter().all(|path| {
        std::fs::read_to_string(path).unwrap().contains(r#""artifact_path": "é😀.txt""#)
    }));
    assert_eq!(
        oracle("check.py").arg("receipt").arg(home.path(TestHome::SIGNER)).args(receipts).ok(),
        "accepted 2\n"
    );
}

#[tokio::test]
async fn agentrust_trace_accepts_our_trust_records() {
    let mut site = Site::default();
    for mode in ["enforce", "observe"] {
        site.config["mode"] = mode.into();
        let (_gateway, agent) = site.gateway();
        site.receipt(
            agent
                .call("stripe.refund", json!({"customer_id": "cust_123", "amount": 999_999}))
                .await
                .receipt(),
        );
    }
    let mut export = site.command("trace export --receipts receipts --key gateway.key --out records --gateway-url https://gateway.example");
    let listing = export.args(site.key_flags()).ok();
    let records =
        listing.lines().filter_map(|line| line.split(' ').next()).map(|path| site.path(path));
    assert_eq!(
        oracle("check.py").arg("record").arg(site.path("gateway.pub")).args(records).ok(),
        "accepted 2\n"
    );
}
