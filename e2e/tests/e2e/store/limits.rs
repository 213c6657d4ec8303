//! Tests of grants that limit the number of calls.

use custody_e2e::Site;
use custody_evidence::grant::{Claims, Limits};
use futures_util::future::join_all;

use super::payment_site::{PaymentSite, REFUND, assert_refused, refund};

fn limit(site: &mut PaymentSite, calls_per_minute: Option<u32>, total_calls: Option<u32>) {
    let limits = Some(Limits { calls_per_minute, total_calls });
    site.grant_claims(Claims { limits, ..Site::claims(&[REFUND]) });
}

#[tokio::test]
async fn an_agent_over_its_limit_is_refused_on_every_replica_and_adds_one_receipt() {
    for mut site in PaymentSite::on_both() {
        limit(&mut site, None, Some(5));
        let replicas = [site.gateway(), site.gateway()];
        assert_refused(&replicas[0].1.call("unheard.of", refund(1)).await, "scopes");
        let calls = (0..40).map(|n| replicas[n % 2].1.call(REFUND, refund(1)));
        assert_eq!(join_all(calls).await.iter().filter(|answer| !answer.is_error()).count(), 4);
        drop(replicas);
        assert_refused(&site.gateway().1.call(REFUND, refund(1)).await, "5 calls in all");
        assert_eq!((site.refunds_sent().await, site.receipt_files().len()), (4, 6));
        site.assert_verifies();
    }
}

#[tokio::test]
async fn a_limit_by_the_minute_says_when_to_try_again() {
    let mut site = PaymentSite::on_sqlite();
    limit(&mut site, Some(1), None);
    let (_gateway, agent) = site.gateway();
    let answers = join_all([1, 2].map(|amount| agent.call(REFUND, refund(amount)))).await;
    assert_refused(
        answers.iter().find(|answer| answer.is_error()).unwrap(),
        "a minute; try again at",
    );
    assert_eq!(site.refunds_sent().await, 1);
}
