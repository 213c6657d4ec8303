//! What is particular to a store in a directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use custody_evidence::Time;
use custody_evidence::receipt::Status;
use custody_store::upkeep::Budgets;
use custody_store::{Claims, Database, Error, Location, Options, Records, Revoked, Spend, Store};

use rusqlite::{Connection, MAIN_DB};
use uuid::Uuid;

use crate::contract::samples::{denial, intent, logged, receipt};
use crate::contract::{begin, open};
use crate::place;

fn file(at: &Location) -> PathBuf {
    Path::new(&at.to_string()).join("store.sqlite")
}

/// Copies the store, and gives what puts the copy back in place, as the `sqlite3` shell does.
fn snapshot(at: &Location) -> impl FnOnce() + use<> {
    let (mut connection, copy) =
        (Connection::open(file(at)).unwrap(), file(at).with_extension("old"));
    connection.backup(MAIN_DB, &copy, None::<fn(_)>).unwrap();
    move || connection.restore(MAIN_DB, &copy, None::<fn(_)>).unwrap()
}

#[tokio::test]
async fn the_files_as_a_crash_leaves_them_give_up_their_calls_at_once() {
    let ((at, _dir), (copy, _copy_dir)) = (place(), place());
    let store = open(&at).await;
    let (call, _) = begin(&store, intent()).await;
    let mut cp = std::process::Command::new("cp");
    assert!(cp.args(["-R", &at.to_string(), &copy.to_string()]).status().unwrap().success());
    assert_eq!(open(&copy).await.claim_lapsed().await.unwrap()[0].call.id(), call.id());
}

#[tokio::test]
async fn a_full_volume_admits_nothing_yet_calls_in_flight_end() {
    let (at, _dir) = place();
    let (roomy, begun) = (open(&at).await, intent());
    let (call, _) = begin(&roomy, begun.clone()).await;
    let options = Options { reserve: u64::MAX, ..Options::default() };
    let full = Database::open_with(&at, options).await.unwrap();
    assert!(matches!(full.begin(intent(), Claims::default()).await, Err(Error::Full { .. })));
    assert!(matches!(full.record(denial()).await, Err(Error::Full { .. })));
    full.finish(&call, receipt(&begun.summary, Status::Executed)).await.unwrap().unwrap();
    assert!(full.in_flight().await.unwrap().is_empty());
}

#[tokio::test]
async fn only_the_owner_reads_the_file() {
    let (at, _dir) = place();
    open(&at).await.close().await;
    assert_eq!(fs::metadata(file(&at)).unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn a_newer_or_foreign_file_is_named_and_left_alone() {
    let (at, _dir) = place();
    open(&at).await.close().await;
    rusqlite::Connection::open(file(&at)).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let refusal = async || Database::open(&at).await.err().unwrap().to_string();
    assert!(refusal().await.contains("a newer Custody"));

    fs::write(file(&at), "something else").unwrap();
    assert!(refusal().await.contains(&format!("damaged: {at}")));
    assert_eq!(fs::read(file(&at)).unwrap(), b"something else");
}

#[tokio::test]
async fn a_restore_that_loses_only_a_spent_approval_is_noticed_and_its_call_gets_a_receipt() {
    let (at, _dir) = place();
    let (store, begun) = (open(&at).await, intent());
    let spend = Spend::Approval { id: Uuid::new_v4(), issued_at: Time::now(), request: None };
    let claims = Claims { approval: Some(spend), operation: None };
    let restore = snapshot(&at);
    let (call, _) = store.begin(begun.clone(), claims.clone()).await.unwrap().unwrap();
    restore();

    for replica in [&store, &open(&at).await] {
        let refusal = replica.begin(intent(), claims.clone()).await.unwrap_err();
        assert!(refusal.to_string().contains("has lost its latest writes"), "{refusal}");
    }
    let seq = store.finish(&call, receipt(&begun.summary, Status::Executed)).await.unwrap();
    assert_eq!((seq, store.losses()), (Some(1), 1));
    store.recover(Budgets::Close).await.unwrap();
    assert!(store.begin(intent(), claims).await.unwrap().is_err());
    begin(&store, intent()).await;
}

#[tokio::test]
async fn after_a_restore_revocations_stay_and_no_entry_gets_the_proof_of_a_lost_one() {
    let (at, _dir) = place();
    let (store, other) = (open(&at).await, open(&at).await);
    let (restore, revoked) = (snapshot(&at), vec![Revoked::Name("agent".into())]);
    store.revoke(revoked.clone()).await.unwrap();
    let lost = store.record(denial()).await.unwrap();
    restore();
    let later = denial();
    assert_eq!(other.record(later.clone()).await.unwrap(), lost);

    store.record_proofs(logged(0, &[lost]));
    assert!(store.vet(None).await.is_err());
    assert_eq!(store.get(later.summary.id).await.unwrap().unwrap().proof, None);
    assert_eq!(store.revoked().await.unwrap(), revoked);
    assert_eq!(other.revoked().await.unwrap(), revoked);
}
