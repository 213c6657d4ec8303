//! The procedures of docs/operations.md, run as they are written.

mod rollbacks;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use custody_e2e::files_holding;

use custody_e2e::manual::{self, Page};
use custody_e2e::{Run, S3, Server, assert_python_verifies, eventually, installed};
use custody_evidence::receipt::Bundle;
use custody_evidence::statement::{Event, Statement};
use custody_store::{Filter, Kind, Location, Order, Query, Reader, Records};
use serde_json::json;
use uuid::Uuid;

use super::payment_site::{
    APPROVAL, OPERATION, PaymentSite, REFUND, assert_refused, params, pay, refund,
};

/// The commands under a heading, to be run in the site's directory.
fn procedure(site: &PaymentSite, heading: &str) -> Command {
    let (like, mut shell) = (site.command(""), manual::shell());
    shell.envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(["-euc", &Page::read("docs/operations.md").script(heading).text]);
    shell.current_dir(site.path(""));
    shell
}

/// The bundles that the reference's script prints for the site's `object.zst`.
fn opened_as_the_reference_says(site: &PaymentSite) -> Vec<Bundle> {
    let page = Page::read("docs/reference/operations.md");
    let program = page.blocks.iter().find(|block| block.mark("file") == Some("bundles.py"));
    site.write("bundles.py", &program.unwrap().text);
    let script = format!("PATH=$ZSTD:$PATH\n{}", page.script("The format of an archive").text);
    let mut shell = manual::shell();
    shell.args(["-euc", &script]).env("ZSTD", installed("zstd/usr/bin")).current_dir(site.path(""));
    shell.ok().lines().map(|line| Bundle::parse(line).unwrap()).collect()
}

/// Checks that each leaf is in the store or under one of its tombstones, and counts the latter.
async fn pruned_leaves(site: &PaymentSite) -> usize {
    let store = Reader::open(&site.location()).await.unwrap();
    let query =
        Query { filter: Filter::default(), order: Order::OldestFirst, cursor: None, limit: 999 };
    let entries = eventually("all is logged", async || {
        let entries = store.page(&query).await.unwrap().entries;
        entries.iter().all(|entry| entry.proof.is_some()).then_some(entries)
    })
    .await;
    let mut leaves: BTreeSet<_> =
        entries.iter().map(|it| it.proof.as_ref().unwrap().inclusion.leaf_index).collect();
    for entry in entries.iter().filter(|entry| entry.kind == Kind::Pruning) {
        let Event::Pruning { leaves: gone, .. } = Statement::read(&entry.envelope).unwrap().event
        else {
            panic!()
        };
        assert!(gone.iter().all(|leaf| leaves.insert(leaf.index)));
    }
    assert!(leaves.iter().copied().eq(0..leaves.len() as u64), "{leaves:?}");
    leaves.len() - entries.len()
}

#[tokio::test]
async fn an_erasure_leaves_no_trace_of_the_customer_and_a_tombstone_for_each_leaf() {
    // A frame may take the `cust` of `cust_999` from its dictionary, where the search cannot follow.
    let trace = "_999";
    for mut site in PaymentSite::on_both() {
        site.set_budget(100);
        let (mut gateway, agent) = site.gateway();
        let (id, args) =
            (Uuid::new_v4(), json!({"customer_id": "cust_999", "amount": 5, "currency": "USD"}));
        let erased = pay(&agent, id, &args).await;
        let other = agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await;
        if let Location::Dir(store) = site.location() {
            assert!(!files_holding(&store, trace).is_empty());
        }
        let open = site.run("prune --customer cust_999");
        assert!(open.code == 1 && open.stderr.contains(erased.receipt()), "{open:?}");

        site.ok(&format!("reconcile --operation {id}"));
        assert!(procedure(&site, "Prune").ok().contains("pruned 3 leaf(s)"));
        assert_eq!(pruned_leaves(&site).await, 3);

        assert_eq!(
            site.receipt_files(),
            [site.path(&format!("receipts/{}.json", other.receipt()))]
        );
        let retry = pay(&agent, id, &args).await;
        assert!(retry.text().contains("Its status is confirmed"));
        assert_eq!(site.refunds_sent().await, 1);

        assert_eq!(site.run(&format!("prune --receipt {id}")).code, 1);

        let mut flags = site.key_flags();
        flags.extend(["--log".into(), site.path("log.jsonl").display().to_string()]);
        assert_python_verifies(&site.receipt_files(), &flags);

        let retried = retry.0["_meta"]["agent-custody/retry-receipt"].as_str().unwrap();
        site.ok(&format!("prune --receipt {retried}"));
        assert_eq!(pruned_leaves(&site).await, 4);
        gateway.terminate();
        assert_eq!(files_holding(&site.path(""), trace), [""; 0].map(PathBuf::from));
    }
}

#[tokio::test]
async fn the_guides_prune_needs_the_key_for_a_store_and_then_goes_by_date() {
    let site = PaymentSite::on_sqlite();
    let (_gateway, agent) = site.gateway();
    agent.call(REFUND, refund(5)).await;
    let line = "prune --log log.jsonl --before 2999-01-01T00:00:00Z --receipts receipts";
    assert!(site.command(line).finish().stderr.contains("--key"));
    assert_eq!(site.receipt_files().len(), 1);
    let said = site.command(line).args(["--key", "gateway.key"]).ok();
    assert!(
        said.contains("pruned 1 leaf(s)") && said.contains("removed 1 bundle file(s)"),
        "{said}"
    );
    assert_eq!(pruned_leaves(&site).await, 1);
}

#[tokio::test]
async fn retention_prunes_only_what_the_bucket_gives_back() {
    let (s3, mut site) = (S3::start().await, PaymentSite::on_postgres());
    site.config["capture"] = json!({"*": {"args": {"mode": "digest"}}});
    let (_gateway, agent) = site.gateway();
    let receipt = agent.call(REFUND, refund(5)).await.receipt().to_owned();
    let salts = site.read(&format!("receipts/salts/{receipt}.json"));
    assert_eq!(pruned_leaves(&site).await, 0);
    let archive = |retain: &str| {
        let mut command = procedure(&site, "Archive and retain");
        command.envs(s3.env()).env("RETAIN", retain);
        command
    };
    assert!(
        archive("90d").ok().contains("archived 3 entries to s3://evidence/refunds, and pruned 0")
    );
    assert_eq!(archive("0d").env("AWS_SECRET_ACCESS_KEY", "wrong").finish().code, 2);
    assert_eq!(pruned_leaves(&site).await, 0);

    let bucket = s3.bucket("s3://evidence/refunds");
    let name = bucket.list("v2/entries").await.unwrap().remove(0);
    site.write("object.zst", bucket.get(&name).await.unwrap().unwrap());
    let from_script = opened_as_the_reference_says(&site);
    let file = Bundle::parse(site.read(&format!("receipts/{receipt}.json"))).unwrap();
    assert!(from_script.len() == 3 && from_script.contains(&file), "{from_script:?}");
    bucket.put(&name, "rot").await.unwrap();
    fs::remove_dir_all(site.path("recovered")).unwrap();
    let said = archive("0d").finish().stdout;
    assert!(said.contains("pruned 1") && said.contains("1 object(s) could not be read"), "{said}");
    assert_eq!((pruned_leaves(&site).await, site.receipt_files().len()), (1, 0));
    assert_python_verifies(&[site.path(&format!("recovered/{receipt}.json"))], &site.key_flags());
    assert!(!site.path("recovered/salts").exists());
    site.command("unarchive --bucket s3://evidence/refunds --out all --include-salts")
        .envs(s3.env())
        .finish();
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(parse(&site.read(&format!("all/salts/{receipt}.json"))), parse(&salts));
}

#[tokio::test]
async fn a_store_restored_behind_its_log_serves_only_once_recovered_and_spends_nothing_twice() {
    for mut site in PaymentSite::on_both() {
        site.require_approval(json!({}));
        site.set_budget(100);
        let approved = |site: &PaymentSite| {
            let approval = site.sign("--key alice.key", &refund(5));
            params(&refund(5), json!({APPROVAL: approval, OPERATION: Uuid::new_v4()}))
        };
        let (mut gateway, agent) = site.gateway();
        let (remembered, forgotten) = (approved(&site), approved(&site));
        assert!(!agent.call_with(remembered).await.is_error());
        assert_eq!(pruned_leaves(&site).await, 0);
        procedure(&site, "Back up").ok();
        let lost = agent.call_with(forgotten.clone()).await;
        gateway.terminate();
        assert!(procedure(&site, "Restore").finish().stderr.contains("holds evidence already"));

        site.forget_store();
        procedure(&site, "Restore").ok();
        assert!(site.run("gateway").stderr.contains("2 leaves behind its log"));
        assert!(procedure(&site, "Recover").ok().contains("took back 2 entries"));
        let (_gateway, agent) = site.gateway();
        assert_refused(&agent.call_with(approved(&site)).await, "exceeds what is left");
        site.ok("store recover --keep-budgets");
        assert_refused(&agent.call_with(forgotten).await, "already been used");
        assert!(!agent.call_with(approved(&site)).await.is_error());
        let store = Reader::open(&site.location()).await.unwrap();
        assert!(store.get(lost.receipt().parse().unwrap()).await.unwrap().is_some());
        assert_eq!((site.refunds_sent().await, pruned_leaves(&site).await), (3, 0));
    }
}

#[tokio::test]
async fn a_whole_backup_serves_at_once_and_a_damaged_one_never() {
    let mut site = PaymentSite::on_sqlite();
    let (mut gateway, agent) = site.gateway();
    agent.call(REFUND, refund(5)).await;
    gateway.terminate();
    let backup = site.ok("backup --to -");
    site.forget_store();
    let restore =
        |text: &str| site.command("restore --from - --config gateway.json").input(text).finish();
    for (text, cause) in [
        (&backup[..backup.len() / 2], "cut short"),
        (&backup.replace("support-agent", "another-agent"), "altered"),
        ("{}", "not the header"),
    ] {
        assert!(restore(text).stderr.contains(cause), "{cause}");
        assert!(site.run("gateway").stderr.contains("run it again"));
    }
    assert_eq!(restore(&format!("\u{feff}{}", backup.replace('\n', "\r\n"))).code, 0);
    let (_gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(5)).await.is_error());
    assert_eq!(pruned_leaves(&site).await, 0);

    site.command("backup --log-file log.jsonl --to log.backup").ok();
    assert!(
        site.command("restore --log-file new/log.jsonl --from log.backup")
            .ok()
            .contains("added 4 of 4")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_migration_waits_for_calls_in_flight_and_the_old_store_never_serves_again() {
    let (mut site, server) = (PaymentSite::on_sqlite(), super::new_location().1);
    let _log = Server::start(&mut site.use_remote_log());
    let url = server.database("migrated");
    site.set_budget(100);
    let (mut old, agent) = site.gateway();
    let id = Uuid::new_v4();
    let first = pay(&agent, id, &refund(50)).await;
    let (caller, mut args) = (agent.clone(), refund(40));
    args["delay_ms"] = 3000.into();
    let in_flight = tokio::spawn(async move { pay(&caller, Uuid::new_v4(), &args).await });
    eventually("the shop has it", async || (site.refunds_sent().await == 2).then_some(())).await;
    procedure(&site, "Migrate to Postgres").env("DATABASE_URL", &url).ok();
    let in_flight = in_flight.await.unwrap();

    assert_refused(&pay(&agent, Uuid::new_v4(), &refund(1)).await, "has been migrated");
    let again = procedure(&site, "Migrate to Postgres")
        .env("DATABASE_URL", server.database("twice"))
        .finish();
    assert!(again.stderr.contains("has been migrated"), "{again:?}");
    old.terminate();

    site.config["store"] = json!({"postgres": {"urlEnv": "DATABASE_URL"}});
    let (_new, agent) = site.start(site.gateway_command().env("DATABASE_URL", &url));
    assert_eq!(pay(&agent, id, &refund(50)).await.text(), first.text());
    assert_refused(&pay(&agent, Uuid::new_v4(), &refund(11)).await, "exceeds what is left");
    assert!(!pay(&agent, Uuid::new_v4(), &refund(10)).await.is_error());
    let location = Location::Postgres {
        url: custody_evidence::Secret::new(url),
        schema: Location::DEFAULT_SCHEMA.into(),
    };
    let moved = Reader::open(&location)
        .await
        .unwrap()
        .get(in_flight.receipt().parse().unwrap())
        .await
        .unwrap();
    assert_eq!(moved.unwrap().summary.status.unwrap().as_str(), "executed");
}

#[tokio::test]
async fn a_later_recovery_takes_back_what_was_lost_and_nothing_foreign_or_erased() {
    let (mut site, stranger) = (PaymentSite::on_sqlite(), PaymentSite::on_sqlite());
    stranger.gateway().1.call(REFUND, refund(1)).await;
    let (mut gateway, agent) = site.gateway();
    let erased = agent.call(REFUND, refund(1)).await;
    assert_eq!(pruned_leaves(&site).await, 0);
    procedure(&site, "Back up").ok();
    agent.call(REFUND, refund(2)).await;
    gateway.terminate();
    site.forget_store();
    fs::rename(site.path("receipts"), site.path("elsewhere")).unwrap();
    procedure(&site, "Restore").ok();
    let migration =
        procedure(&site, "Migrate to Postgres").env("DATABASE_URL", "never read").finish();
    assert!(migration.stderr.contains("may be behind its log"), "{migration:?}");
    assert!(procedure(&site, "Recover").ok().contains("took back 0"));
    let (_gateway, agent) = site.gateway();
    agent.call(REFUND, refund(3)).await;
    site.ok(&format!("prune --receipt {}", erased.receipt()));

    let foreign = site.ok(&format!("store recover --from {}", stranger.path("receipts").display()));
    assert!(
        foreign.contains("took back 0") && foreign.contains("left 1 of another key"),
        "{foreign}"
    );
    assert!(site.ok("store recover --from elsewhere").contains("took back 1"));
    assert_eq!(pruned_leaves(&site).await, 1);
}
