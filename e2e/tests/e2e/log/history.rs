//! Tests that a changed history is caught from outside, and that an honest log freezes instead.

use std::fs;
use std::process::Command;

use axum::Router;
use axum::http::{StatusCode, Uri};
use custody_e2e::{Finished, Postgres, Run, S3, Server, eventually, fetch, psql};
use custody_log_client::{AppendError, Leaf, Log};
use custody_plumbing::http::serve;
use custody_plumbing::objects::Bucket;
use tokio::net::TcpListener;

use super::test_log::{TestLog, Writer, assert_one_history, leaves};

/// Serves a bucket read-only, as a second host does.
async fn host(bucket: Bucket) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let object = async move |uri: Uri| {
        bucket.get(&uri.path()[1..]).await.unwrap().ok_or(StatusCode::NOT_FOUND)
    };
    tokio::spawn(serve(listener, Router::new().fallback(object), None, std::future::pending()));
    url
}

/// A log on Postgres with checkpoints in S3, with a witness and a monitor.
struct MonitoredLog {
    setup: TestLog,
    postgres: Postgres,
    s3: S3,
    host: String,
}

impl MonitoredLog {
    async fn new() -> Self {
        let (mut setup, postgres, s3) = (TestLog::new(), Postgres::start(), S3::start().await);
        setup.env.extend(s3.env());
        let host = host(s3.bucket("s3://evidence")).await;
        Self { setup, postgres, s3, host }
    }

    /// Starts a log of these leaves under the one key and address, with all new storage.
    async fn start(&mut self, name: &str, leaves: &[Leaf], every: u64) -> Server {
        self.setup.use_database(&self.postgres.database(name));
        self.setup.import(leaves);
        let log = self
            .setup
            .start(&format!("--checkpoint-every {every} --checkpoint-bucket s3://evidence/{name}"));
        let (bucket, latest) =
            (self.s3.bucket("s3://evidence"), format!("{name}/default/latest.json"));
        eventually("a checkpoint is published", async || bucket.get(&latest).await.unwrap()).await;
        log
    }

    fn urls(&self, name: &str) -> String {
        format!("--log-url {} --checkpoints-url {}{name}/", self.setup.url(), self.host)
    }

    fn witness(&self, name: &str, out: &str, flags: &str) -> Finished {
        self.setup
            .command(&format!(
                "witness --key witness.key --out {out} --once {} {flags}",
                self.urls(name)
            ))
            .finish()
    }

    async fn check(&self, name: &str, out: &str, flags: &str) -> Finished {
        let witness = host(Bucket::open(self.setup.path(out).to_str().unwrap()).unwrap()).await;
        self.setup
            .command(&format!("log-check {} --witness-url {witness} {flags}", self.urls(name)))
            .finish()
    }
}

#[track_caller]
fn assert_fails(run: &Finished, words: &str) {
    assert!(run.code == 1 && run.stdout.contains(words), "expected {words:?} in {run:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_rewritten_a_shortened_a_forked_and_a_stalled_log_raise_the_alarm_and_fail_the_check() {
    let mut monitored = MonitoredLog::new().await;
    let cases = [
        (
            "rewritten",
            [leaves(0..4), leaves(99..100), leaves(5..10)].concat(),
            "two different roots",
        ),
        ("shortened", leaves(0..7), "shrank"),
        ("forked", [leaves(0..8), leaves(50..60)].concat(), "does not extend"),
    ];
    let honest = monitored.start("honest", &leaves(0..10), 1).await;
    for (name, ..) in &cases {
        assert_eq!(
            monitored.witness("honest", name, "").stdout,
            "default: countersigned at size 10\n"
        );
        let healthy = monitored.check("honest", name, "").await;
        assert!(
            healthy.code == 0 && healthy.stdout.ends_with("RESULT: LOG HEALTHY\n"),
            "{healthy:?}"
        );
    }
    drop(honest);

    for (name, leaves, reason) in cases {
        let _log = monitored.start(name, &leaves, 1).await;
        // The monitor sees it without an alarm, whether or not the mirror was changed too.
        assert_fails(
            &monitored.check(name, name, "").await,
            "FAIL  default: head extends what was witnessed",
        );
        assert_fails(
            &monitored.check("honest", name, "").await,
            "FAIL  default: head extends the checkpoint",
        );
        for checkpoints in [name, "honest"] {
            assert_fails(&monitored.witness(checkpoints, name, ""), reason);
        }
        let read = |file| {
            fs::read_to_string(monitored.setup.path(&format!("{name}/default/{file}"))).unwrap()
        };
        assert!(
            read("ALARM.json").contains(reason) && read("state.json").contains("\"treeSize\": 10")
        );
        assert_fails(
            &monitored.check(name, name, "").await,
            "FAIL  default: witness has raised no alarm",
        );
    }

    let _log = monitored.start("stalled", &leaves(0..10), 3600).await;
    monitored.setup.writer().append(&leaves(10..11)).await;
    assert_eq!(monitored.witness("stalled", "stalled", "--max-lag 1").code, 0);
    assert_eq!(monitored.check("stalled", "stalled", "").await.code, 0);
    let alarmed = async || {
        Some(monitored.witness("stalled", "stalled", "--max-lag 1")).filter(|run| run.code != 0)
    };
    assert_fails(
        &eventually("the witness raises the alarm", alarmed).await,
        "checkpoints have stalled",
    );
    let check = monitored.check("stalled", "stalled", "--max-lag 1").await;
    assert_fails(&check, "FAIL  default: checkpoint keeps up with the head");
    assert_fails(&check, "FAIL  default: witness has raised no alarm");
}

async fn assert_frozen(setup: &TestLog, writer: &Writer) {
    let outcome = writer.log.append(&leaves(77..78), None).await;
    assert!(
        matches!(&outcome, Err(AppendError::Refused(why)) if why.contains("frozen")),
        "{outcome:?}"
    );
    assert!(fetch(&format!("{}health", setup.url())).await.contains(r#""frozen":["default"]"#));
}

#[tokio::test]
async fn a_volume_restored_from_an_old_copy_freezes_and_an_export_thaws_it() {
    let setup = TestLog::new();
    let copy = |from: &str, to: &str| {
        Command::new("cp").arg("-a").arg(setup.path(from)).arg(setup.path(to)).ok()
    };
    let (log, mut writer) = (setup.start(""), setup.writer());
    writer.append(&leaves(0..4)).await;
    drop(log);
    copy("volume", "snapshot");
    let log = setup.start("");
    writer.append(&leaves(4..9)).await;
    setup
        .command(&format!("log-export --log-url {} --token-env TOKEN --out export", setup.url()))
        .ok();
    drop(log);

    fs::remove_dir_all(setup.path("volume")).unwrap();
    copy("snapshot", "volume");
    let log = setup.start("");
    assert_frozen(&setup, &writer).await;
    drop(log);
    let _log = setup.start("");
    assert_frozen(&setup, &setup.writer()).await;

    setup.admin("import --file export/log.jsonl");
    writer.append(&leaves(9..10)).await;
    assert_eq!(assert_one_history(&setup.reader(), &[&writer]).await, 10);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_restored_database_freezes_by_its_bucket_alone_and_under_a_running_replica() {
    let mut monitored = MonitoredLog::new().await;
    let log = monitored.start("current", &leaves(0..9), 1).await;
    assert_eq!(monitored.witness("current", "witness", "").code, 0);
    let rewind = "DELETE FROM custody_log_leaves; DELETE FROM custody_log_latest; UPDATE custody_log_trees SET size = 0";
    psql(&monitored.postgres.url("current"), rewind);
    assert_frozen(&monitored.setup, &monitored.setup.writer()).await;
    drop(log);

    monitored.setup.use_database(&monitored.postgres.database("restored"));
    monitored.setup.import(&leaves(0..4));
    let _log =
        monitored.setup.start("--checkpoint-every 1 --checkpoint-bucket s3://evidence/current");
    assert_frozen(&monitored.setup, &monitored.setup.writer()).await;
    assert_fails(&monitored.witness("current", "witness", ""), "frozen");
    assert_fails(&monitored.check("current", "witness", "").await, "frozen");
    assert!(
        fetch(&format!("{}current/default/latest.json", monitored.host))
            .await
            .contains("\"treeSize\": 9")
    );
}
