//! Tests that apply only to a store on SQLite.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use custody_evidence::Time;
use custody_evidence::receipt::Status;
use custody_store::maintenance::Budgets;
use custody_store::{Claims, Database, Error, Location, Options, Records, Revoked, Spend, Store};

use rusqlite::{Connection, MAIN_DB};
use uuid::Uuid;

use crate::contract::samples::{denial, intent, logged, receipt};
use crate::contract::{begin, open};
use crate::new_location;

fn file(location: &Location) -> PathBuf {
    Path::new(&location.to_string()).join("store.sqlite")
}

/// Copies the store, and returns a function that restores the copy as the `sqlite3` shell would.
fn snapshot(location: &Location) -> impl FnOnce() + use<> {
    let (mut connection, copy) =
        (Connection::open(file(location)).unwrap(), file(location).with_extension("old"));
    connection.backup(MAIN_DB, &copy, None::<fn(_)>).unwrap();
    move || connection.restore(MAIN_DB, &copy, None::<fn(_)>).unwrap()
}

#[tokio::test]
async fn the_files_as_a_crash_leaves_them_give_up_their_calls_at_once() {
    let ((location, _dir), (copy, _copy_dir)) = (new_location(), new_location());
    let store = open(&location).await;
    let (call, _) = begin(&store, intent()).await;
    let mut cp = std::process::Command::new("cp");
    assert!(cp.args(["-R", &location.to_string(), &copy.to_string()]).status().unwrap().success());
    assert_eq!(open(&copy).await.claim_orphans().await.unwrap()[0].call.id(), call.id());
}

#[tokio::test]
async fn a_full_volume_admits_nothing_yet_calls_in_flight_end() {
    let (location, _dir) = new_location();
    let (with_space, begun) = (open(&location).await, intent());
    let (call, _) = begin(&with_space, begun.clone()).await;
    let options = Options { reserve: u64::MAX, ..Options::default() };
    let full = Database::open_with(&location, options).await.unwrap();
    assert!(matches!(full.begin(intent(), Claims::default()).await, Err(Error::Full { .. })));
    assert!(matches!(full.record(denial()).await, Err(Error::Full { .. })));
    full.finish(&call, receipt(&begun.summary, Status::Executed)).await.unwrap().unwrap();
    assert!(full.in_flight().await.unwrap().is_empty());
}

#[tokio::test]
async fn reads_and_writes_both_report_a_store_that_was_removed_while_open() {
    let (location, _dir) = new_location();
    let store = open(&location).await;
    fs::remove_dir_all(location.to_string()).unwrap();
    for error in [store.counts().await.unwrap_err(), store.record(denial()).await.unwrap_err()] {
        assert!(error.to_string().contains("removed while in use"), "{error}");
    }
}

#[tokio::test]
async fn only_the_owner_reads_the_file() {
    let (location, _dir) = new_location();
    open(&location).await.close().await;
    assert_eq!(fs::metadata(file(&location)).unwrap().permissions().mode() & 0o077, 0);
}

#[tokio::test]
async fn a_store_whose_version_is_only_in_its_header_is_not_migrated_again() {
    let (location, _dir) = new_location();
    let (store, receipt) = (open(&location).await, denial());
    store.record(receipt.clone()).await.unwrap();
    store.close().await;
    Connection::open(file(&location))
        .unwrap()
        .execute_batch("DROP TABLE custody_versions")
        .unwrap();
    let stored = open(&location).await.get(receipt.summary.id).await.unwrap();
    assert_eq!(stored.unwrap().envelope, receipt.envelope);
}

#[tokio::test]
async fn a_newer_or_foreign_file_is_named_and_left_alone() {
    let (location, _dir) = new_location();
    open(&location).await.close().await;
    rusqlite::Connection::open(file(&location))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let error = async || Database::open(&location).await.err().unwrap().to_string();
    assert!(error().await.contains("a newer Custody"));

    fs::write(file(&location), "something else").unwrap();
    assert!(error().await.contains(&format!("damaged: {location}")));
    assert_eq!(fs::read(file(&location)).unwrap(), b"something else");
}

#[tokio::test]
async fn a_restore_that_loses_only_a_spent_approval_is_noticed_and_its_call_gets_a_receipt() {
    let (location, _dir) = new_location();
    let (store, begun) = (open(&location).await, intent());
    let spend = Spend::Approval { id: Uuid::new_v4(), issued_at: Time::now(), request: None };
    let claims = Claims { approval: Some(spend), operation: None };
    let restore = snapshot(&location);
    let (call, _) = store.begin(begun.clone(), claims.clone()).await.unwrap().unwrap();
    restore();

    for replica in [&store, &open(&location).await] {
        let error = replica.begin(intent(), claims.clone()).await.unwrap_err();
        assert!(error.to_string().contains("has lost its latest writes"), "{error}");
    }
    let seq = store.finish(&call, receipt(&begun.summary, Status::Executed)).await.unwrap();
    assert_eq!((seq, store.losses()), (Some(1), 1));
    store.recover(Budgets::Close).await.unwrap();
    assert!(store.begin(intent(), claims).await.unwrap().is_err());
    begin(&store, intent()).await;
}

#[tokio::test]
async fn after_a_restore_revocations_stay_and_no_entry_gets_the_proof_of_a_lost_one() {
    let (location, _dir) = new_location();
    let (store, other) = (open(&location).await, open(&location).await);
    let (restore, revoked) = (snapshot(&location), vec![Revoked::Name("agent".into())]);
    store.revoke(revoked.clone()).await.unwrap();
    let lost = store.record(denial()).await.unwrap();
    restore();
    let later = denial();
    assert_eq!(other.record(later.clone()).await.unwrap(), lost);

    store.record_proofs(logged(0, &[lost]));
    assert!(store.check_against_log(None).await.is_err());
    assert_eq!(store.get(later.summary.id).await.unwrap().unwrap().proof, None);
    assert_eq!(store.revoked().await.unwrap(), revoked);
    assert_eq!(other.revoked().await.unwrap(), revoked);
}
