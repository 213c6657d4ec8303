//! Replaying recorded calls under another policy.

use std::collections::HashMap;

use custody_policy::Policy;
use custody_store::Filter;

use super::*;
use crate::simulate::{Proposal, Simulation};

const STRICTER: &str = "permit (principal, action, resource) when { context.args.amount < 10 };";

async fn simulate(fixture: &Fixture, source: &Source) -> Result<Simulation> {
    let (policy, verifier) = (&Policy::compile(STRICTER).unwrap(), &fixture.verifier());
    Proposal { policy, verifier, disclosures: HashMap::new() }
        .run(source, Filter::default(), 0)
        .await
}

#[tokio::test]
async fn only_the_calls_whose_decision_changes_are_listed() {
    let (fixture, ids) = Fixture::with_refunds(&[1, 50]).await;
    let found = simulate(&fixture, &fixture.source().await).await.unwrap();
    assert_eq!((found.evaluated, found.unchanged, found.complete), (2, 1, true));
    assert_eq!(found.groups[0].reason, "allow -> deny: no permit policy matched");
    assert_eq!(found.groups[0].receipt_ids, ids[1..]);
}

#[tokio::test]
async fn a_failed_rule_is_replayed_and_any_other_refusal_is_skipped() {
    let mut fixture = Fixture::new().await;
    let failed_rule = Refusal::RuleFailed { position: 1, why: "overflow".into() };
    let replayed = fixture.add_denial(1, &[], Some(failed_rule)).await;
    let refusals = [
        Refusal::OutOfScope { tool: "policy0: x".into() },
        Refusal::Other("policy says no".into()),
    ];
    for refusal in &refusals {
        fixture.add_denial(1, &[], Some(refusal.clone())).await;
    }
    let found = simulate(&fixture, &fixture.source().await).await.unwrap();
    assert_eq!(Vec::from_iter(found.changes.iter().map(|it| it.receipt_id)), [replayed]);
    let expected = refusals.map(|it| format!("it was refused before the policy was asked: {it}"));
    assert_eq!(Vec::from_iter(found.skipped.into_iter().map(|it| it.reason)), expected);
    assert!(!found.complete);
}

#[tokio::test]
async fn a_lost_entry_makes_it_incomplete_and_a_store_that_fails_is_an_error() {
    let (fixture, _) = Fixture::with_refunds(&[1, 2]).await;
    let source = fixture.source().await;
    fixture.delete_entry(2);
    let found = simulate(&fixture, &source).await.unwrap();
    assert_eq!((found.evaluated, found.skipped.len(), found.complete), (1, 0, false));
    fixture.store.fail_reads("bodies");
    assert_store_error(simulate(&fixture, &source).await);
}
