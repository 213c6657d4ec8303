//! Accounting for every leaf, in a store and in an export.

use std::fs;
use std::time::Duration;

use custody_evidence::statement::PrunedLeaf;
use tempfile::TempDir;

use super::*;
use crate::Logs;
use crate::audit::{self, Audit, Inventory, Problem};
use crate::export::{self, Period};

async fn inventory(fixture: &Fixture, source: &Source, log_size: u64) -> Result<Inventory> {
    Inventory::take(source, &fixture.verifier(), None, log_size).await
}

async fn export_into(dir: &TempDir, source: &Source) -> Result<export::Exported> {
    export::write(source, &Logs::default(), Period::default(), dir.path(), &|_, _| {}).await
}

fn verify_export(fixture: &Fixture, dir: &TempDir) -> Result<Audit> {
    audit::export(dir.path(), &fixture.verifier(), Period::default(), &|_, _| {})
}

fn problems(audit: &Audit) -> Vec<Problem> {
    audit.findings.iter().map(|finding| finding.problem).collect()
}

#[tokio::test]
async fn a_missing_entry_is_told_from_a_pruned_one() {
    let (mut fixture, _) = Fixture::with_refunds(&[1, 2, 3]).await;
    let leaves = vec![PrunedLeaf { index: 1, hash: fixture.world.leaves[1] }];
    fixture.add_statement(Kind::Pruning, Event::Pruning { leaves, reason: "old".into() }).await;
    let source = fixture.source().await;
    fixture.delete_entry(2);
    let pruned = inventory(&fixture, &source, 0).await.unwrap();
    assert_eq!((pruned.leaves, pruned.pruned, pruned.missing, pruned.is_intact()), (5, 1, 0, true));
    fixture.delete_entry(3);
    let lost = inventory(&fixture, &source, 0).await.unwrap();
    assert_eq!((lost.pruned, lost.missing, lost.is_intact()), (1, 1, false));
    assert_eq!(lost.findings[0].subject, "leaf 2");
}

#[tokio::test]
async fn the_size_of_the_log_shows_that_the_newest_entries_are_gone() {
    let (fixture, _) = Fixture::with_refunds(&[1]).await;
    let found = inventory(&fixture, &fixture.source().await, 4).await.unwrap();
    assert_eq!((found.missing, &*found.findings[0].subject), (2, "leaves 2 to 3"));
}

#[tokio::test]
async fn an_export_verifies_until_a_receipt_is_renamed() {
    let ((fixture, ids), dir) = (Fixture::with_refunds(&[1, 2]).await, TempDir::new().unwrap());
    assert_eq!(export_into(&dir, &fixture.source().await).await.unwrap().receipts, 2);
    let audit = verify_export(&fixture, &dir).unwrap();
    assert!(audit.ok() && audit.receipts == 2, "{audit:?}");
    let path = |id: Uuid| dir.path().join(format!("receipts/{id}.json"));
    fs::rename(path(ids[0]), path(Uuid::nil())).unwrap();
    let audit = verify_export(&fixture, &dir).unwrap();
    assert!(!audit.ok());
    assert_eq!(problems(&audit), [Problem::Removed, Problem::Added]);
}

#[tokio::test]
async fn a_call_that_was_forwarded_after_its_revocation_fails_the_export() {
    let (mut fixture, dir) = (Fixture::new().await, TempDir::new().unwrap());
    let grant_digest = Digest::of(fixture.world.grant.payload());
    let revocation = Event::Revocation { grant_digest, resource: None, reason: None };
    fixture.add_statement(Kind::Revocation, revocation).await;
    fixture.world.now = fixture.world.now.plus(Duration::from_secs(2));
    fixture.add_denial(1, &[], None).await;
    fixture.add_receipt(fixture.call(1), Execution::Answered(World::result("").into())).await;
    export_into(&dir, &fixture.source().await).await.unwrap();
    assert_eq!(problems(&verify_export(&fixture, &dir).unwrap()), [Problem::AfterRevocation]);
}

#[tokio::test]
async fn a_store_that_fails_gives_no_verdict_and_no_export_that_verifies() {
    let ((fixture, _), dir) = (Fixture::with_refunds(&[1]).await, TempDir::new().unwrap());
    let source = fixture.source().await;
    fixture.store.fail_reads("bodies");
    assert_store_error(inventory(&fixture, &source, 0).await);
    assert_store_error(audit::store(&source, &fixture.verifier(), &|_, _| {}).await);
    assert_store_error(export_into(&dir, &source).await);
    assert!(verify_export(&fixture, &dir).is_err());
}
