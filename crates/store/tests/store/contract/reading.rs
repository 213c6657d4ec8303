//! Tests of searching, paging and following a store.

use custody_evidence::Time;
use custody_evidence::receipt::{Status, Summary};
use custody_store::{Filter, Kind, Order, Query, Reader, Receipt, Records, Seq, Store};
use futures_util::future::try_join_all;

use super::samples::{denial, envelope, large_denial, logged, summary};
use super::{new_location, open};

async fn every_page(records: &dyn Records, filter: &Filter, order: Order) -> Vec<Seq> {
    let mut query = Query { filter: filter.clone(), order, cursor: None, limit: 97 };
    let mut seqs = Vec::new();
    loop {
        let page = records.page(&query).await.unwrap();
        seqs.extend(page.entries.iter().map(|entry| entry.seq));
        query.cursor = Some(page.cursor);
        if !page.more {
            return seqs;
        }
    }
}

fn varied(n: i64) -> Summary {
    Summary {
        time: Time::from_millis(1000 * n + 5000 * (n % 2)),
        agent: format!("agent-{}", n % 7),
        principal: format!("user-{}", n / 300),
        tool: format!("tool-{}", n % 14),
        status: Some(Status::ALL[n as usize % 5]),
        ..summary()
    }
}

#[tokio::test]
async fn a_search_finds_what_looking_at_every_entry_would() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let (summaries, envelope): (Vec<_>, _) = ((1..=2300).map(varied).collect(), envelope(""));
    let receipt = |summary| Receipt { summary, envelope: envelope.clone(), ..denial() };
    let records = summaries.iter().map(|summary| store.record(receipt(summary.clone())));
    let mut stored: Vec<_> =
        try_join_all(records).await.unwrap().into_iter().zip(summaries).collect();
    stored.sort_by_key(|(seq, _)| *seq);

    let (text, time) =
        (|text: &str| Some(text.to_owned()), |s: i64| Some(Time::from_millis(s * 1000)));
    let all = Filter::receipts;
    let by_id = [1, 1023, 1024, 2047, 2048, 2300].map(|seq| Some(stored[seq - 1].1.id));
    let filters = [
        all(),
        Filter { kind: Some(Kind::Policy), ..all() },
        Filter { agent: text("agent-3"), ..all() },
        Filter { agent: text("agent-3"), tool: text("tool-4"), ..all() },
        Filter { agent: text("agent-3"), tool: text("tool-10"), ..all() },
        Filter { principal: text("user-3"), status: Some(Status::Denied), ..all() },
        Filter { from: time(1020), to: time(1030), ..all() },
        Filter { from: time(2040), tool: text("tool-1"), ..all() },
    ];
    for filter in filters.into_iter().chain(by_id.map(|id| Filter { id, ..all() })) {
        let matches = stored.iter().filter(|(_, summary)| filter.matches(Kind::Receipt, summary));
        let mut expected: Vec<_> = matches.map(|(seq, _)| *seq).collect();
        assert_eq!(every_page(&store, &filter, Order::OldestFirst).await, expected, "{filter:?}");
        expected.reverse();
        assert_eq!(every_page(&store, &filter, Order::NewestFirst).await, expected, "{filter:?}");
    }
}

#[tokio::test]
async fn a_follower_sees_each_entry_once() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let reader = Reader::open(&location).await.unwrap();
    let filter = Filter::receipts();
    let mut query = Query { filter, order: Order::OldestFirst, cursor: None, limit: 10 };
    for count in [0, 2, 0, 1] {
        try_join_all((0..count).map(|_| store.record(denial()))).await.unwrap();
        let page = reader.page(&query).await.unwrap();
        assert_eq!((page.entries.len(), page.more), (count, false));
        query.cursor = Some(page.cursor);
    }
}

#[tokio::test]
async fn a_page_of_large_receipts_is_cut_short_and_none_is_lost() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    for bytes in [3 << 19, 3 << 19, 5 << 20] {
        store.record(large_denial(bytes)).await.unwrap();
    }
    let outbox = async |after| -> Vec<_> {
        store.outbox(after, 9).await.unwrap().iter().map(|it| (it.entry.seq, it.is_last)).collect()
    };
    assert_eq!([outbox(0).await, outbox(2).await], [vec![(1, false), (2, false)], vec![(3, true)]]);
    let query =
        Query { filter: Filter::receipts(), order: Order::OldestFirst, cursor: None, limit: 9 };
    assert_eq!(store.page(&query).await.unwrap().entries.len(), 2);
    assert_eq!(every_page(&store, &query.filter, query.order).await, [1, 2, 3]);
}

#[tokio::test]
async fn leaves_come_in_the_logs_order() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    assert_eq!(store.newest_head().await.unwrap(), None);
    try_join_all((0..5).map(|_| store.record(denial()))).await.unwrap();
    let later = logged(2, &[1, 4]);
    store.record_proofs(later.clone());
    store.record_proofs(logged(0, &[3, 2]));
    assert_eq!(store.outbox(0, 9).await.unwrap().len(), 1);

    let leaves = store.leaves(1, 2).await.unwrap();
    assert_eq!(leaves.iter().map(|entry| entry.seq).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(store.newest_head().await.unwrap().as_ref(), Some(&*later[0].1.tree_head));
}

#[tokio::test]
async fn the_newest_head_is_that_of_an_old_entry_if_it_was_logged_last() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    try_join_all((0..20).map(|_| store.record(denial()))).await.unwrap();
    (2..=20).for_each(|seq| store.record_proofs(logged(seq - 2, &[seq])));
    let last = logged(19, &[1]);
    store.record_proofs(last.clone());
    assert!(store.outbox(0, 9).await.unwrap().is_empty());
    assert_eq!(store.newest_head().await.unwrap().as_ref(), Some(&*last[0].1.tree_head));
}

#[tokio::test]
async fn a_reader_makes_no_store() {
    let (location, _guard) = new_location();
    for _ in 0..2 {
        let error = Reader::open(&location).await.err().unwrap().to_string();
        assert!(
            error.contains("no evidence store") && error.contains(&location.to_string()),
            "{error}"
        );
    }
}
