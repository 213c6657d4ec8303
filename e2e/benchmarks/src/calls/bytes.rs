//! Measures how many bytes a call takes in each store and in an archive.

use std::fs;
use std::path::Path;
use std::time::Duration;

use custody_e2e::{Postgres, Run, psql};
use custody_store::Location;
use serde_json::json;

use super::setup::{CallSpec, SetupBuilder, stop, verify_receipts};
use crate::rounds::CONNECTIONS;
use crate::table::{Target, round};
use crate::{Bench, upstream, varied};

/// A store indexes its entries in chunks of this many.
const CHUNK: u64 = 1024;
/// Longer than the pause between two runs of a gateway's indexing.
const INDEXING_TIME: Duration = Duration::from_secs(3);
const LARGE_RESULT_BYTES: usize = 20_000;
/// Each place, with the most that a standard call should take there.
const PLACES: [(&str, f64); 3] = [("SQLite", 800.0), ("Postgres", 1200.0), ("an archive", 500.0)];

#[derive(Clone, Copy)]
struct Case {
    calls: u64,
    connections: usize,
    /// How many tools the grant names.
    tools: usize,
    has_large_result: bool,
}

pub async fn bytes(bench: &Bench) -> anyhow::Result<()> {
    let postgres = Postgres::start();
    let standard =
        Case { calls: 8 * CHUNK, connections: CONNECTIONS, tools: 1, has_large_result: false };
    for (name, case) in [
        ("a standard call", standard),
        ("a call under a grant of 2,000 tools", Case { tools: 2000, ..standard }),
        ("a call that is made alone", Case { calls: 2 * CHUNK, connections: 1, ..standard }),
    ] {
        for ((place, most), bytes) in PLACES.into_iter().zip(case.cost(bench, &postgres).await?) {
            let measured = format!("{} calls with varied values", bench.scaled(case.calls));
            let name = format!("Bytes: {name}, in {place}");
            bench.table.row(&name, measured, bytes, "B", Target::AtMost(most));
        }
    }
    large_result(bench, &postgres, Case { calls: CHUNK, has_large_result: true, ..standard }).await
}

async fn large_result(bench: &Bench, postgres: &Postgres, case: Case) -> anyhow::Result<()> {
    let result = upstream::text_result(varied::listing(LARGE_RESULT_BYTES)).to_compact();
    let yardstick = zstd::bulk::compress(result.as_bytes(), 3)?.len() as f64;
    for ((place, _), bytes) in PLACES.into_iter().zip(case.cost(bench, postgres).await?) {
        let name = format!("Bytes: a call with a 20 KB JSON result, in {place}");
        let measured = format!("{} B; the result alone with `zstd -3` {yardstick} B", round(bytes));
        bench.table.row(&name, measured, bytes / yardstick, "x zstd", Target::AtMost(1.3));
    }
    Ok(())
}

impl Case {
    /// The bytes for each call in each of [`PLACES`], beyond those of a store with only one call.
    async fn cost(self, bench: &Bench, postgres: &Postgres) -> anyhow::Result<[f64; 3]> {
        let calls = bench.scaled(self.calls);
        let empty = Self { calls: 1, ..self }.sizes(bench, postgres).await?;
        let full = Self { calls: 1 + calls, ..self }.sizes(bench, postgres).await?;
        Ok(std::array::from_fn(|place| (full[place] as f64 - empty[place] as f64) / calls as f64))
    }

    async fn sizes(self, bench: &Bench, postgres: &Postgres) -> anyhow::Result<[u64; 3]> {
        let (mut builder, url) = (self.builder(bench), postgres.url("postgres"));
        builder.use_postgres(url.clone());
        let mut setups = [self.builder(bench).start(), builder.start()];
        for setup in &mut setups {
            setup.load.requests =
                (0..self.calls).map(|_| self.call().request(&setup.site.bearer)).collect();
            setup.load.send(self.connections, self.calls).await?;
        }
        if self.calls >= CHUNK {
            tokio::time::sleep(INDEXING_TIME).await;
        }
        for setup in &mut setups {
            stop(&mut setup.gateway)?;
            verify_receipts(&setup.site, &setup.store, self.calls).await?;
        }
        let site = &setups[0].site;
        let on_sqlite = directory_size(&site.path("store"))?;
        fs::create_dir(site.path("archive"))?;
        site.command("archive --config gateway.json --bucket").arg(site.path("archive")).ok();
        Ok([on_sqlite, drop_store(&url)?, directory_size(&site.path("archive"))?])
    }

    fn builder(self, bench: &Bench) -> SetupBuilder {
        let mut builder = SetupBuilder::new(bench);
        let tools: Vec<_> = (0..self.tools).map(upstream::tool).collect();
        builder.site.grant(&tools.iter().map(String::as_str).collect::<Vec<_>>());
        builder
    }

    fn call(self) -> CallSpec {
        let mut args = varied::args(&varied::customer());
        if self.has_large_result {
            args["listing_bytes"] = json!(LARGE_RESULT_BYTES);
        }
        CallSpec { args, ..CallSpec::default() }
    }
}

fn directory_size(path: &Path) -> anyhow::Result<u64> {
    let size = |entry: std::io::Result<fs::DirEntry>| {
        let (entry, metadata) = entry.and_then(|entry| entry.metadata().map(|it| (entry, it)))?;
        if metadata.is_dir() { directory_size(&entry.path()) } else { Ok(metadata.len()) }
    };
    fs::read_dir(path)?.map(size).sum()
}

/// Drops a store on Postgres, and returns the size that its tables and indexes had after a plain
/// `VACUUM`. On a server that keeps running, autovacuum frees the same space for later calls.
fn drop_store(url: &str) -> anyhow::Result<u64> {
    let schema = Location::DEFAULT_SCHEMA;
    psql(url, "VACUUM");
    let size = format!(
        "SELECT SUM(pg_total_relation_size(oid)) FROM pg_class
         WHERE relkind = 'r' AND relnamespace = '{schema}'::regnamespace"
    );
    let size = psql(url, &size).parse()?;
    psql(url, &format!("DROP SCHEMA {schema} CASCADE"));
    Ok(size)
}
