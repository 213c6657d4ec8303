//! Appends to a hash-only log that holds its own key: durable, and answered with proofs.

use std::time::Instant;

use custody_e2e::{Postgres, Run, Server, custody};
use custody_evidence::Digest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::load::{Load, post};
use crate::rounds::{CONNECTIONS, Series};
use crate::table::Target::{self, AtLeast, AtMost};
use crate::table::round;
use crate::{Bench, process};

/// About what a busy gateway sends at once.
const BATCH: u64 = 32;
const LARGEST_BATCH: u64 = 4096;
const AUTHORIZATION: [(&str, &str); 1] = [("authorization", "Bearer token")];

struct Log {
    dir: TempDir,
    database: Option<String>,
}

impl Log {
    fn new(database: Option<String>) -> anyhow::Result<Self> {
        let dir = TempDir::new()?;
        custody().args(["keygen", "--name", "log", "--dir"]).arg(dir.path()).ok();
        Ok(Self { dir, database })
    }

    fn start(&self) -> Server {
        let mut command = custody();
        command.args("log --key log.key --token-env TOKEN --hash-only --port 0".split(' '));
        match &self.database {
            Some(url) => command.args(["--db-env", "DATABASE"]).env("DATABASE", url),
            None => command.args(["--file", "log.jsonl"]),
        };
        Server::start_after(command.env("TOKEN", "token").current_dir(&self.dir), "listens on")
    }
}

fn leaf(number: u64) -> Value {
    json!({ "leafHash": Digest::of(number.to_be_bytes()) })
}

fn load(server: &Server, path: &str, body: &Value) -> Load {
    let has_proof =
        |answer: &str| answer.contains("\"hashes\"") && answer.contains("\"signatures\"");
    let request = post(path, &AUTHORIZATION, &body.to_string());
    Load::new(server.port(), vec![request], has_proof, vec![server.pid()])
}

fn batches(server: &Server, size: u64) -> Load {
    load(server, "/append-batch", &json!({ "leaves": (0..size).map(leaf).collect::<Vec<_>>() }))
}

/// A row for the rate of leaves in `ours`, against the rate of requests in `nginx`.
fn rate_row(bench: &Bench, name: &str, leaves_each: u64, [ours, nginx]: [&Series; 2], least: f64) {
    let each = leaves_each as f64;
    let measured = format!(
        "{} leaves/s; nginx {}/s",
        round(ours.per_second() * each),
        round(nginx.per_second())
    );
    let ratio = ours.ratio(nginx, |sample| sample.per_second) * each;
    bench.table.row(name, measured, ratio, "x nginx", AtLeast(least));
}

/// Every row of the log.
pub async fn rows(bench: &Bench) -> anyhow::Result<()> {
    on_a_file(bench).await?;
    on_postgres(bench).await?;
    when_large(bench).await
}

async fn on_a_file(bench: &Bench) -> anyhow::Result<()> {
    let log = Log::new(None)?;
    let server = log.start();
    let (batched, single) = (batches(&server, BATCH), load(&server, "/append", &leaf(0)));
    let [many, one, nginx] =
        bench.rounds.compare([&batched, &single, &bench.nginx.load()], CONNECTIONS).await?;
    rate_row(bench, "Log: batched appends", BATCH, [&many, &nginx], 1.6);
    rate_row(bench, "Log: single appends", 1, [&one, &nginx], 0.33);
    let p99 = one.median(|sample| sample.latency(0.99));
    bench.table.row("Log: single appends, p99", "64 connections", p99, "ms", AtMost(10.0));

    let [alone] = bench.rounds.compare([&batched], 1).await?;
    let measured = format!("p50 {} ms", round(alone.median(|sample| sample.latency(0.5))));
    bench.table.row(
        "Log: CPU for a batch that comes alone",
        measured,
        alone.cpu(),
        "µs",
        Target::None,
    );

    let root: Value = serde_json::from_str(&custody_e2e::fetch(&server.url("/root")).await)?;
    let answered = batched.answered.get() * BATCH + single.answered.get();
    anyhow::ensure!(
        root["treeSize"] == answered,
        "{answered} leaves were acknowledged, but the log has {root}"
    );
    Ok(())
}

async fn on_postgres(bench: &Bench) -> anyhow::Result<()> {
    let postgres = Postgres::start();
    let log = Log::new(Some(postgres.database("log")))?;
    let server = log.start();
    let [ours, nginx] =
        bench.rounds.compare([&batches(&server, BATCH), &bench.nginx.load()], CONNECTIONS).await?;
    rate_row(bench, "Log on Postgres: batched appends", BATCH, [&ours, &nginx], 0.33);
    Ok(())
}

async fn when_large(bench: &Bench) -> anyhow::Result<()> {
    let (large, size) = (Log::new(None)?, bench.scaled(10_000_000));
    let mut server = large.start();
    let filling = batches(&server, LARGEST_BATCH);
    while filling.answered.get() * LARGEST_BATCH < size {
        filling.run(2, bench.rounds.length / 10).await?;
    }
    let at = format!("{} leaves", filling.answered.get() * LARGEST_BATCH);
    server.kill();

    let started = Instant::now();
    let server = large.start();
    custody_e2e::fetch(&server.url("/head")).await;
    let seconds = started.elapsed().as_secs_f64();
    bench.table.row("Large log: from a kill to a signed head", &at, seconds, "s", AtMost(1.0));

    let empty = Log::new(None)?;
    let other = empty.start();
    let [ours, theirs] = bench
        .rounds
        .compare([&batches(&server, BATCH), &batches(&other, BATCH)], CONNECTIONS)
        .await?;
    let ratio = ours.ratio(&theirs, |sample| sample.per_second);
    bench.table.row("Large log: appends", &at, ratio, "x a new log", AtLeast(0.8));
    bench.table.row(
        "Large log: memory",
        "peak resident",
        process::peak_rss(server.pid())?,
        "MB",
        AtMost(64.0),
    );
    Ok(())
}
