//! Tests of the sequencer, with concurrent writers and failing storage.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;

use async_trait::async_trait;
use custody_evidence::head::TreeHead;
use custody_evidence::{PrivateKey, merkle};
use custody_log_client::logfile;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::*;
use crate::storage::Position;
use crate::storage::file::FileStorage;
use crate::testing::{leaves, log_file, tree_of};

#[derive(Clone, Copy, Debug, PartialEq)]
enum WriteFailure {
    Lost,
    Stored,
}

/// File storage that counts its calls, and whose next write can be made to fail.
struct FailingStorage {
    file: FileStorage,
    failure: Mutex<Option<WriteFailure>>,
    calls: AtomicUsize,
    hashes_read: AtomicUsize,
}

impl FailingStorage {
    async fn write<T>(
        &self,
        write: impl Future<Output = Result<T, LogError>>,
    ) -> Result<T, LogError> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let failure = self.failure.lock().take();
        match failure {
            None => return write.await,
            Some(WriteFailure::Stored) => drop(write.await),
            Some(WriteFailure::Lost) => {}
        }
        Err(LogError::storage("the disk failed"))
    }
}

#[async_trait]
impl Storage for FailingStorage {
    async fn size(&self) -> Result<u64, LogError> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.file.size().await
    }

    async fn hashes(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>, LogError> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.hashes_read.fetch_add(range.clone().count(), Ordering::Relaxed);
        self.file.hashes(tier, range).await
    }

    async fn append(&self, at: Position, leaves: Arc<[Leaf]>) -> Result<Option<u64>, LogError> {
        self.write(self.file.append(at, leaves)).await
    }

    async fn frozen(&self) -> Result<Option<(u64, Digest)>, LogError> {
        self.file.frozen().await
    }

    async fn set_frozen(&self, missing: Option<(u64, Digest)>) -> Result<(), LogError> {
        self.write(self.file.set_frozen(missing)).await
    }
}

struct TestLog {
    dir: TempDir,
    key: PrivateKey,
}

impl TestLog {
    fn new() -> Self {
        Self { dir: TempDir::new().unwrap(), key: PrivateKey::generate() }
    }

    fn path(&self) -> PathBuf {
        self.dir.path().join("log.jsonl")
    }

    async fn start(&self) -> (Tree, Arc<FailingStorage>) {
        let file = FileStorage::open(&self.path()).await.unwrap();
        let (failure, calls, hashes_read) = Default::default();
        let storage = Arc::new(FailingStorage { file, failure, calls, hashes_read });
        let signer = Arc::new(Signer::local(self.key.clone()));
        let options = TreeOptions {
            published: None,
            name: "test".into(),
            log_id: None,
            storage: storage.clone(),
            signer,
            ledger: None,
        };
        (Tree::start(options), storage)
    }

    fn leaves(&self) -> Vec<Leaf> {
        logfile::leaves(&self.path()).unwrap().map(Result::unwrap).collect()
    }
}

/// Appends the numbered leaves, and checks the answer as a client would.
async fn append(
    tree: &Tree,
    numbers: Range<u64>,
    known: Option<&SignedHead>,
    retry_from: Option<u64>,
) -> Result<Appended, LogError> {
    let request = Request {
        leaves: leaves(numbers.clone()),
        known: known.cloned(),
        retry_from,
        ..Request::default()
    };
    let appended = tree.append(request).await?;
    appended.proofs(leaves(numbers).iter().map(|leaf| leaf.hash)).unwrap();
    let extends = |known: &SignedHead| {
        merkle::extends(known.head.tree(), appended.head.head.tree(), &appended.consistency)
    };
    assert!(known.is_none_or(extends));
    Ok(appended)
}

#[tokio::test]
async fn what_waits_together_shares_one_write_and_one_head_and_reads_nothing() {
    let log = TestLog::new();
    fs::write(log.path(), log_file(&leaves(0..777))).unwrap();
    let (tree, storage) = log.start().await;
    let mut known = tree.head(None).await.unwrap();
    for round in 0..40 {
        storage.calls.store(0, Ordering::Relaxed);
        let first = 777 + round * 70;
        let batches =
            (0..10).map(|n| append(&tree, first + n * 7..first + n * 7 + 7, Some(&known), None));
        let heads: Vec<_> =
            join_all(batches).await.into_iter().map(|done| done.unwrap().head).collect();
        assert!(heads.iter().all(|head| Arc::ptr_eq(&head.envelope, &heads[0].envelope)));
        assert_eq!(storage.calls.load(Ordering::Relaxed), 1);
        known = heads[0].clone();
    }
    assert_eq!(known.head.tree(), tree_of(&leaves(0..3577)));
}

#[tokio::test]
async fn writers_that_share_a_file_sign_one_history() {
    let log = TestLog::new();
    let write = async |writer: u64| {
        let (tree, mut heads) = (log.start().await.0, Vec::new());
        for round in 0..12 {
            // One batch is long enough that the others skip it by way of tiles.
            let (first, count) =
                (writer << 32 | round << 16, if (writer, round) == (0, 5) { 9000 } else { 3 });
            heads.push(append(&tree, first..first + count, heads.last(), None).await.unwrap().head);
        }
        heads.push(tree.head(None).await.unwrap());
        heads
    };
    let heads = join_all((0..3).map(write)).await.concat();
    let stored = log.leaves();
    assert_eq!(stored.len(), 9000 + 35 * 3);
    for signed in heads {
        assert_eq!(signed.head.tree(), tree_of(&stored[..signed.head.tree_size as usize]));
    }
}

#[tokio::test]
async fn after_a_write_failed_either_way_a_retry_gets_one_place_for_each_leaf() {
    for (failure, restart) in
        [WriteFailure::Lost, WriteFailure::Stored].into_iter().flat_map(|f| [(f, false), (f, true)])
    {
        let log = TestLog::new();
        let (mut tree, storage) = log.start().await;
        let known = append(&tree, 0..5, None, None).await.unwrap().head;
        *storage.failure.lock() = Some(failure);
        assert!(append(&tree, 5..8, Some(&known), None).await.is_err());
        if restart {
            tree = log.start().await.0;
        }
        append(&tree, 100..101, Some(&known), None).await.unwrap();
        let retried = append(&tree, 5..9, Some(&known), Some(5)).await.unwrap();
        let expected = if failure == WriteFailure::Stored { [5, 6, 7, 9] } else { [6, 7, 8, 9] };
        assert_eq!(retried.indices, expected, "{failure:?}");
        assert_eq!(retried.head.head.tree(), tree_of(&log.leaves()));
    }
}

#[tokio::test]
async fn a_long_outbox_is_searched_once_and_its_leaves_are_still_found() {
    const LEAVES: u64 = 80 * 500;
    let log = TestLog::new();
    let (tree, storage) = log.start().await;
    append(&tree, 0..500, None, None).await.unwrap();
    for first in (500..LEAVES).step_by(500) {
        append(&tree, first..first + 500, None, Some(100)).await.unwrap();
    }
    let hashes_read = storage.hashes_read.load(Ordering::Relaxed) as u64;
    assert!(hashes_read < 2 * LEAVES, "{hashes_read} hashes were read");

    // A search may start before, within or after what earlier ones have read.
    for (first, from) in [(16_380, 100), (39_990, 20_000), (95, 0), (33_000, 33_000)] {
        let retried = append(&tree, first..first + 10, None, Some(from)).await.unwrap();
        assert_eq!(retried.indices, Vec::from_iter(first..first + 10));
    }
    assert_eq!(append(&tree, 199..201, None, Some(200)).await.unwrap().indices, [LEAVES, 200]);
}

#[tokio::test]
async fn a_retry_that_overtakes_nothing_shares_its_first_attempts_place() {
    let log = TestLog::new();
    let (tree, _) = log.start().await;
    let (first, again) =
        tokio::join!(append(&tree, 0..2, None, None), append(&tree, 0..2, None, Some(0)));
    assert_eq!((first.unwrap().indices, again.unwrap().indices), (vec![0, 1], vec![0, 1]));
    assert_eq!(append(&tree, 0..1, None, None).await.unwrap().indices, [2]);
}

#[tokio::test]
async fn a_restored_file_freezes_until_its_leaves_are_back() {
    for failure in [None, Some(WriteFailure::Lost), Some(WriteFailure::Stored)] {
        let log = TestLog::new();
        let known = append(&log.start().await.0, 0..9, None, None).await.unwrap().head;
        fs::write(log.path(), log_file(&leaves(0..4))).unwrap();

        let (tree, storage) = log.start().await;
        *storage.failure.lock() = failure;
        assert_eq!(
            append(&tree, 50..51, Some(&known), None).await.err(),
            Some(LogError::Frozen(9))
        );
        for tree in [tree, log.start().await.0] {
            assert_eq!(append(&tree, 50..51, None, None).await.err(), Some(LogError::Frozen(9)));
            assert_eq!(tree.head(None).await.err(), Some(LogError::Frozen(9)));
            assert!(tree.is_frozen());
        }
        assert_eq!(log.leaves(), leaves(0..4));

        let (tree, storage) = log.start().await;
        storage.append(Position::Exactly(4), leaves(4..9).into()).await.unwrap();
        assert_eq!(append(&tree, 50..51, Some(&known), None).await.unwrap().indices, [9]);
        assert!(!tree.is_frozen());
    }
}

#[tokio::test]
async fn a_file_replaced_under_a_running_writer_freezes_it() {
    let rewritten = [leaves(0..2), leaves(70..71), leaves(3..9)].concat();
    for replacement in [leaves(0..4), rewritten, leaves(100..120)] {
        let log = TestLog::new();
        let (tree, _) = log.start().await;
        append(&tree, 0..9, None, None).await.unwrap();
        custody_plumbing::files::replace(log.path(), log_file(&replacement)).unwrap();
        assert_eq!(append(&tree, 50..51, None, None).await.err(), Some(LogError::Frozen(9)));
        assert_eq!(log.leaves(), replacement);
    }
}

#[tokio::test]
async fn nobody_can_freeze_a_tree_with_a_head_that_is_not_its_own() {
    let log = TestLog::new();
    let (tree, _) = log.start().await;
    let made_up = TreeHead { tree_size: 99, ..tree.head(None).await.unwrap().head };
    let of_a_neighbour = TreeHead { log: Some("other".into()), ..made_up.clone() };
    for envelope in [made_up.sign(&PrivateKey::generate()), of_a_neighbour.sign(&log.key)] {
        let known = SignedHead::read(envelope).unwrap();
        assert!(matches!(
            append(&tree, 0..1, Some(&known), None).await,
            Err(LogError::Conflict(_))
        ));
    }
    assert_eq!(append(&tree, 0..1, None, None).await.unwrap().indices, [0]);
}
