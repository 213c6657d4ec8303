//! What is particular to a store in a directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use custody_evidence::receipt::Status;
use custody_store::{Claims, Database, Error, Location, Options, Records, Store};

use crate::contract::samples::{denial, intent, receipt};
use crate::contract::{begin, open};
use crate::place;

fn file(at: &Location) -> PathBuf {
    Path::new(&at.to_string()).join("store.sqlite")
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
