//! Tests that failed writes, kills and restarts lose nothing acknowledged and fork no history.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use custody_e2e::{Postgres, Run, S3, eventually, free_port, psql};
use custody_log_client::{AppendError, Log, LogReader};
use futures_util::future::join_all;
use tokio::net::{TcpListener, TcpStream};

use super::c2sp::assert_tiles_match_their_note;
use super::fault_proxy::{BOTH_FAILURES, FaultProxy, Protocol, WriteFailure};
use super::test_log::{TOKEN, TestLog, Writer, assert_one_history, leaves};

const KILLS: usize = 50;

/// Keeps four writers busy, spread over `urls`, while `disturb` runs. It is given a way to wait
/// until some of them have been answered again.
async fn under_load(
    setup: &TestLog,
    urls: &[String],
    strict: bool,
    disturb: impl AsyncFnOnce(&Progress),
) -> Vec<Writer> {
    let (progress, is_over) = (Progress::default(), Cell::new(false));
    let write = async |number: usize| {
        let mut writer = setup.writer_to(&urls[number % urls.len()], TOKEN);
        for round in (0..).take_while(|_| !is_over.get()) {
            let first = (number as u64) << 40 | round << 8;
            let batch = leaves(first..first + 1 + round % 30);
            if strict {
                writer.try_append(&batch, None).await.unwrap()
            } else {
                writer.append(&batch).await
            }
            progress.0[number].set(progress.0[number].get() + 1);
        }
        writer
    };
    let disturbance = async {
        disturb(&progress).await;
        is_over.set(true);
    };
    tokio::join!(join_all((0..4).map(write)), disturbance).0
}

#[derive(Default)]
struct Progress([Cell<u64>; 4]);

impl Progress {
    async fn of(&self, writer: usize) {
        let before = self.0[writer].get();
        eventually("the writer is answered", async || {
            (self.0[writer].get() > before + 1).then_some(())
        })
        .await;
    }
}

async fn survives_kills(setup: &TestLog, replicas: usize) -> (usize, usize) {
    let ports: Vec<_> =
        [setup.port].into_iter().chain((1..replicas).map(|_| free_port())).collect();
    let start = |port| setup.start_on(port, "--checkpoint-every 1 --checkpoint-dir mirror");
    let mut servers: Vec<_> = ports.iter().copied().map(start).collect();
    let urls: Vec<_> = servers.iter().map(|server| server.url("/")).collect();
    let writers = under_load(setup, &urls, false, async |progress| {
        for victim in (0..replicas).cycle().take(KILLS) {
            progress.of(victim).await;
            servers[victim].kill();
            servers[victim] = start(ports[victim]);
        }
    })
    .await;
    let stored = assert_one_history(&setup.reader(), &writers.iter().collect::<Vec<_>>()).await;
    (stored, writers.iter().map(|writer| writer.placed.len()).sum())
}

#[tokio::test]
async fn a_file_log_that_is_killed_fifty_times_under_load_holds_each_leaf_once() {
    let (stored, acknowledged) = survives_kills(&TestLog::new(), 1).await;
    assert_eq!(stored, acknowledged);
}

#[tokio::test]
async fn two_postgres_replicas_that_are_killed_fifty_times_under_load_keep_one_history() {
    let (postgres, mut setup) = (Postgres::start(), TestLog::new());
    setup.use_database(&postgres.database("log"));
    let (_, acknowledged) = survives_kills(&setup, 2).await;
    assert!(acknowledged > KILLS);
}

#[tokio::test]
async fn a_rolling_update_fails_no_append_and_a_postgres_crash_loses_none() {
    let (mut postgres, mut setup) = (Postgres::start(), TestLog::new());
    let database = postgres.database("log");
    psql(&database, "ALTER DATABASE log SET synchronous_commit = off");
    setup.use_database(&database);
    let mut server = setup.start_on(0, "");

    // Stands in for a Service: new connections go to the newest replica.
    let (front, newest) = (
        TcpListener::bind(("127.0.0.1", setup.port)).await.unwrap(),
        Arc::new(Mutex::new(server.port())),
    );
    let target = newest.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = front.accept().await {
            let port = *target.lock().unwrap();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    let urls = [setup.url()];
    let rolled = under_load(&setup, &urls, true, async |progress| {
        for _ in 0..4 {
            progress.of(0).await;
            let mut old = std::mem::replace(&mut server, setup.start_on(0, ""));
            *newest.lock().unwrap() = server.port();
            assert!(tokio::task::spawn_blocking(move || old.terminate()).await.unwrap().success());
        }
    })
    .await;
    let crashed = under_load(&setup, &urls, false, async |progress| {
        progress.of(0).await;
        postgres.crash();
        postgres.resume();
        progress.of(0).await;
    })
    .await;
    assert_one_history(&setup.reader(), &rolled.iter().chain(&crashed).collect::<Vec<_>>()).await;
}

async fn checkpoint_reaches(log: &LogReader, size: usize) {
    let is_there = async || {
        log.checkpoints(None)
            .await
            .ok()?
            .last()
            .filter(|last| last.head.tree_size == size as u64)
            .map(drop)
    };
    eventually("the tree has a checkpoint", is_there).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_write_to_postgres_fails_both_ways() {
    let postgres = Postgres::start();
    let tree_writes =
        ["trees VALUES ($1, 0)", "months", "leaves", "nodes", "latest", "checkpoints"];
    let writes = tree_writes.map(|table| format!("INSERT INTO custody_log_{table}"));
    let scenario = async |failure: WriteFailure| {
        let proxy = FaultProxy::to(
            &postgres.database(&format!("{failure:?}").to_lowercase()),
            Protocol::Postgres,
        )
        .await;
        let mut setup = TestLog::new();
        setup.use_database(&proxy.url);
        let _log = setup.start("--checkpoint-every 1");
        // A write may happen once in a tenant's life, so each gets a new tenant.
        for (number, write) in writes.iter().chain(&["SET last_used_at".to_owned()]).enumerate() {
            proxy.fail_at(write, failure);
            setup.admin(&format!("tenant add t{number}"));
            let url = format!("{}t/t{number}/", setup.url());
            let token = setup.admin(&format!("token add t{number} --label test"));
            let mut writer = setup.writer_to(&url, &token);
            for batch in [0..3, 3..4096, 4096..4100] {
                writer.append(&leaves(batch)).await;
            }
            let reader = LogReader::new(
                url.parse().unwrap(),
                Some(custody_evidence::Secret::new(token.trim())),
            )
            .unwrap();
            checkpoint_reaches(&reader, 4100).await;
            assert!(proxy.has_failed(), "{write} was never run");
            assert_eq!(assert_one_history(&reader, &[&writer]).await, 4100, "{write}, {failure:?}");
            assert!(
                setup.admin("usage").contains(&format!("t{number},free,10000,4100,4100,")),
                "{write}, {failure:?}"
            );
        }
    };
    join_all(BOTH_FAILURES.map(scenario)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_change_and_its_audit_entry_are_made_together_and_a_freeze_is_not_forgotten() {
    let postgres = Postgres::start();
    for failure in BOTH_FAILURES {
        let proxy = FaultProxy::to(
            &postgres.database(&format!("{failure:?}").to_lowercase()),
            Protocol::Postgres,
        )
        .await;
        let mut setup = TestLog::new();
        let ahead = {
            let (_log, mut writer) = (setup.start(""), setup.writer());
            writer.append(&leaves(0..5)).await;
            writer
        };
        setup.use_database(&proxy.url);
        setup.admin("tenant add acme");
        for (write, line, list, sign, action) in [
            (
                "INSERT INTO custody_log_tenants",
                "tenant add other",
                "tenant list",
                "other",
                "tenant.add  other",
            ),
            (
                "INSERT INTO custody_log_tokens",
                "token add acme --label one",
                "token list acme",
                "one",
                "token.add",
            ),
            (
                "INSERT INTO custody_log_audit",
                "tenant plan acme team",
                "tenant list",
                "team",
                "tenant.plan",
            ),
        ] {
            proxy.fail_at(write, failure);
            assert_eq!(
                setup.command(&format!("log-admin {} {line}", setup.storage)).finish().code,
                2
            );
            let seen = (setup.admin(list).contains(sign), setup.admin("audit").contains(action));
            assert_eq!(
                seen,
                (failure == WriteFailure::Stored, failure == WriteFailure::Stored),
                "{line}, {failure:?}"
            );
        }

        let _log = setup.start("");
        proxy.fail_at("SET frozen_size", failure);
        for writer in [&ahead, &setup.writer()] {
            let outcome = writer.log.append(&leaves(9..10), None).await;
            assert!(
                matches!(&outcome, Err(AppendError::Refused(why)) if why.contains("frozen")),
                "{outcome:?}"
            );
        }
        assert!(proxy.has_failed());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_write_to_the_bucket_fails_both_ways_and_what_it_names_is_always_there() {
    let (s3, mut setup) = (S3::start().await, TestLog::new());
    setup.env.extend(s3.env());
    let endpoint =
        &mut setup.env.iter_mut().find(|(name, _)| name == "AWS_ENDPOINT_URL").unwrap().1;
    let proxy = FaultProxy::to(endpoint, Protocol::Http).await;
    endpoint.clone_from(&proxy.url);
    let (bucket, mut writer) = (s3.bucket("s3://evidence/faults"), setup.writer());
    let writes = [
        "agent-custody-log.json",
        "custody-tenants.json",
        "/tile/",
        "0.checkpoint",
        "0.json",
        "/checkpoint ",
        "latest.json",
    ];
    for (round, (write, failure)) in (0..)
        .zip(writes.into_iter().flat_map(|write| BOTH_FAILURES.map(|failure| (write, failure))))
    {
        proxy.fail_at(write, failure);
        let _log = setup.start("--checkpoint-every 1 --checkpoint-bucket s3://evidence/faults");
        let size = (round + 1) * 100;
        writer.append(&leaves(size - 100..size)).await;
        eventually("the bucket catches up", async || {
            bucket.get("default/checkpoint").await.unwrap()?;
            (assert_tiles_match_their_note(&bucket, &setup).await == size && proxy.has_failed())
                .then_some(())
        })
        .await;
        assert_eq!(assert_one_history(&setup.reader(), &[&writer]).await as u64, size);
    }
}
