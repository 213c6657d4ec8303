//! Explaining one call, and checking its case file.

use super::*;
use crate::console::check_case;
use crate::explain::{Case, Pack};

async fn case_of(fixture: &Fixture, source: &Source, id: Uuid) -> Case {
    let entry = source.receipt(id).await.unwrap().unwrap();
    let pack = Pack::gather(source, &entry, None, &[]).await.unwrap();
    Case::new(pack, false, fixture.world.trust())
}

fn answer<'a>(case: &'a Case, label: &str) -> &'a str {
    &case.explanation.iter().find(|answer| answer.label == label).unwrap().text
}

#[tokio::test]
async fn a_denial_names_a_rule_only_if_the_policy_was_asked() {
    let mut fixture = Fixture::new().await;
    let forbidden = fixture.add_denial(500, &["policy1"], None).await;
    let failed_rule = Refusal::RuleFailed { position: 1, why: "overflow".into() };
    let failed = fixture.add_denial(7, &[], Some(failed_rule)).await;
    let refused = fixture.add_denial(500, &[], Some(Refusal::CallsUsedUp { limit: 1 })).await;
    let source = fixture.source().await;
    for (id, amount) in [(forbidden, 500), (failed, 7)] {
        let case = case_of(&fixture, &source, id).await;
        let why = answer(&case, "WHY");
        assert!(why.contains("limit (policy1) is"), "{why}");
        assert!(why.ends_with(&format!("context.args.amount = {amount}")), "{why}");
    }
    assert_eq!(
        answer(&case_of(&fixture, &source, refused).await, "WHY"),
        "denied: delegation grant allows 1 calls in all, and they are used up"
    );
}

#[tokio::test]
async fn a_case_file_verifies_until_an_answer_is_changed() {
    let (fixture, ids) = Fixture::with_refunds(&[4242]).await;
    let case = case_of(&fixture, &fixture.source().await, ids[0]).await;
    let (text, trust) = (case.to_json(), fixture.world.trust());
    assert!(check_case(&text, false, Some(&trust)).verification.ok);
    assert!(!check_case(&text.replace("4242", "42"), false, Some(&trust)).verification.ok);
}

#[tokio::test]
async fn a_store_that_fails_is_not_taken_for_one_without_the_policy() {
    let (fixture, ids) = Fixture::with_refunds(&[1]).await;
    let source = fixture.source().await;
    let entry = source.receipt(ids[0]).await.unwrap().unwrap();
    fixture.store.fail_reads("bodies");
    assert_store_error(Pack::gather(&source, &entry, None, &[]).await);
}
