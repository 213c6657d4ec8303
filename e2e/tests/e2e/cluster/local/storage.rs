//! Copies evidence from a volume to a bucket, to a backup and to Postgres.

use std::collections::HashMap;

use custody_e2e::cluster::Namespace;
use custody_e2e::{Postgres, Run, S3, eventually};
use reqwest::Url;
use serde_json::{Value, json};

use super::super::refunds_example::*;
use super::relay::Relay;

/// The address under which pods reach the server at `url`, for as long as the relay lives.
async fn relayed(url: &str) -> (Url, Relay) {
    let mut url: Url = url.parse().unwrap();
    let relay = Relay::to(format!("127.0.0.1:{}", url.port().unwrap())).await;
    url.set_ip_host(relay.address.ip()).and(url.set_port(Some(relay.address.port()))).unwrap();
    (url, relay)
}

fn secret(key: &str) -> Value {
    json!({"secretKeyRef": {"name": "outside", "key": key}})
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn checkpoints_and_receipts_reach_a_bucket_and_the_store_moves_to_postgres() {
    let (namespace, postgres, s3) =
        (Namespace::new("keeping"), Postgres::start(), S3::start().await);
    let aws = HashMap::<_, _>::from_iter(s3.env());
    let (endpoint, _to_s3) = relayed(&aws["AWS_ENDPOINT_URL"]).await;
    let (database, _to_postgres) = relayed(&postgres.url("postgres")).await;
    let values = [
        ("id", aws["AWS_ACCESS_KEY_ID"].as_str()),
        ("key", &aws["AWS_SECRET_ACCESS_KEY"]),
        ("uri", database.as_str()),
    ];
    let values = values.map(|(key, value)| format!("--from-literal={key}={value}"));
    namespace.kubectl("create secret generic outside").args(values).ok();
    let bucket = |prefix: &str| {
        let endpoint = endpoint.origin().ascii_serialization();
        json!({"url": format!("s3://evidence/{prefix}"), "endpoint": endpoint, "accessKeyIdFrom": secret("id"), "secretAccessKeyFrom": secret("key")})
    };
    namespace.apply_examples(&SUPPORTING_FILES);
    namespace
        .patch("custodylog/main", &json!({"spec": {"checkpoints": {"bucket": bucket("log")}}}));
    apply_policy(&namespace, json!({}));
    let agent = ready_agent(&namespace, "support-agent").await;
    let first = refund(&agent, 7).await;

    let pod = json!({"env": [{"name": "DATABASE_URL", "valueFrom": secret("uri")}]});
    namespace.patch(
        POLICY,
        &json!({"spec": {"archive": {"bucket": bucket("archive"), "retain": "90d"}, "pod": pod}}),
    );
    namespace.wait_ready(POLICY);
    let evidence = s3.bucket("s3://evidence");
    for folder in ["archive".to_owned(), format!("log/{}.refunds", namespace.name)] {
        eventually(&format!("the bucket has {folder}"), async || {
            evidence.list(&folder).await.unwrap().pop()
        })
        .await;
    }

    let in_pod = |line: &str| {
        namespace
            .kubectl(&format!("exec refunds-gateway-0 -- custody {line} --policy refunds"))
            .ok()
    };
    assert!(!in_pod("backup --to -").is_empty());
    in_pod("store migrate --to-db-env DATABASE_URL");
    let moved = json!({"annotations": {"custody.dev/migrated-to": "postgres"}});
    namespace.patch(
        POLICY,
        &json!({"metadata": moved, "spec": {"store": {"postgres": {"urlFrom": secret("uri")}}}}),
    );
    let second = refund(&ready_agent(&namespace, "support-agent").await, 8).await;
    namespace.kubectl("get deployment/refunds-gateway pvc/refunds-gateway-data").ok();
    verify(&namespace, &[first.receipt(), second.receipt()]);
}
