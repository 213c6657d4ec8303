//! What lists, pages and commands say of evidence that was changed or removed.

use std::fs;
use std::process::Command;

use custody_e2e::{Run, eventually, fetch};
use custody_specimens::{Kind, World};
use custody_store::{Location, Reader, Records};
use serde_json::Value;

use super::*;

const STORE: &str = "--config gateway.json";

/// A stopped gateway's site with five leaves: a policy, a grant, and refunds of these amounts.
async fn with_refunds(amounts: [u32; 3]) -> (Site, Vec<String>) {
    let (site, mut ids) = (site_with_lookup(), Vec::new());
    let (mut gateway, agent) = site.gateway();
    for amount in amounts {
        ids.push(refund(&agent, "cust_123", amount).await);
    }
    gateway.terminate();
    (site, ids)
}

fn edit_store(site: &Site, statements: &str) {
    let script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
    let file = site.path("receipts/store/store.sqlite");
    Command::new("python3").args(["-c", script]).arg(file).arg(statements).ok();
}

fn start_review(site: &Site, source: &str) -> Server {
    Server::start(&mut site.command(&format!("review {source} --trust trust.json --port 0")))
}

async fn first_page(site: &Site, source: &str) -> String {
    fetch(&start_review(site, source).url("/")).await
}

/// What the page says above the list of calls.
fn page_header(page: &str) -> &str {
    page.split_once(r#"id="calls""#).unwrap().0
}

fn row<'a>(page: &'a str, id: &str) -> &'a str {
    let rest = page.split_once(&format!(r#"<tr data-id="{id}""#)).unwrap().1;
    rest.split_once("</tr>").unwrap().0
}

#[tokio::test]
async fn a_changed_row_shows_what_was_signed_and_nothing_green() {
    let (site, ids) = with_refunds([1, 100_001, 3]).await;
    edit_store(&site, "UPDATE entries SET tool = 'other', status = 'executed' WHERE seq = 4");
    let (pages, denied) = (start_review(&site, STORE), &ids[1]);
    let page = fetch(&pages.url("/")).await;
    assert_contains(row(&page, denied), &[REFUND, ">denied<", "NOT VERIFIED"]);
    assert_contains(row(&page, &ids[0]), &["✓ verified"]);
    assert_contains(
        page_header(&page),
        &["1 entries were altered", "<b>2</b>calls", "<b>1</b>more fail"],
    );
    let call = fetch(&pages.url(&format!("/r/{denied}"))).await;
    for failure in [page_header(&page), row(&page, denied), &call] {
        assert!(!failure.contains('✓') && !failure.contains(r#" ok""#), "{failure}");
    }
    assert!(!fetch(&pages.url("/?tool=other")).await.contains(denied));

    let rows = site.ok(&format!("receipts list {STORE} --json"));
    let listed = &serde_json::from_str::<Value>(&rows).unwrap()[1];
    let shown = json!([listed["tool"], listed["status"], listed["indexAltered"]]);
    assert_eq!(shown, json!([REFUND, "denied", true]));
    for line in [
        format!("explain {denied} {STORE}"),
        format!("policy simulate --policy policy.cedar {STORE}"),
        "verify receipts/store --trust trust.json".into(),
    ] {
        assert_exits(&site, &line, 1, &["store's index matches the signed statement"]);
    }
    site.ok(&format!("export {STORE} --out export"));
    assert_contains(&site.read("export/summary.csv"), &[&format!("{REFUND},denied")]);

    // The body is put back as the first release stored it, which is not compressed.
    let store = Reader::open(&Location::Dir(site.path("receipts/store"))).await.unwrap();
    let (payload, rest) =
        store.get(ids[2].parse().unwrap()).await.unwrap().unwrap().envelope.split();
    let forged = String::from_utf8(payload).unwrap().replace("cust_123", "cust_9");
    let forge = format!(
        "UPDATE bodies SET payload = CAST('{forged}' AS BLOB), envelope = '{rest}' WHERE seq = 5;
         DELETE FROM proofs WHERE seq = 5"
    );
    edit_store(&site, &forge);
    assert_contains(row(&fetch(&pages.url("/")).await, &ids[2]), &["NOT VERIFIED"]);

    edit_store(&site, "UPDATE entries SET id = zeroblob(16) WHERE seq = 3");
    let get = format!("receipts get {} {STORE}", uuid::Uuid::nil());
    assert_exits(&site, &get, 2, &["index was altered"]);
}

#[tokio::test]
async fn the_first_page_tells_a_missing_receipt_from_a_pruned_one() {
    let (site, ids) = with_refunds([1, 2, 3]).await;
    site.ok(&format!("export {STORE} --out export"));
    site.ok(&format!("prune {STORE} --receipt {}", ids[0]));
    let pruned = first_page(&site, STORE).await;
    assert_contains(
        page_header(&pruned),
        &["All 5 leaves of the log are accounted for", "1 were pruned"],
    );

    for (source, folder, finding) in [
        ("--export export", "export/receipts", "REMOVED     receipts/"),
        ("--receipts receipts", "receipts", "only the store still has call "),
    ] {
        let pages = start_review(&site, source);
        assert_contains(page_header(&fetch(&pages.url("/")).await), &["All 5 leaves"]);
        fs::remove_file(site.path(&format!("{folder}/{}.json", ids[1]))).unwrap();
        let page = fetch(&pages.url("/")).await;
        assert_contains(
            page_header(&page),
            &["1 of the log", "are missing", &format!("{finding}{}", ids[1])],
        );
        assert!(!page_header(&page).contains('✓'));
    }

    // Nothing in the store is left of the newest call, but the log has its leaf.
    let erase = "DELETE FROM entries WHERE seq = 5; DELETE FROM proof_batches WHERE tree_size = 5;
                 DELETE FROM entries WHERE seq = 6; DELETE FROM outbox";
    edit_store(&site, erase);
    let page = first_page(&site, STORE).await;
    assert_contains(
        page_header(&page),
        &["2 of the log", "UNACCOUNTED leaf 2", "UNACCOUNTED leaf 4"],
    );
    site.ok(&format!("review {STORE} --out pages"));
    assert_contains(&site.read("pages/index.html"), &["UNACCOUNTED leaf 4"]);
    let simulate = format!("policy simulate --policy policy.cedar {STORE}");
    assert_exits(&site, &simulate, 1, &["UNACCOUNTED leaf 2", "RESULT: INCOMPLETE"]);
}

#[tokio::test]
async fn a_large_source_is_counted_after_its_first_page_is_shown() {
    let (site, mut world) = (Site::default(), World::default());
    fs::create_dir(site.path("receipts")).unwrap();
    for leaf in 0..2002 {
        let bundle = world.specimen(Kind::Denied).to_json().to_compact();
        if leaf != 7 {
            fs::write(site.path(&format!("receipts/{leaf}.json")), bundle).unwrap();
        }
    }
    let pages = Server::start(&mut site.command("review --receipts receipts --port 0"));
    let page = async || fetch(&pages.url("/?agent=nobody")).await;
    assert_contains(&page().await, &["still being counted"]);
    let names_the_gap = async || page().await.contains("UNACCOUNTED leaf 7:").then_some(());
    eventually("the gap is found", names_the_gap).await;
}
