//! Finding calls.

use custody_evidence::receipt::Status;
use custody_store::Order;

use super::*;
use crate::search::Search;

async fn ids(search: &Search, source: &Source) -> Result<Vec<Uuid>> {
    let found = search.next(source, Order::OldestFirst, None, 10).await?;
    Ok(found.receipts.iter().map(|(row, _)| row.receipt_id).collect())
}

#[tokio::test]
async fn a_transaction_or_customer_must_match_whole() {
    let (fixture, all) = Fixture::with_refunds(&[1, 12]).await;
    let source = fixture.source().await;
    let by_customer = Search { customer: Some("cust_1".into()), ..Search::default() };
    assert_eq!(ids(&by_customer, &source).await.unwrap(), all[..1]);
    let by_transaction = Search { transaction: Some("re_12".into()), ..Search::default() };
    assert_eq!(ids(&by_transaction, &source).await.unwrap(), all[1..]);
}

#[tokio::test]
async fn the_cursor_continues_after_the_last_match_that_was_returned() {
    let (fixture, all) = Fixture::with_refunds(&[1, 2, 3]).await;
    let (source, search) =
        (fixture.source().await, Search { text: Some("cust_".into()), ..Search::default() });
    let first = search.next(&source, Order::OldestFirst, None, 2).await.unwrap();
    let rest = search.next(&source, Order::OldestFirst, Some(first.cursor), 2).await.unwrap();
    assert!(first.more && !rest.more);
    let found = first.receipts.iter().chain(&rest.receipts).map(|(row, _)| row.receipt_id);
    assert_eq!(Vec::from_iter(found), all);
}

#[tokio::test]
async fn a_row_shows_what_was_signed_and_not_the_altered_index() {
    let (fixture, _) = Fixture::with_refunds(&[1]).await;
    let source = fixture.source().await;
    fixture.store.execute("UPDATE entries SET tool = 'other', status = 'denied' WHERE seq = 2");
    let mut search = Search::default();
    let (row, entry) =
        &search.next(&source, Order::OldestFirst, None, 9).await.unwrap().receipts[0];
    assert_eq!((&*row.tool, row.status, row.index_altered), (TOOL, Some(Status::Executed), true));
    let report = source.verify(&fixture.verifier(), entry).unwrap();
    assert_eq!(report.failing(), ["store's index matches the signed statement"]);
    search.filter.tool = Some("other".into());
    assert!(ids(&search, &source).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_store_that_fails_gives_an_error_and_not_an_empty_list() {
    let (fixture, _) = Fixture::with_refunds(&[1]).await;
    let source = fixture.source().await;
    fixture.store.fail_reads("bodies");
    assert_store_error(ids(&Search::default(), &source).await);
}
