use std::fs;
use std::path::Path;

use custody_evidence::{Digest, PrivateKey, Secret};
use custody_store::{Database, Guards, Location};
use tempfile::TempDir;

use super::{Purpose, Sealer, SealingSecret};

fn fixed_secret(text: &str) -> SealingSecret {
    SealingSecret::new(&Secret::new(text), &PrivateKey::from_seed(&[1; 32]))
}

async fn open_store(dir: &TempDir) -> Database {
    Database::open(&Location::Dir(dir.path().join("store"))).await.unwrap()
}

async fn load(store: &Database, key: &PrivateKey, key_dir: &Path) -> Sealer {
    Sealer::new(&SealingSecret::load(store, key, key_dir).await.unwrap(), Purpose::Operations)
}

#[test]
fn only_the_same_secret_and_purpose_open_a_sealed_text() {
    let sealer = |secret, purpose| Sealer::new(&fixed_secret(secret), purpose);
    let sealed = sealer("a", Purpose::Rounds).seal("text");
    assert_eq!(sealer("a", Purpose::Rounds).open(&sealed).as_deref(), Some("text"));
    assert_eq!(sealer("a", Purpose::Notes).open(&sealed), None);
    assert_eq!(sealer("b", Purpose::Rounds).open(&sealed), None);
}

#[test]
fn a_text_that_was_changed_or_cut_short_does_not_open() {
    let sealer = Sealer::new(&fixed_secret("a"), Purpose::Rounds);
    let sealed = sealer.seal("hello");
    for at in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed.replace_range(at..=at, if &sealed[at..=at] == "A" { "Q" } else { "A" });
        assert_eq!((sealer.open(&changed), sealer.open(&sealed[..at])), (None, None), "{at}");
    }
}

#[test]
fn equal_texts_seal_alike_only_where_the_store_compares_them() {
    let is_repeatable = |purpose| {
        let seal = || Sealer::new(&fixed_secret("a"), purpose).seal("text");
        seal() == seal()
    };
    assert!(is_repeatable(Purpose::Facts) && is_repeatable(Purpose::Sessions));
    assert!(!is_repeatable(Purpose::ApprovalRequests) && !is_repeatable(Purpose::Operations));
}

/// The expected values were computed with Python's `cryptography` package.
#[test]
fn the_format_is_hkdf_gcm_siv_and_hmac() {
    let sealer = Sealer::new(&fixed_secret("a"), Purpose::Facts);
    assert_eq!(sealer.seal("text"), "v2.AAAAAAAAAAAAAAAAfGhgMDF_GpNqfexv5hjECvDMYMA");
    assert_eq!(
        sealer.blind(Digest([7; 32])).to_string(),
        "ea49d123cf5376f00b9a3c81b578c76631dde3748e9c805ac2146412fa999ec6"
    );
}

#[tokio::test]
async fn sealed_data_opens_after_each_rotation_and_on_a_replica_that_has_only_the_new_key() {
    let (dir, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let store = open_store(&dir).await;
    let sealed = load(&store, &PrivateKey::generate(), dir.path()).await.seal("text");
    for _ in 0..2 {
        let key = PrivateKey::generate();
        assert!(load(&store, &key, dir.path()).await.open(&sealed).is_some());
        let read_only = elsewhere.path().join("absent");
        assert!(load(&store, &key, &read_only).await.open(&sealed).is_some());
    }
}

#[tokio::test]
async fn replicas_that_start_together_agree_and_a_restart_writes_nothing() {
    let (dirs, key) = ([(); 4].map(|()| TempDir::new().unwrap()), PrivateKey::generate());
    let store = open_store(&dirs[0]).await;
    let start =
        |key| futures_util::future::join_all(dirs.iter().map(|it| load(&store, key, it.path())));
    let sealers = start(&key).await;
    let sealed = sealers[0].seal("text");
    assert!(sealers.iter().all(|sealer| sealer.open(&sealed).is_some()));

    let stored = store.wrapped_secrets().await.unwrap();
    start(&key).await;
    assert_eq!(store.wrapped_secrets().await.unwrap(), stored);
    // Any of them can be the first to start after a rotation.
    for dir in &dirs {
        assert!(load(&store, &PrivateKey::generate(), dir.path()).await.open(&sealed).is_some());
    }
}

#[tokio::test]
async fn without_a_sealing_key_the_old_signing_key_takes_its_place() {
    let (dir, old) = (TempDir::new().unwrap(), PrivateKey::generate());
    let (store, keys) = (open_store(&dir).await, dir.path().join("keys"));
    // No file can be created in it, whoever runs the test.
    fs::write(&keys, "").unwrap();
    let sealed = load(&store, &old, &keys).await.seal("text");
    assert!(load(&store, &PrivateKey::generate(), &keys).await.open(&sealed).is_none());
    assert!(load(&store, &old, &keys).await.open(&sealed).is_some());

    fs::write(dir.path().join("sealing.key"), old.to_pem().expose()).unwrap();
    assert!(load(&store, &PrivateKey::generate(), dir.path()).await.open(&sealed).is_some());
}

/// A request for approval, as version 0.1.0 stored it under the signing key whose seed is all ones.
const SEALED_BY_V1: &str = "0mm-OYbriQRf8K0rlbd3jcHpgt2XsCaEMFIxdnzTNn-JWfIMmpQmpfMmG79ileBlXq803hkthEVmiJ3GVLXYC9jSrcHsLKkXP1Cbg4M";

#[tokio::test]
async fn what_version_1_sealed_opens_even_after_a_rotation() {
    let dir = TempDir::new().unwrap();
    let store = open_store(&dir).await;
    for key in [PrivateKey::from_seed(&[1; 32]), PrivateKey::generate()] {
        let secret = SealingSecret::load(&store, &key, dir.path()).await.unwrap();
        let opened = Sealer::new(&secret, Purpose::ApprovalRequests).open(SEALED_BY_V1);
        assert_eq!(opened.as_deref(), Some(r#"{"waiting":{"args":{"amount":5},"approval":null}}"#));
    }
}
