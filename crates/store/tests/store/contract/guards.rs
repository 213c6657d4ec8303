//! Tests of single-use approvals, budgets and limits, with several owners.

use std::time::Duration;

use custody_evidence::grant::Limits;
use custody_evidence::operation::{self, BudgetPeriod};
use custody_evidence::receipt::Status;
use custody_evidence::{Digest, Time};
use custody_store::{
    ClaimError, Claims, Database, Guards, Quota, Records, Request, RequestState, Reservation,
    Spend, Store,
};
use futures_util::future::{join_all, try_join_all};
use uuid::Uuid;

use super::samples::{denial, intent, logged, receipt, summary};
use super::{new_location, open};

const HOUR: Duration = Duration::from_secs(3600);

fn approval(id: Uuid, request: Option<Uuid>) -> Claims {
    Claims {
        approval: Some(Spend::Approval { id, issued_at: Time::now(), request }),
        operation: None,
    }
}

/// A payment out of a budget of 100.
fn payment(name: &str, amount: i64) -> Claims {
    let [id, currency, period] = ["refunds", "USD", "2026-10-14"].map(String::from);
    let reservation = Reservation {
        key: Digest::of(name),
        binding: Digest::of("binding"),
        budget: BudgetPeriod { id, currency, period },
        amount,
        limit: 100,
        is_forgotten_unsent: name.starts_with("derived"),
        sealed: "details".into(),
    };
    Claims { approval: None, operation: Some(reservation) }
}

fn request(call: &str) -> Request {
    let (call, party, expires) = (Digest::of(call), Digest::of("party"), Time::now().plus(HOUR));
    Request {
        former_call: None,
        summary: summary(),
        call,
        party,
        state: RequestState::Pending,
        expires,
        sealed: "call".into(),
    }
}

/// Makes a whole call, and returns its receipt's id.
async fn call(store: &Database, claims: Claims, status: Status) -> Result<Uuid, ClaimError> {
    let intent = intent();
    let signed = receipt(&intent.summary, status);
    let (call, _) = store.begin(intent, claims).await.unwrap()?;
    store.finish(&call, signed).await.unwrap().unwrap();
    Ok(call.id())
}

#[tokio::test]
async fn racing_calls_spend_an_approval_once_and_never_exceed_a_budget() {
    let (location, _guard) = new_location();
    let stores = join_all([&location; 3].map(open)).await;
    let race = async |claims: &dyn Fn(usize) -> Claims| {
        let calls = (0..60).map(|n| call(&stores[n % 3], claims(n), Status::Executed));
        join_all(calls).await.into_iter().flatten().count()
    };
    let id = Uuid::new_v4();
    assert_eq!(race(&|_| approval(id, None)).await, 1);
    assert_eq!(race(&|_| payment("one and the same", 9)).await, 1);
    assert_eq!(race(&|n| payment(&n.to_string(), 7)).await, 13);
    assert_eq!(stores[0].counts().await.unwrap().in_flight, 0);
}

#[tokio::test]
async fn claims_are_taken_whole_and_given_back_only_if_the_call_was_not_sent() {
    let (location, _guard) = new_location();
    let (store, id) = (open(&location).await, Uuid::new_v4());
    let both =
        |name, amount| Claims { operation: payment(name, amount).operation, ..approval(id, None) };
    assert_eq!(call(&store, both("a", 101), Status::Executed).await, Err(ClaimError::OverBudget));
    call(&store, both("a", 100), Status::Withheld).await.unwrap();
    call(&store, both("derived", 100), Status::Withheld).await.unwrap();
    call(&store, both("derived", 60), Status::Error).await.unwrap();
    assert_eq!(call(&store, both("b", 40), Status::Executed).await, Err(ClaimError::Spent));
    call(&store, payment("b", 40), Status::Executed).await.unwrap();

    let Err(ClaimError::Exists(unsent)) = call(&store, payment("a", 0), Status::Executed).await
    else {
        panic!("an operation was begun twice");
    };
    assert_eq!(unsent.outcome, Some(operation::Status::Failed));
    assert_eq!(
        call(&store, payment("c", i64::MAX), Status::Executed).await,
        Err(ClaimError::OverBudget)
    );
}

#[tokio::test]
async fn only_an_approved_call_goes_on_to_another_round_and_only_once() {
    let (location, _guard) = new_location();
    let (store, id) = (open(&location).await, Uuid::new_v4());
    let after = |previous| Claims { approval: Some(Spend::RoundAfter(previous)), operation: None };
    let unapproved = call(&store, Claims::default(), Status::Error).await.unwrap();
    assert_eq!(call(&store, after(unapproved), Status::Error).await, Err(ClaimError::Spent));

    let first = call(&store, approval(id, None), Status::Error).await.unwrap();
    call(&store, after(first), Status::Withheld).await.unwrap();
    assert_eq!(call(&store, after(first), Status::Error).await, Err(ClaimError::Spent));
    assert_eq!(call(&store, approval(id, None), Status::Error).await, Err(ClaimError::Spent));
}

#[tokio::test]
async fn a_failed_operation_frees_its_amount_once_its_settlement_is_logged() {
    let (location, _guard) = new_location();
    let (store, key) = (open(&location).await, Digest::of("a"));
    let first = call(&store, payment("a", 100), Status::Error).await.unwrap();
    let ever = (Time::from_millis(0), Time::now().plus(HOUR));
    assert!(store.take_operations(ever, HOUR).await.unwrap().is_empty());
    assert_eq!(store.take_operations(ever, Duration::ZERO).await.unwrap()[0].receipt, first);

    let settle = || store.settle(key, operation::Status::Failed, denial());
    let seq = settle().await.unwrap().unwrap();
    assert_eq!(settle().await.unwrap(), None);
    store.close_operation(key).await.unwrap();
    assert_eq!(store.open_operations(ever, 9).await.unwrap().len(), 1);
    assert_eq!(call(&store, payment("b", 1), Status::Executed).await, Err(ClaimError::OverBudget));

    store.record_proofs(logged(0, &[seq]));
    try_join_all([key; 2].map(|key| store.close_operation(key))).await.unwrap();
    assert!(store.open_operations(ever, 9).await.unwrap().is_empty());
    assert_eq!(
        call(&store, payment("b", 101), Status::Executed).await,
        Err(ClaimError::OverBudget)
    );
    call(&store, payment("b", 100), Status::Executed).await.unwrap();
}

#[tokio::test]
async fn identical_calls_share_a_request_until_its_approval_is_used() {
    let (location, _guard) = new_location();
    let (store, first) = (open(&location).await, request("refund"));
    let ask = async || store.open_request(request("refund")).await.unwrap().unwrap();
    store.open_request(first.clone()).await.unwrap();
    assert_eq!(ask().await, first);
    assert_eq!(store.pending_requests().await.unwrap(), std::slice::from_ref(&first.summary));

    let decided = Request { state: RequestState::Decided, sealed: "yes".into(), ..first.clone() };
    assert!(!store.amend_request(decided.clone(), "stale".into()).await.unwrap());
    assert!(store.amend_request(decided.clone(), "call".into()).await.unwrap());
    assert!(!store.amend_request(first.clone(), "yes".into()).await.unwrap());
    assert!(store.pending_requests().await.unwrap().is_empty());

    let claims = approval(Uuid::new_v4(), Some(first.summary.id));
    call(&store, claims.clone(), Status::Withheld).await.unwrap();
    assert_eq!(ask().await, decided);
    call(&store, claims, Status::Executed).await.unwrap();
    assert_eq!(store.request(first.summary.id).await.unwrap(), None);
    assert_eq!(ask().await.state, RequestState::Pending);
}

#[tokio::test]
async fn a_party_has_a_bounded_number_of_requests_and_they_expire() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let expired = |n: u32| Request { expires: Time::from_millis(1), ..request(&n.to_string()) };
    try_join_all((0..100).map(|n| store.open_request(expired(n)))).await.unwrap();
    assert!(store.pending_requests().await.unwrap().is_empty());
    assert_eq!(store.open_request(request("more")).await.unwrap(), None);
    store.expire_requests().await.unwrap();
    assert!(store.open_request(request("more")).await.unwrap().is_some());
}

#[tokio::test]
async fn owners_share_a_grants_limits_and_children_count_against_parents() {
    let (location, _guard) = new_location();
    let stores = join_all([&location; 3].map(open)).await;
    let quota = |name: &str, calls_per_minute, total_calls| Quota {
        key: Digest::of(name),
        limits: Limits { calls_per_minute, total_calls },
        expires: None,
    };
    let (parent, child) = (quota("parent", None, Some(12)), quota("child", Some(10), None));
    let counts = (0..30).map(|n| stores[n % 3].count_call(vec![parent, child]));
    let refusals: Vec<_> = try_join_all(counts).await.unwrap().into_iter().flatten().collect();
    assert_eq!(refusals.len(), 20);
    assert_eq!(refusals.iter().filter(|over| over.is_first).count(), 1);
    assert!(refusals.iter().all(|over| over.limit == 10 && over.until.is_some()));

    assert_eq!(stores[0].count_call(vec![parent]).await.unwrap(), None);
    let over = stores[1].count_call(vec![parent]).await.unwrap().unwrap();
    assert_eq!((over.limit, over.until, over.is_first), (12, None, true));
}
