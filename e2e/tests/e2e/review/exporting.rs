//! Exports, and the proof that they are complete.

use std::fs;
use std::time::Duration;

use custody_e2e::manual::{self, Page};
use custody_e2e::{Run, assert_python_verifies, wait_until};
use custody_evidence::receipt::Bundle;
use custody_evidence::statement::{Event, PrunedLeaf, Statement};
use custody_evidence::{Digest, Time};
use custody_specimens::{Edit, Kind, World};

use super::*;

const VERIFY: &str = "verify export --trust trust.json";

/// Fills a receipts directory without a gateway. The entries are a minute apart.
struct ReceiptsBuilder {
    site: Site,
    world: World,
}

impl ReceiptsBuilder {
    fn new() -> Self {
        let (site, world) = (Site::default(), World::default());
        fs::create_dir(site.path("receipts")).unwrap();
        Self { site, world }
    }

    fn save(&mut self, name: &str, bundle: &Bundle) {
        self.site.write(&format!("receipts/{name}.json"), bundle.to_json().to_compact());
        self.world.now = self.world.now.plus(Duration::from_secs(60));
    }

    /// Gives the receipt's file, as both the directory and an export name it.
    fn call(&mut self, kind: Kind) -> String {
        let bundle = self.world.specimen(kind);
        let id = bundle.envelope.payload_json().unwrap()["predicate"]["receiptId"]
            .as_str()
            .unwrap()
            .to_owned();
        self.save(&id, &bundle);
        format!("receipts/{id}.json")
    }

    fn add_statement(&mut self, event: Event) {
        let statement = Statement { timestamp: self.world.now, ..Statement::now(event) };
        let bundle = self.world.append(statement.sign(&self.world.gateway));
        self.save(&format!("{}.statement", self.world.leaves.len()), &bundle);
    }

    fn export(&self, flags: &str) -> i32 {
        self.world.publish(&self.site.path(""));
        _ = fs::remove_dir_all(self.site.path("export"));
        self.site
            .run(&format!("export --receipts receipts --log log.jsonl --out export {flags}"))
            .code
    }
}

#[test]
fn a_removed_added_or_altered_receipt_is_named() {
    let mut builder = ReceiptsBuilder::new();
    builder.add_statement(Event::Policy { text: "// rules".into() });
    let files = [Kind::Executed; 9].map(|kind| builder.call(kind));
    let (outside, inside) = (&files[0], &files[4]);
    let exported = format!("export/{inside}");
    let bundle = custody_specimens::json(&builder.site.read(inside));
    let signed_again = builder.world.edited(&bundle, &Edit::Predicate("model.id", r#""other""#));
    let (site, period) = (&builder.site, "--from 2026-10-01T09:04:00Z --to 2026-10-01T09:06:30Z");
    let after = |change: &dyn Fn(), findings: &[&str]| {
        assert_eq!(builder.export(period), 0);
        assert_exits(
            site,
            VERIFY,
            0,
            &[
                "5 receipts",
                "from 2026-10-01T09:03:00.000Z to 2026-10-01T09:07:00.000Z",
                "AND COMPLETE, BUT UNWITNESSED",
            ],
        );
        change();
        assert_exits(site, VERIFY, 1, findings);
    };
    let remove = || fs::remove_file(site.path(&exported)).unwrap();
    let rewrite =
        |name: &str, change: &dyn Fn(String) -> String| site.write(name, change(site.read(name)));
    let hash = Bundle::from_json(&bundle).unwrap().envelope.leaf_hash().to_string();

    after(&remove, &[&format!("REMOVED     {inside}")]);
    after(
        &|| site.write(&format!("export/{outside}"), site.read(outside)),
        &[&format!("ADDED       {outside}")],
    );
    after(
        &|| site.write(&exported, signed_again.to_compact()),
        &[&format!("ALTERED     {inside}")],
    );
    after(&|| rewrite(&exported, &|text| text[..99].into()), &[&format!("UNREADABLE  {inside}")]);
    after(
        &|| rewrite("export/summary.csv", &|text| text.replace("executed", "denied")),
        &["FAIL  summary matches"],
    );
    after(
        &|| site.write(&format!("export/policies/{}.cedar", Digest::of("// rules")), ""),
        &["ALTERED     policies/"],
    );
    after(
        &|| fs::remove_file(site.path("export/checkpoints/older.json")).unwrap(),
        &["FAIL  checkpoints span"],
    );
    let covered_up = || {
        remove();
        rewrite("export/leaves.jsonl", &|text| {
            text.split_inclusive('\n').filter(|line| !line.contains(&hash)).collect()
        });
    };
    after(&covered_up, &["UNACCOUNTED leaf 5", "FAIL  leaves hash to the checkpoints"]);

    assert_eq!(builder.export(period), 0);
    for demand in ["--from 2026-10-01T09:03:00Z", "--to 2026-10-01T09:08:00Z"] {
        assert_exits(
            site,
            &format!("{VERIFY} {demand}"),
            1,
            &["FAIL  checkpoints span the period"],
        );
    }
    let witnessed = format!("{VERIFY} --witness-key upstream.pub");
    assert_exits(site, &witnessed, 1, &["FAIL  newer tree head covered by a witness"]);
}

#[test]
fn a_receipt_that_the_store_lost_needs_a_tombstone() {
    let mut builder = ReceiptsBuilder::new();
    let files = [Kind::Executed; 3].map(|kind| builder.call(kind));
    fs::remove_file(builder.site.path(&files[1])).unwrap();
    assert_eq!(builder.export(""), 1);
    assert_exits(
        &builder.site,
        VERIFY,
        1,
        &["UNACCOUNTED leaf 1", "PASS  leaves hash to the checkpoints"],
    );
    let leaves = vec![PrunedLeaf { index: 1, hash: builder.world.leaves[1] }];
    builder.add_statement(Event::Pruning { leaves, reason: "erasure".into() });
    assert_eq!(builder.export("--to 2026-10-01T09:01:30Z"), 0);
    assert_exits(&builder.site, VERIFY, 0, &["1 pruned"]);
}

#[test]
fn a_call_after_its_grants_revocation_is_named_and_a_denial_is_not() {
    let mut builder = ReceiptsBuilder::new();
    builder.call(Kind::Executed);
    let grant_digest = Digest::of(builder.world.grant.payload());
    builder.add_statement(Event::Revocation { grant_digest, resource: None, reason: None });
    builder.call(Kind::Denied);
    assert_eq!(builder.export(""), 0);
    assert_exits(&builder.site, VERIFY, 0, &["PASS  no call after its grant's revocation"]);
    let late = builder.call(Kind::Executed);
    assert_eq!(builder.export("--from 2026-10-01T09:03:00Z"), 0);
    assert_exits(&builder.site, VERIFY, 1, &[&format!("REVOKED     {late}")]);
}

#[tokio::test]
async fn the_documented_export_of_a_quarter_is_witnessed_and_complete() {
    let mut site = site_with_lookup();
    site.config["precommit"] = json!([REFUND]);
    let (log, witness) = start_log_and_witness(&mut site);
    let (_gateway, agent) = site.gateway();
    let (earlier, _) = (refund(&agent, "cust_123", 1).await, refund(&agent, "cust_123", 2).await);
    let from = Time::now().plus(Duration::from_millis(1));
    wait_until("the period has begun", || (Time::now() > from).then_some(()));
    let within = [refund(&agent, "cust_123", 3).await, refund(&agent, "cust_123", 100_001).await];
    let to = Time::now();

    let page = Page::read("docs/auditing.md");
    let output = wait_until("the witness has caught up", || {
        let mut shell = manual::shell();
        shell.args(["-ec", &page.script("Export a quarter").text]).current_dir(site.path(""));
        let run = shell
            .env("FROM", from.to_string())
            .env("TO", to.to_string())
            .env("WITNESS", witness.url("/"))
            .finish();
        assert!(run.code == 0 || run.stderr.contains("try again"), "{run:?}");
        (run.code == 0).then_some(run.stdout)
    });
    assert_contains(
        &output,
        &["PASS  newer tree head covered by a witness", "RESULT: VERIFIED AND COMPLETE\n"],
    );
    assert!(!site.read("quarter/summary.csv").contains(&earlier));
    assert_python_verifies(
        &within.each_ref().map(|id| site.path(&format!("quarter/receipts/{id}.json"))),
        &site.key_flags(),
    );
    let asked = format!("--log-url {} --witness-url {}", log.url("/"), witness.url("/"));
    assert_exits(
        &site,
        &format!("verify receipts/{earlier}.json --trust trust.json {asked}"),
        0,
        &["PASS  tree head covered by a witness"],
    );
}

#[tokio::test]
async fn a_later_erasure_leaves_a_witnessed_export_complete() {
    let mut site = site_with_lookup();
    site.config["precommit"] = json!([REFUND]);
    let (_log, witness) = start_log_and_witness(&mut site);
    let (mut gateway, agent) = site.gateway();
    let (erased, to) = (refund(&agent, "cust_999", 1).await, Time::now());
    wait_until("the period has ended", || (Time::now() > to).then_some(()));
    refund(&agent, "cust_123", 1).await;
    gateway.terminate();
    site.ok("prune --config gateway.json --customer cust_999 --reason erasure");
    let export = format!("export --config gateway.json --to {to} --out export");
    assert_exits(&site, &export, 2, &["waits for the log"]);
    let (_gateway, export) =
        (site.gateway(), format!("{export} --witness-url {}", witness.url("/")));
    wait_until("the tombstone is witnessed", || (site.run(&export).code == 0).then_some(()));
    assert_exits(&site, VERIFY, 0, &["2 pruned", "AND COMPLETE"]);
    assert!(!site.read("export/summary.csv").contains(&erased));
}

#[test]
fn a_tombstone_from_a_tree_that_no_witness_saw_does_not_count() {
    let mut builder = ReceiptsBuilder::new();
    let files = [Kind::Executed; 3].map(|kind| builder.call(kind));
    fs::remove_file(builder.site.path(&files[1])).unwrap();
    let mut without_tombstone = World { leaves: builder.world.leaves.clone(), ..World::default() };
    without_tombstone.specimen(Kind::Executed);
    let leaves = vec![PrunedLeaf { index: 1, hash: builder.world.leaves[1] }];
    builder.add_statement(Event::Pruning { leaves, reason: "erasure".into() });
    assert_eq!(builder.export("--to 2026-10-01T09:01:30Z"), 0);
    let witness = builder.site.key("witness");
    for (seen, code, words) in [
        (&builder.world, 0, "1 pruned"),
        (&without_tombstone, 1, "pruning.json: tombstone covered by a witness"),
    ] {
        let mut envelope = seen.head().sign(&seen.log);
        envelope.countersign(&witness);
        let proof = seen.options().log.unwrap().consistency_at(3, 4);
        let checkpoint = json!({"envelope": envelope, "proof": proof, "covers": {"4": []}});
        builder.site.write("export/checkpoints/witness-1.json", checkpoint.to_string());
        let verify = format!("{VERIFY} --witness-key witness.pub");
        assert_exits(&builder.site, &verify, code, &["PASS  newer tree head covered", words]);
    }
}
