//! Tests of the gateway's client against logs that misbehave.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use custody_evidence::Digest;
use custody_log_client::{AppendError, Leaf, Log as _};

use super::*;
use crate::testing::{leaves, tree_of};

impl TestServer {
    /// A client of this log, whose answers pass through `change` with the request's path.
    async fn client_through(
        &self,
        change: impl Fn(&str, &mut Value) -> u16 + Clone + Send + Sync + 'static,
    ) -> RemoteLog {
        let layer = from_fn(move |request: Request, next: Next| {
            let change = change.clone();
            async move {
                let path = request.uri().path().to_owned();
                let body =
                    http::read_body(next.run(request).await.into_body(), 1 << 24).await.unwrap();
                let mut answer = serde_json::from_slice(&body).unwrap();
                let status = change(&path, &mut answer);
                Response::builder().status(status).body(Body::from(answer.to_string())).unwrap()
            }
        });
        let url = serve(self.service.router().layer(layer)).await;
        RemoteLog::new(RemoteOptions { url, ..self.options() }).unwrap()
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, AppendError>, words: &str) {
    assert!(
        matches!(&outcome, Err(AppendError::Refused(why)) if why.contains(words)),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn an_answer_that_does_not_hold_is_a_refusal() {
    let log = TestServer::start().await;
    let known = log.client();
    known.append(&leaves(0..7), None).await.unwrap();
    type Tamper = fn(&mut Value);
    let cases: [(Tamper, &str); 5] = [
        (|answer| answer["indices"][0] = json!(0), "does not put the leaves"),
        (|answer| answer["indices"] = json!([]), "does not put the leaves"),
        (|answer| answer["hashes"][0] = json!(Digest::of("")), "does not put the leaves"),
        (|answer| answer["consistency"] = json!([]), "does not extend"),
        (|answer| answer["treeHead"]["signatures"] = json!([]), "none of the pinned keys"),
    ];
    for (tamper, words) in cases {
        let client = log
            .client_through(move |_, answer| {
                tamper(answer);
                200
            })
            .await;
        client.remember(known.newest_head().unwrap());
        assert_refused(client.append(&leaves(7..9), None).await, words);
        assert_eq!(client.newest_head(), known.newest_head());
    }
    let other =
        RemoteLog::new(RemoteOptions { log_id: Some("other".into()), ..log.options() }).unwrap();
    assert_refused(other.append(&leaves(0..1), None).await, "logId");
}

#[tokio::test]
async fn a_lost_answer_is_asked_for_again_and_costs_no_second_leaf() {
    let log = TestServer::start().await;
    let attempts = Arc::new(AtomicUsize::new(0));
    let counter = attempts.clone();
    let client = log
        .client_through(
            move |_, _| if counter.fetch_add(1, Ordering::Relaxed) == 2 { 200 } else { 502 },
        )
        .await;
    client.append(&leaves(0..3), None).await.unwrap();
    assert_eq!(client.newest_head().unwrap().head.tree(), tree_of(&leaves(0..3)));
    assert!(matches!(client.append(&leaves(3..4), None).await, Err(AppendError::Down(_))));
    assert_eq!(attempts.load(Ordering::Relaxed), 6);
}

#[tokio::test]
async fn a_log_that_never_answers_is_down() {
    let url = serve(Router::new().fallback(std::future::pending::<()>)).await;
    let options = RemoteOptions {
        url,
        timeout: Duration::from_millis(50),
        ..TestServer::start().await.options()
    };
    let outcome = RemoteLog::new(options).unwrap().append(&leaves(0..1), None).await;
    assert!(matches!(outcome, Err(AppendError::Down(_))));
}

#[tokio::test]
async fn a_log_without_batches_takes_the_leaves_one_by_one() {
    let log = TestServer::start().await;
    let plain =
        Router::new().route("/append-batch", post(no_route)).fallback_service(log.service.router());
    let client =
        RemoteLog::new(RemoteOptions { url: serve(plain).await, ..log.options() }).unwrap();
    let proofs = client.append(&leaves(0..4), None).await.unwrap();
    assert_eq!(
        proofs.iter().map(|proof| proof.inclusion.tree_size).collect::<Vec<_>>(),
        [1, 2, 3, 4]
    );
}

#[tokio::test]
async fn keys_are_pinned_at_first_use_and_keys_and_token_can_be_replaced() {
    let log = TestServer::start().await;
    let client =
        RemoteLog::new(RemoteOptions { keys: vec![], token: None, ..log.options() }).unwrap();
    assert_refused(client.append(&leaves(0..1), None).await, "401");
    client.set_token(Some(Secret::new(TOKEN)));
    client.append(&leaves(0..1), None).await.unwrap();
    client.set_keys(vec![PrivateKey::generate().public()]);
    client.set_keys(vec![]);
    assert_refused(client.append(&leaves(1..2), None).await, "pinned");
}

#[tokio::test]
async fn a_text_that_no_log_would_take_goes_as_its_hash() {
    let log = TestServer::start().await;
    let texts = [Leaf::with_text("\"".repeat(40_000)), Leaf::with_text("short".into())];
    log.client().append(&texts, None).await.unwrap();
    let stored = std::fs::read(log.dir.path().join("log.jsonl")).unwrap();
    assert_eq!(stored, crate::testing::log_file(&[texts[0].hash.into(), texts[1].clone()]));
}

#[tokio::test]
async fn an_export_says_when_the_leaves_do_not_match_what_was_signed() {
    let log = TestServer::start().await;
    log.client().append(&leaves(0..5), None).await.unwrap();
    log.service.publish_now().await.unwrap();
    log.client().append(&leaves(5..8), None).await.unwrap();
    for (given, problem) in
        [(leaves(0..8), None), (leaves(1..9), Some("do not hash")), (vec![], Some("more leaves"))]
    {
        let page = json!({"since": 0, "size": 8, "leaves": given.iter().map(|leaf| leaf.hash).collect::<Vec<_>>()});
        let front = Router::new()
            .route("/leaves", get(async || Json(page)))
            .fallback_service(log.service.router());
        let reader = LogReader::new(serve(front).await, Some(Secret::new(TOKEN))).unwrap();
        let summary =
            custody_log_client::export::export(&reader, &[], &[], &log.dir.path().join("out"))
                .await
                .unwrap();
        assert_eq!((summary.ok, summary.problems.len()), problem.map_or((true, 0), |_| (false, 2)));
        assert!(summary.problems.iter().all(|found| found.contains(problem.unwrap())));
    }
}
