//! Tests of appends, quotas, rate limits and the signer.

use custody_evidence::head::{self, TreeHead};
use custody_evidence::merkle::leaf_hash;
use custody_evidence::{Digest, Envelope, Json as Exact, Time};
use custody_log_client::wire::ProofResponse;
use custody_log_client::{AppendError, Log as _};

use super::*;
use crate::signer::{self, Keyring, SignerOptions};
use crate::testing::{leaves, tree_of};

#[tokio::test]
async fn a_leaf_gets_a_proof_that_can_be_fetched_again() {
    let log = TestServer::start().await;
    let answer: ProofResponse =
        serde_json::from_value(log.append("append", TOKEN).await.1).unwrap();
    let head = TreeHead::read(&answer.tree_head).unwrap();
    assert!(answer.tree_head.is_signed_by(&log.key.public()));
    assert!(head.includes(&leaf_hash(b"a leaf"), &answer.inclusion));
    assert_eq!(head.log.as_deref(), Some("example.com/log"));

    let proofs = log.client().append(&leaves(1..600), None).await.unwrap();
    let reader = log.reader();
    for path in ["inclusion?index=300&size=600", "inclusion?index=300"] {
        assert_eq!(send(log.get(path)).await.1["inclusion"], json!(proofs[299].inclusion));
    }
    assert_eq!(send(log.get("root?size=1")).await.1["rootHash"], json!(head.root_hash));
    assert_eq!(
        reader.leaves(598, 5).await.unwrap().leaves,
        [leaves(598..599)[0].hash, leaves(599..600)[0].hash]
    );
    reader.prove_extension(head.tree(), reader.head().await.unwrap().head.tree()).await.unwrap();
}

#[tokio::test]
async fn bad_requests_get_their_status_and_a_reason_and_append_nothing() {
    let log = TestServer::start().await;
    let post = |path, body: Value| log.post(path, &body).bearer_auth(TOKEN);
    let get = |path| log.get(path).bearer_auth(TOKEN);
    let (hash, long) = (json!({"leafHash": Digest::of("")}), json!({"leaf": "x".repeat(65_537)}));
    let cases = [
        (401, log.post("append", &hash)),
        (401, log.post("append-batch", &json!({"leaves": [hash]})).bearer_auth(ADMIN)),
        (401, log.get("leaves")),
        (401, log.get("usage")),
        (401, log.get("audit")),
        (401, log.get("policies")),
        (404, post("t/nobody/append", hash.clone())),
        (404, get("t/%00/head")),
        (404, get("nothing")),
        (404, get("published/default/tile/0/000.p/1")),
        (400, post("append", json!({}))),
        (400, post("append", json!({"leaf": 7}))),
        (400, post("append", json!({"leafHash": "abc"}))),
        (400, post("append", json!(null)).body("{")),
        (400, post("append", json!(null)).body("[".repeat(60_000))),
        (400, post("append-batch", json!({"leaves": [hash, {}]}))),
        (400, post("append-batch", json!({"leaves": [hash], "knownHead": {}}))),
        (413, post("append", long.clone())),
        (413, post("append-batch", json!({"leaves": vec![&hash; 4097]}))),
        (400, get("root?size=1")),
        (400, get("root?size=-1")),
        (400, get("consistency")),
        (400, get("consistency?old=1&new=0")),
        (400, get("inclusion?index=0")),
        (400, get("leaves?limit=10001")),
        (400, get("leaves?since=1")),
        (400, get("audit?limit=0")),
        (400, get("usage?month=May")),
    ];
    for (place, (status, request)) in cases.into_iter().enumerate() {
        let (found, body) = send(request).await;
        assert_eq!((found, body["error"].is_string()), (status, true), "case {place}: {body}");
    }
    let (status, body) = send(post("append-batch", json!({"leaves": [hash, long]}))).await;
    assert_eq!((status, &body["leaf"]), (413, &json!(1)));
    assert_eq!(send(get("root")).await.1["treeSize"], 0);
}

#[tokio::test]
async fn a_hash_only_log_never_stores_a_text() {
    let log = TestServer::with(|options| options.hash_only = true).await;
    let leaf = [custody_log_client::Leaf::with_text("private".into())];
    assert!(
        matches!(log.client().append(&leaf, None).await, Err(AppendError::Refused(why)) if why.contains("hashOnly"))
    );
    let hash_only = RemoteLog::new(RemoteOptions { hash_only: true, ..log.options() }).unwrap();
    hash_only.append(&leaf, None).await.unwrap();
    let stored = std::fs::read_to_string(log.dir.path().join("log.jsonl")).unwrap();
    assert_eq!(stored, format!("{{\"hash\":\"{}\"}}\n", leaf[0].hash));
}

#[tokio::test]
async fn a_log_is_open_only_while_it_has_no_token_of_any_kind() {
    let log = TestServer::with(|options| (options.token, options.admin_token) = (None, None)).await;
    assert_eq!(log.append("append", "").await.0, 200);
    assert_eq!(send(log.get("admin")).await.0, 404);
    let registry = &log.service.registry;
    registry.add_tenant("me", "acme", &Default::default()).await.unwrap();
    assert_eq!(log.append("t/acme/append", "").await.0, 401);
    let token = registry.mint_token("me", "default", "fleet").await.unwrap();
    registry.revoke_tokens("me", "default", &token.hash().short()).await.unwrap();
    log.service.invalidate_cache();
    assert_eq!(log.append("append", token.expose()).await.0, 401);

    assert!(
        !TestServer::with(|options| options.token = None).await.service.is_open().await.unwrap()
    );
}

#[tokio::test]
async fn a_quota_refuses_until_next_month_but_not_a_leaf_that_is_already_in() {
    let log = TestServer::start().await;
    log.put_tenant("acme", json!({"quota": 5, "rateLimit": 0})).await;
    let (url, token) = (log.url.join("t/acme").unwrap(), Some(Secret::new("acme")));
    let client = RemoteLog::new(RemoteOptions { url, token, ..log.options() }).unwrap();
    client.append(&leaves(0..5), None).await.unwrap();
    let Err(AppendError::Quota { reason, retry_after }) = client.append(&leaves(5..6), None).await
    else {
        panic!("the sixth leaf was taken");
    };
    let month_left = crate::Month::current().end().since(Time::now());
    assert!(reason.contains("5 of the 5") && retry_after.unwrap() >= month_left, "{reason}");
    client.append(&leaves(3..5), Some(0)).await.unwrap();
    let usage = send(log.get("t/acme/usage").bearer_auth("acme")).await.1;
    assert_eq!([&usage["appends"], &usage["totalLeaves"], &usage["quota"]], [5, 5, 5]);
}

#[tokio::test]
async fn a_token_over_its_rate_is_told_to_wait_a_second() {
    let log = TestServer::with(|options| options.rate_limit = 1).await;
    log.put_tenant("acme", json!({})).await;
    let burst = (0..30)
        .map(|_| log.post("t/acme/append", &json!({"leaf": "x"})).bearer_auth("acme").send());
    let answers = futures_util::future::try_join_all(burst).await.unwrap();
    let refused = answers.iter().find(|answer| answer.status() == 429).unwrap();
    assert_eq!(refused.headers()["retry-after"], "1");
    assert!(answers.iter().filter(|answer| answer.status() == 200).count() >= 2);
    assert_eq!(log.append("append", TOKEN).await.0, 200);
}

#[tokio::test]
async fn a_tenant_whose_flood_is_stuck_on_its_disk_holds_up_no_other() {
    let log = TestServer::start().await;
    log.put_tenant("flood", json!({"rateLimit": 0})).await;
    assert_eq!(log.append("t/flood/append", "flood").await.0, 200);
    let lock =
        std::fs::File::open(log.dir.path().join("log.jsonl.tenants/flood/log.jsonl.lock")).unwrap();
    lock.lock().unwrap();
    let writes =
        (0..40).map(|_| log.post("t/flood/append", &json!({"leaf": "x"})).bearer_auth("flood"));
    let reads = (0..40).map(|_| log.get("t/flood/root"));
    let flood: Vec<_> = writes.chain(reads).map(|request| tokio::spawn(send(request))).collect();
    for _ in 0..20 {
        assert_eq!(log.append("append", TOKEN).await.0, 200);
    }
    assert_eq!(send(log.get("health")).await.0, 200);
    assert!(flood.iter().all(|request| !request.is_finished()));
    drop(lock);
    for request in flood {
        assert_eq!(request.await.unwrap().0, 200);
    }
}

#[tokio::test]
async fn a_signer_signs_its_own_logs_heads_and_nothing_else() {
    let (key, retired) = (PrivateKey::generate(), PrivateKey::generate().public());
    let keyring = Keyring { key: key.clone(), others: vec![retired] };
    let (token, log_id) = (Some(Secret::new("shared")), Some("example.com/log".to_owned()));
    let url = serve(signer::router(SignerOptions { keyring, token: token.clone(), log_id })).await;
    let log = TestServer::with(|options| {
        options.signer = Signer::remote(url.clone(), token).unwrap().into()
    })
    .await;
    assert_eq!(log.reader().keys().await.unwrap().public_keys(), [key.public(), retired]);
    let client =
        RemoteLog::new(RemoteOptions { keys: vec![key.public()], ..log.options() }).unwrap();
    client.append(&leaves(0..3), None).await.unwrap();
    assert_eq!(client.newest_head().unwrap().head.tree(), tree_of(&leaves(0..3)));
    log.service.publish_now().await.unwrap();
    assert_eq!(log.put_tenant("acme", json!({"logId": "acme"})).await.0, 400);
    assert_eq!(log.put_tenant("acme", json!({})).await.1["logId"], "example.com/log/acme");
    assert_eq!(log.append("t/acme/append", "acme").await.0, 200);

    let sign = async |token: &str, kind: &str, log_id: &str| {
        let payload = json!({"treeSize": 1, "rootHash": Digest::of(""), "timestamp": Time::now(), "log": log_id, "grant": 1});
        let body = json!({"payloadType": kind, "payload": payload});
        send(log.http.post(url.join("sign").unwrap()).bearer_auth(token).json(&body)).await
    };
    assert_eq!(sign("wrong", head::PAYLOAD_TYPE, "example.com/log").await.0, 401);
    assert_eq!(sign("shared", "application/vnd.in-toto+json", "example.com/log").await.0, 400);
    assert_eq!(sign("shared", head::PAYLOAD_TYPE, "example.com/logs").await.0, 400);
    assert_eq!(sign("shared", head::PAYLOAD_TYPE, "example.com/log/\n7").await.0, 400);
    let signed = sign("shared", head::PAYLOAD_TYPE, "example.com/log/acme").await.1;
    let envelope: Envelope = serde_json::from_value(signed).unwrap();
    assert_eq!(envelope.payload_json().unwrap()["grant"], Exact::Null);
}

#[tokio::test]
async fn without_its_signer_a_log_is_unready_and_keeps_the_cause_to_itself() {
    let url = serve(Router::new()).await;
    let log =
        TestServer::with(|options| options.signer = Signer::remote(url, None).unwrap().into())
            .await;
    assert_eq!(send(log.get("health")).await.0, 503);
    assert_eq!(send(log.get("live")).await.0, 200);
    let expected = json!({"error": "the log's signer is unavailable; try again"});
    assert_eq!(log.append("append", TOKEN).await, (503, expected));
}

#[tokio::test]
async fn a_tenant_that_was_not_compared_at_the_start_signs_no_second_history() {
    let log = TestServer::start().await;
    log.put_tenant("acme", json!({})).await;
    assert_eq!(log.append("t/acme/append", "acme").await.0, 200);
    log.service.publish_now().await.unwrap();
    log.service.registry.disable_tenant("test", "acme").await.unwrap();
    std::fs::remove_dir_all(log.dir.path().join("log.jsonl.tenants")).unwrap();

    let restarted = TestServer::with(|options| {
        options.location = log.service.options.location.clone();
        options.signer = log.service.options.signer.clone();
    });
    let restarted = restarted.await;
    restarted.put_tenant("acme", json!({})).await;
    let (status, answer) = restarted.append("t/acme/append", "acme").await;
    assert!(status == 409 && answer["error"].as_str().unwrap().contains("frozen"), "{answer}");
}
