//! Tests of connecting to a real Postgres and a real bucket.

use std::process::Command;

use custody_e2e::{Postgres, Run, S3, installed, psql};
use custody_plumbing::objects::Bucket;
use custody_sql::{Pool, PostgresPool};

#[tokio::test]
async fn a_certificate_is_checked_when_the_url_asks() {
    let mut server = Postgres::start();
    let url = server.url("postgres");
    let is_encrypted = async |query: &str| {
        let pool = Pool::Postgres(PostgresPool::new(&format!("{url}?{query}"), 1)?);
        let ssl = "SELECT COUNT(*) FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl";
        pool.with_connection(|db| db.one::<bool>(ssl, &[])).await
    };
    assert!(!is_encrypted("").await.unwrap());
    assert!(is_encrypted("sslmode=require").await.is_err());

    Command::new(installed("postgres/bin/openssl"))
        .args(["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=db"])
        .args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"])
        .args(["-keyout", "server.key", "-out", "server.crt"])
        .current_dir(server.dir())
        .ok();
    psql(&url, "ALTER SYSTEM SET ssl = on");
    server.crash();
    server.resume();

    assert!(is_encrypted("").await.unwrap());
    assert!(!is_encrypted("sslmode=disable").await.unwrap());
    let refusal = is_encrypted("sslmode=verify-full").await.unwrap_err().to_string();
    assert!(refusal.contains("certificate"), "{refusal}");
    let trusted = format!("sslmode=verify-full&sslrootcert={}/server.crt", server.dir().display());
    assert!(is_encrypted(&trusted).await.unwrap());
}

#[tokio::test]
async fn a_bucket_keeps_objects_under_its_prefix_for_the_right_key() {
    let s3 = S3::start().await;
    let bucket = s3.bucket("s3://evidence/team/a");
    bucket.put("days/1", "one").await.unwrap();
    assert_eq!(bucket.list("days").await.unwrap(), ["days/1"]);
    assert_eq!(bucket.get("days/2").await.unwrap(), None);
    assert_eq!(s3.bucket("s3://evidence").get("team/a/days/1").await.unwrap().unwrap(), "one");

    let wrong = s3.env().into_iter().chain([("AWS_SECRET_ACCESS_KEY".into(), "wrong".into())]);
    let stranger = Bucket::open_with("s3://evidence/team/a", wrong).unwrap();
    assert!(stranger.get("days/1").await.is_err());
}
