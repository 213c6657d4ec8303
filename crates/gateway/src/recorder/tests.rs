use std::time::Duration;

use custody_evidence::Time;
use custody_evidence::receipt::Execution;
use custody_specimens::json;
use custody_store::Spend;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::*;
use crate::pipeline::ReceiptDraft;
use crate::testing::{PERMIT_ALL, TestGateway};

async fn start() -> TestGateway {
    TestGateway::start(PERMIT_ALL, json!({})).await
}

fn draft() -> (Uuid, ReceiptDraft) {
    let id = Uuid::new_v4();
    let predicate = json!({
        "receiptId": id, "timestamp": Time::now(), "issuer": {"kind": "gateway"},
        "agent": {"id": "agent"}, "principal": {"id": "user"}, "tool": {"name": "get"},
    });
    (id, ReceiptDraft::new(json(&predicate.to_string()).into_object().unwrap(), None, &[]))
}

async fn begin(
    recorder: &Recorder,
    draft: &ReceiptDraft,
    precommits: bool,
) -> (InFlight, Precommit) {
    match recorder
        .begin(draft.intent(precommits, &recorder.key()), Claims::default())
        .await
        .unwrap()
    {
        Begin::Stored(call, precommit) => (call, precommit),
        Begin::Conflict(conflict) => panic!("{conflict:?}"),
    }
}

fn executed(recorder: &Recorder, draft: ReceiptDraft) -> Receipt {
    draft.sign(&Execution::Answered(json(r#"{"content": []}"#)), &recorder.key())
}

#[tokio::test]
async fn begin_says_whether_the_authorization_is_logged() {
    let test = start().await;
    let recorder = &test.gateway.recorder;
    assert!(matches!(begin(recorder, &draft().1, false).await.1, Precommit::NotRequired));
    assert!(matches!(begin(recorder, &draft().1, true).await.1, Precommit::Logged(_)));
    test.log.set_down(true);
    let (_, precommit) = begin(recorder, &draft().1, true).await;
    assert!(matches!(precommit, Precommit::Failed(why) if why.contains("injected failure")));
}

#[tokio::test]
async fn only_one_call_can_spend_an_approval() {
    let test = start().await;
    let recorder = &test.gateway.recorder;
    let spend = Spend::Approval { id: Uuid::new_v4(), issued_at: Time::now(), request: None };
    let claims = Claims { approval: Some(spend), operation: None };
    let begin = || recorder.begin(draft().1.intent(false, &recorder.key()), claims.clone());
    let first = begin().await.unwrap();
    assert!(matches!((&first, begin().await.unwrap()), (Begin::Stored(..), Begin::Conflict(_))));
}

#[tokio::test]
async fn an_outcome_is_stored_once_the_store_is_back() {
    let (test, (id, draft)) = (start().await, draft());
    let recorder = &test.gateway.recorder;
    let (call, _) = begin(recorder, &draft, false).await;
    test.store.fail_writes("entries");
    let mut finishing = std::pin::pin!(recorder.finish(call, executed(recorder, draft), None));
    assert!(timeout(Duration::from_millis(300), &mut finishing).await.is_err());
    test.store.allow_writes("entries");
    assert_eq!(finishing.await.unwrap(), Recorded::Logged);
    assert_eq!(test.receipt(id).await.unwrap()["execution"]["status"], "executed");
}

#[tokio::test]
async fn a_receipt_waits_in_the_outbox_until_the_log_is_back() {
    let (test, (id, draft)) = (start().await, draft());
    let recorder = &test.gateway.recorder;
    test.log.set_down(true);
    assert_eq!(recorder.record(executed(recorder, draft), None).await.unwrap(), Recorded::InOutbox);
    test.log.set_down(false);
    let logged = async {
        while recorder.store().get(id).await.unwrap().unwrap().into_bundle().is_none() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(Duration::from_secs(60), logged).await.unwrap();
}

#[tokio::test]
async fn recovery_gives_an_abandoned_call_a_receipt_with_an_unknown_outcome() {
    let (test, (id, draft)) = (start().await, draft());
    let recorder = &test.gateway.recorder;
    let (call, _) = begin(recorder, &draft, false).await;
    recorder.recover().await.unwrap();
    assert_eq!(test.receipt(id).await, None);
    drop(call);
    recorder.recover().await.unwrap();
    assert_eq!(test.receipt(id).await.unwrap()["execution"]["outcome"], "unknown");
}
