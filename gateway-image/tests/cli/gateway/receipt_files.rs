//! Tests that the files in `receiptsDir` are repaired after a power cut, unless they were pruned.
//! The soak cuts the power of a real disk.

use std::fs;

use custody_e2e::{Agent, Run, Site, eventually, wait_until};
use custody_store::{Reader, ReceiptsDir, Records};
use rustix::process::Signal;
use serde_json::json;

use super::{REFUND, refund};

/// A site whose refunds each have a receipt, an authorization and salts.
fn site_with_three_files_a_call() -> Site {
    let mut site = Site::default();
    site.config["precommit"] = json!([REFUND]);
    site.config["capture"] = json!({"*": {"args": {"mode": "digest"}}});
    site
}

/// Makes a call, and returns its id once the store has its proof.
async fn logged_call(site: &Site, agent: &Agent) -> String {
    let id = agent.call(REFUND, refund(1)).await.receipt().to_owned();
    let store = ReceiptsDir(site.path("receipts")).store().unwrap();
    let store = Reader::open(&store).await.unwrap();
    eventually("the outbox is empty", async || {
        store.counts().await.ok().filter(|counts| counts.unlogged == 0)
    })
    .await;
    id
}

fn files_of(id: &str) -> [String; 3] {
    [format!("{id}.json"), format!("{id}.authorization.json"), format!("salts/{id}.json")]
        .map(|name| format!("receipts/{name}"))
}

fn journals(site: &Site) -> usize {
    let entries = fs::read_dir(site.path("receipts/.journal")).unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().file_name() != "newest").count()
}

#[tokio::test]
async fn a_start_repairs_every_kind_of_file_that_is_missing_empty_or_torn() {
    let site = site_with_three_files_a_call();
    let (mut gateway, agent) = site.gateway();
    let damages: [fn(&str) -> Option<String>; 4] = [
        |_| None,
        |_| Some(String::new()),
        |text| Some(text[..text.len() / 2].into()),
        |text| Some(format!("{}\0\0\0\0{}", &text[..20], &text[24..])),
    ];
    let mut written = Vec::new();
    for damage in damages {
        let files = files_of(&logged_call(&site, &agent).await);
        written.extend(files.map(|name| (site.read(&name), name, damage)));
    }
    gateway.kill();
    for (text, name, damage) in &written {
        fs::remove_file(site.path(name)).unwrap();
        damage(text).into_iter().for_each(|damaged| site.write(name, damaged));
    }

    let _restarted = site.gateway();
    written.iter().for_each(|(text, name, _)| assert_eq!(site.read(name), *text, "{name}"));
    wait_until("the journal is finished", || (journals(&site) == 0).then_some(()));
}

#[tokio::test]
async fn the_files_of_a_pruned_call_do_not_come_back() {
    let mut site = site_with_three_files_a_call();
    let (mut gateway, agent) = site.gateway();
    let (torn, whole) = (logged_call(&site, &agent).await, logged_call(&site, &agent).await);
    gateway.kill();
    site.write(&files_of(&torn)[0], "{\"envelope\": ");
    fs::remove_file(site.path(&files_of(&torn)[1])).unwrap();
    site.command("prune --config gateway.json --before 2999-01-01T00:00:00Z").ok();

    let (mut gateway, agent) = site.gateway();
    let only_files = logged_call(&site, &agent).await;
    gateway.kill();
    // This prune does not see the store, which keeps the call.
    fs::rename(site.path("receipts/store"), site.path("store")).unwrap();
    site.config["store"] = json!({"dir": "store"});
    site.command(&format!("prune --receipts receipts --receipt {only_files}")).ok();

    let _restarted = site.gateway();
    for name in [torn, whole, only_files].iter().flat_map(|id| files_of(id)) {
        assert!(!site.path(&name).exists(), "{name}");
    }
}

#[tokio::test]
async fn a_gateway_that_stops_syncs_its_files_and_notes_the_newest() {
    let site = Site::default();
    let (mut gateway, agent) = site.gateway();
    let (first, last) = (logged_call(&site, &agent).await, logged_call(&site, &agent).await);
    assert_eq!(journals(&site), 1);
    gateway.signal(Signal::TERM);
    assert!(gateway.wait().success());
    assert_eq!(journals(&site), 0);

    // Only a listing of the directory sees this time.
    let file = fs::File::open(site.path(&files_of(&first)[0])).unwrap();
    file.set_modified(std::time::SystemTime::now()).unwrap();
    let newest = || ReceiptsDir(site.path("receipts")).newest_receipt().unwrap().to_string();
    assert_eq!(newest(), last);
    site.write("receipts/README", "");
    assert_eq!(newest(), first);
}
