//! The commands `explain`, `blast` and `policy simulate`, and case files.

use custody_specimens::World;
use serde_json::Value;

use super::*;

#[tokio::test]
async fn a_denial_is_explained_by_its_rule_and_the_values_that_it_read() {
    let site = site_with_lookup();
    let (_gateway, agent) = site.gateway();
    let denied = refund(&agent, "cust_123", 100_001).await;
    let explain = format!("explain --receipt {denied} --receipts receipts");
    let answers = site.ok(&format!("{explain} --trust trust.json --out pack.json --sign log.key"));
    assert_eq!(answers.lines().count(), 10);
    assert_contains(
        &answers,
        &[
            "forbidden by refund-limit",
            "context.args.amount = 100001",
            "customer from customer.lookup",
        ],
    );
    assert_exits(&site, &explain, 0, &["not checked"]);
    assert_exits(
        &site,
        &format!("{explain} --issuer-key log.pub"),
        1,
        &["NOT VERIFIED: receipt signature"],
    );
    assert_exits(
        &site,
        "explain --verify pack.json --key log.pub --trust trust.json",
        0,
        &["verifies"],
    );
    assert_exits(
        &site,
        "explain --verify pack.json --key gateway.pub",
        1,
        &["FAIL  pack signature"],
    );
}

#[tokio::test]
async fn a_case_file_fails_once_its_page_or_its_answers_are_changed() {
    let site = site_with_lookup();
    let (_gateway, agent) = site.gateway();
    let args = json!({"customer_id": "cust_123", "amount": 4321, "note": HOSTILE});
    let id = agent.call(REFUND, args).await.receipt().to_owned();
    for file in ["case.html", "case.json"] {
        site.ok(&format!("review --receipts receipts --trust trust.json --case {id} --out {file}"));
        let (check, text) = (format!("review --verify-case {file}"), site.read(file));
        assert_exits(&site, &format!("{check} --trust trust.json"), 0, &["WHAT IT DID", "4321"]);
        assert_exits(&site, &format!("{check} --issuer-key log.pub"), 1, &["NOT VERIFIED"]);
        site.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_exits(&site, &check, 0, &["the file's own keys"]);
        site.write(file, text.replace(":4321,", ":1,").replace(": 4321,", ": 1,"));
        assert_exits(&site, &check, 1, &["FAIL  ten answers match", "4321"]);
    }
    assert_exits(&site, "review --verify-case trust.json", 1, &["FAIL  case file structure"]);
}

#[tokio::test]
async fn a_simulation_groups_the_changes_and_says_what_it_could_not_replay() {
    let site = site_with_lookup();
    let (_gateway, agent) = site.gateway();
    let mut ids = Vec::new();
    for (customer, amount) in
        [("cust_123", 5), ("cust_999", 5), ("cust_999", 6), ("cust_123", 100_001)]
    {
        ids.push(refund(&agent, customer, amount).await);
    }
    site.write("new.cedar", r#"@id("verified") permit (principal, action, resource) when { context.facts.customer.verified };"#);
    let simulate = "policy simulate --policy new.cedar --receipts receipts --trust trust.json --out report.json";
    assert_exits(&site, simulate, 0, &["3 change, 1 do not", "RESULT: COMPLETE"]);
    let groups = json!([
        {"tool": REFUND, "reason": "allow -> deny: no permit policy matched", "receiptIds": ids[1..3]},
        {"tool": REFUND, "reason": "deny -> allow: verified", "receiptIds": ids[3..]},
    ]);
    assert_eq!(serde_json::from_str::<Value>(&site.read("report.json")).unwrap()["groups"], groups);
    agent.call("refund.status", json!({})).await;
    assert_exits(
        &site,
        simulate,
        1,
        &["refused before the policy was asked", "RESULT: INCOMPLETE"],
    );
}

#[test]
fn a_signed_in_callers_receipt_is_skipped_only_if_a_rule_reads_the_groups() {
    let (site, mut world) = (Site::default(), World::default());
    let caller =
        custody_specimens::json(r#"{"id": "ann", "kind": "oidc", "provenance": "attested"}"#);
    let call = world.call(REFUND, &custody_specimens::json("{}")).with("caller", caller);
    let bundle = world.issue(&call.with("execution", World::executed(World::result(""))));
    std::fs::create_dir(site.path("receipts")).unwrap();
    site.write("receipts/call.json", bundle.to_json().to_pretty());
    site.write("trust.json", world.trust().to_file());
    let simulate = "policy simulate --policy new.cedar --receipts receipts --trust trust.json";
    site.write("new.cedar", "// No groups here.\npermit (principal, action, resource);");
    assert_exits(&site, simulate, 0, &["1 of 1 call(s) replayed", "RESULT: COMPLETE\n"]);
    site.write(
        "new.cedar",
        "permit (principal, action, resource) when { context.caller has groups };",
    );
    assert_exits(&site, simulate, 1, &["reads its caller's groups"]);
}

#[test]
fn a_wrong_fact_is_followed_through_calls_and_the_beliefs_that_they_wrote() {
    let (site, mut world) = (Site::default(), World::default());
    std::fs::create_dir(site.path("receipts")).unwrap();
    let [wrote, derived, acted, unrelated] = [&[][..], &["f1"], &["f2"], &["f9"]].map(|shown| {
        let mut call = world.call(REFUND, &custody_specimens::json("{}"));
        call.child("consumed").insert("factIds", shown.to_vec());
        let id = call["receiptId"].as_str().unwrap().to_owned();
        let bundle = world.issue(&call.with("execution", World::executed(World::result(""))));
        site.write(&format!("receipts/{id}.json"), bundle.to_json().to_pretty());
        id
    });
    let fact = |id, receipt: &str| json!({"factId": id, "subject": "cust_1", "predicate": "tier", "value": id, "source": {"receiptId": receipt}});
    let events = [
        json!({"kind": "assert", "fact": fact("f1", &wrote), "supersedes": null}),
        json!({"kind": "assert", "fact": fact("f2", &derived)}),
        json!({"kind": "assert", "fact": fact("f3", &acted)}),
        json!({"kind": "assert", "fact": fact("f4", &unrelated), "supersedes": "f3"}),
        json!({"kind": "retract", "factId": "f1"}),
    ];
    let ledger = events.map(|event| format!("{event}\r\n")).concat();
    site.write("ledger.jsonl", &ledger);
    let sources = "--ledger ledger.jsonl --receipts receipts";
    let blast: Value =
        serde_json::from_str(&site.ok(&format!("blast --fact f1 {sources} --json"))).unwrap();
    let each = |list: &str, field: &str| {
        Value::from_iter(blast[list].as_array().unwrap().iter().map(|item| item[field].clone()))
    };
    assert_eq!(each("receipts", "receiptId"), json!([derived, acted]));
    assert_eq!(
        (each("derivedFacts", "factId"), each("stillBelieved", "factId")),
        (json!(["f2", "f3"]), json!(["f2"]))
    );
    assert_exits(
        &site,
        &format!("explain {wrote} {sources}"),
        0,
        &[&acted, "still believed: f2 (cust_1 tier"],
    );
    assert_exits(&site, &format!("blast --fact f7 {sources}"), 1, &["no fact f7"]);

    site.write("ledger.jsonl", ledger + "{\"kind\": \"ass");
    assert_exits(
        &site,
        &format!("blast --fact f1 {sources}"),
        1,
        &["line 6", "RESULT: INCOMPLETE"],
    );
    std::fs::remove_file(site.path(&format!("receipts/{wrote}.json"))).unwrap();
    assert_exits(&site, &format!("explain {derived} {sources}"), 1, &["MISSING", &wrote]);
}
