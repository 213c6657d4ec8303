//! Stores that an earlier version made.

use std::path::Path;
use std::time::Duration;

use custody_evidence::Digest;
use custody_store::{Records, Store};

use crate::contract::open;
use crate::contract::samples::denial;
use crate::place;

#[tokio::test]
async fn a_store_from_before_sessions_gains_their_table_and_keeps_its_evidence() {
    let (at, _dir) = place();
    let (store, receipt) = (open(&at).await, denial());
    store.record(receipt.clone()).await.unwrap();
    store.close().await;
    let file = rusqlite::Connection::open(Path::new(&at.to_string()).join("store.sqlite")).unwrap();
    file.execute_batch("DROP TABLE sessions; PRAGMA user_version = 1").unwrap();
    drop(file);

    let store = open(&at).await;
    assert_eq!(store.get(receipt.summary.id).await.unwrap().unwrap().envelope, receipt.envelope);
    let swept = store.sweep_sessions(Digest::of("upstream"), Vec::new(), Duration::ZERO).await;
    assert!(swept.unwrap().live.is_empty());
}
