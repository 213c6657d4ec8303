//! Tests of tenants, usage, imports and copies in a SQLite registry.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::Month;
use crate::testing::{leaves, log_file, tree_of};

async fn registry(dir: &TempDir, name: &str) -> Registry {
    Registry::open(&Location::File(dir.path().join(name))).await.unwrap()
}

async fn import(
    dir: &TempDir,
    into: &Registry,
    leaves: &[custody_log_client::Leaf],
) -> Result<u64, LogError> {
    let path = dir.path().join("import.jsonl");
    fs::write(&path, log_file(leaves)).unwrap();
    Ok(into.import("me", "acme", &TenantSettings::default(), &path).await?.added)
}

#[tokio::test]
async fn names_and_log_ids_are_safe_and_belong_to_one_tenant_for_ever() {
    let dir = TempDir::new().unwrap();
    let registry = registry(&dir, "log").await;
    let with =
        |log_id: &str| TenantSettings { log_id: Some(log_id.into()), ..TenantSettings::default() };
    registry.add_tenant("me", "acme", &with("eu")).await.unwrap();
    let refused = [
        ("acme", "x"),
        ("ACME", "x"),
        ("b", "eu"),
        ("b", "default"),
        ("b", "a b"),
        ("..", "x"),
        ("a/b", "x"),
        ("", "x"),
    ];
    for (id, log_id) in refused {
        assert!(
            matches!(registry.add_tenant("me", id, &with(log_id)).await, Err(LogError::Invalid(_))),
            "{id}"
        );
    }
    assert!(
        registry
            .set_tenant("me", "acme", &with("us"))
            .await
            .unwrap_err()
            .to_string()
            .contains("pin")
    );
    assert_eq!(registry.audit(None, 10).await.unwrap().len(), 1);
}

#[tokio::test]
async fn each_month_counts_its_own_appends() {
    let dir = TempDir::new().unwrap();
    let registry = registry(&dir, "log").await;
    import(&dir, &registry, &leaves(0..30)).await.unwrap();
    let ledger = UsageLedger { registry: registry.clone(), tenant: "acme".into() };
    let month = |text: &str| text.parse::<Month>().unwrap();
    for (name, size, holds) in [("2026-01", 5, 5), ("2026-01", 7, 5), ("2026-03", 12, 12)] {
        assert_eq!(ledger.begin(month(name), size).await, Ok(holds));
    }
    for (name, appends) in [("2025-12", 0), ("2026-01", 7), ("2026-02", 0), ("2026-03", 18)] {
        assert_eq!(registry.usage_of_all(month(name)).await.unwrap()[0].appends, appends, "{name}");
    }
}

#[tokio::test]
async fn an_import_only_ever_extends_a_tree() {
    let dir = TempDir::new().unwrap();
    let registry = registry(&dir, "log").await;
    for (numbers, added) in [(0..10, 10), (0..10, 0), (0..4, 0), (0..5000, 4990)] {
        assert_eq!(import(&dir, &registry, &leaves(numbers)).await, Ok(added));
    }
    for numbers in [1..4, 1..5001, 1..6000] {
        assert!(matches!(
            import(&dir, &registry, &leaves(numbers)).await,
            Err(LogError::Conflict(_))
        ));
    }
    assert_eq!(registry.tree("acme").await.unwrap(), tree_of(&leaves(0..5000)));
}

#[tokio::test]
async fn a_copy_follows_its_source_and_never_overwrites_a_newer_log() {
    let dir = TempDir::new().unwrap();
    let (source, backup) = (registry(&dir, "log").await, registry(&dir, "backup/log").await);
    import(&dir, &source, &leaves(0..10)).await.unwrap();
    let token = source.mint_token("me", "acme", "fleet").await.unwrap();
    source.copy_to(&backup).await.unwrap();
    source.revoke_tokens("me", "acme", &token.hash().short()).await.unwrap();
    import(&dir, &source, &leaves(0..15)).await.unwrap();
    assert!(matches!(backup.copy_to(&source).await, Err(LogError::Conflict(_))));

    let copied = source.copy_to(&backup).await.unwrap();
    assert_eq!(copied, [Transferred { tenant: "acme".into(), added: 5, total: 15 }]);
    assert_eq!(backup.tree("acme").await, source.tree("acme").await);
    assert_eq!(backup.tokens("acme").await, source.tokens("acme").await);

    // The trees are equal now, and still an old backup must not bring a token back.
    let later = source.mint_token("me", "acme", "later").await.unwrap();
    source.copy_to(&backup).await.unwrap();
    source.revoke_tokens("me", "acme", &later.hash().short()).await.unwrap();
    assert!(matches!(backup.copy_to(&source).await, Err(LogError::Conflict(_))));
    assert_eq!(source.existing_tenant("acme").await.unwrap().tokens, 0);
}

#[tokio::test]
async fn a_policy_is_published_once_under_its_digest() {
    let dir = TempDir::new().unwrap();
    let registry = registry(&dir, "log").await;
    registry.add_tenant("me", "acme", &TenantSettings::default()).await.unwrap();
    let digest = registry.add_policy("me", "acme", "v1", "permit();").await.unwrap();
    assert!(matches!(
        registry.add_policy("me", "acme", "v2", "permit();").await,
        Err(LogError::Conflict(_))
    ));
    let listed = registry.policies("acme").await.unwrap();
    assert_eq!((listed[0].digest, listed[0].bytes), (Digest::of("permit();"), 9));
    assert_eq!(registry.remove_policy("me", "other", digest).await, Ok(false));
    assert_eq!(registry.remove_policy("me", "acme", digest).await, Ok(true));
}
