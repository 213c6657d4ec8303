//! Tests of the log file and its index.

use std::io::Write;
use std::os::unix::fs::FileExt;

use custody_evidence::merkle;
use tempfile::TempDir;

use super::*;
use crate::testing::{leaves, log_file, tree_of};
use crate::tree::Snapshot;

fn log_of(text: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("log.jsonl");
    fs::write(&path, text).unwrap();
    (dir, path)
}

async fn snapshot(path: &Path) -> Result<Snapshot, LogError> {
    Snapshot::of(Arc::new(FileStorage::open(path).await?)).await
}

async fn stored_tree(path: &Path) -> (u64, Digest) {
    let stored = snapshot(path).await.unwrap();
    (stored.size(), stored.root().await.unwrap())
}

#[tokio::test]
async fn a_large_log_starts_from_its_index_and_survives_losing_any_of_it() {
    let all = leaves(0..66_000);
    let (_dir, path) = log_of(log_file(&all));
    let (whole, index) = (tree_of(&all), with_suffix(&path, ".index"));
    assert_eq!(stored_tree(&path).await, whole);

    // The first line is not read again, or this would be an error.
    let file = File::options().write(true).open(&path).unwrap();
    file.write_all_at(b"?", 0).unwrap();
    let stored = snapshot(&path).await.unwrap();
    for old in [1, 255, 256, 300, 65_535, 65_536, 65_999] {
        let inclusion = stored.inclusion(old).await.unwrap();
        assert_eq!(inclusion.root(&all[old as usize].hash), Some(whole.1));
        let older = snapshot(&path).await.unwrap().at(Some(old)).unwrap().root().await.unwrap();
        assert!(merkle::extends((old, older), whole, &stored.consistency(old).await.unwrap()));
    }

    file.write_all_at(b"{", 0).unwrap();
    fs::write(index.join("tier-2"), [0; 32]).unwrap();
    assert_eq!(stored_tree(&path).await, whole);
}

#[tokio::test]
async fn an_index_of_another_file_is_not_believed() {
    let big = |name| vec![Leaf::with_text(format!("{name}{}", " ".repeat(5 << 20)))];
    let (_dir, path) = log_of(log_file(&big("first")));
    assert_eq!(stored_tree(&path).await, tree_of(&big("first")));
    files::replace(&path, log_file(&big("other"))).unwrap();
    assert_eq!(stored_tree(&path).await, tree_of(&big("other")));
    fs::write(&path, log_file(&leaves(0..3))).unwrap();
    assert_eq!(stored_tree(&path).await, tree_of(&leaves(0..3)));
}

#[tokio::test]
async fn a_line_cut_short_is_set_aside_and_a_whole_one_is_kept() {
    let text = log_file(&leaves(0..3));
    for (cut, size) in [(1, 3), (10, 2)] {
        let (_dir, path) = log_of(&text[..text.len() - cut]);
        let storage = FileStorage::open(&path).await.unwrap();
        let first = storage.append(Position::Exactly(size), leaves(size..5).into()).await;
        assert_eq!(first, Ok(Some(size)));
        assert_eq!(fs::read(&path).unwrap(), log_file(&leaves(0..5)));
        assert_eq!(with_suffix(&path, ".torn").exists(), size == 2);
    }
}

#[tokio::test]
async fn a_damaged_or_missing_file_is_refused_and_left_alone() {
    let (_dir, path) = log_of(log_file(&leaves(0..2)));
    snapshot(&path).await.unwrap();
    File::options().append(true).open(&path).unwrap().write_all(b"oops\n").unwrap();
    let error = async || snapshot(&path).await.err().unwrap().to_string();
    assert!(error().await.contains("leaf 2 is damaged"));
    assert!(fs::read(&path).unwrap().ends_with(b"oops\n"));
    fs::remove_file(&path).unwrap();
    assert!(error().await.contains("is missing"));
    assert!(!path.exists());
}

#[tokio::test]
async fn pruning_keeps_the_tree_and_its_running_writer() {
    use custody_log_client::Log;

    let (_dir, path) = log_of("");
    let log = crate::LocalLog::open(&path, custody_evidence::PrivateKey::generate()).await.unwrap();
    let texts = ["old", "new", "newer"].map(|text| Leaf::with_text(text.to_owned()));
    log.append(&texts[..2], None).await.unwrap();
    assert_eq!(prune(&path, |text| text == "old"), Ok(Pruned { pruned: 1, kept: 1 }));
    log.append(&texts[2..], None).await.unwrap();
    assert_eq!(log.newest_head().unwrap().head.tree(), tree_of(&texts));
    let expected = [texts[0].hash.into(), texts[1].clone(), texts[2].clone()];
    assert_eq!(fs::read(&path).unwrap(), log_file(&expected));
}
