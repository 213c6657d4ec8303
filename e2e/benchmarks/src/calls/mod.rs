//! Calls through a gateway with the embedded store and a separate hash-only log, as in a cluster.

mod audit;
mod bytes;
mod cloud;
mod hostile;
mod million;
mod rules;
mod search;
mod setup;
mod sizes;
mod start;
mod variants;

use std::io::Write;
use std::time::Instant;

pub use bytes::bytes;
pub use cloud::cloud;
pub use hostile::hostile;
pub use million::million;
pub use rules::rules;
pub use setup::CallSpec;
use setup::SetupBuilder;
pub use sizes::sizes;
pub use start::start;
pub use variants::variants;

use crate::rounds::{CONNECTIONS, median};
use crate::table::Target::{AtLeast, AtMost};
use crate::table::round;
use crate::{Bench, process};

/// The standard call beside nginx.
pub async fn standard(bench: &Bench) -> anyhow::Result<()> {
    let (setup, nginx, table) =
        (SetupBuilder::new(bench).start(), bench.nginx.load(), &bench.table);
    let [ours, theirs] = bench.rounds.compare([&setup.load, &nginx], CONNECTIONS).await?;
    let measured = format!("{} µs; nginx {} µs", round(ours.cpu()), round(theirs.cpu()));
    table.row(
        "Call: CPU",
        measured,
        ours.ratio(&theirs, |sample| sample.cpu),
        "x nginx",
        AtMost(5.7),
    );
    let measured =
        format!("{}/s; nginx {}/s", round(ours.per_second()), round(theirs.per_second()));
    table.row(
        "Call: throughput",
        measured,
        ours.ratio(&theirs, |sample| sample.per_second),
        "x nginx",
        AtLeast(0.30),
    );
    table.row(
        "Call: gateway memory",
        format!(
            "peak resident; {} MB is not file-backed",
            round(process::anonymous_rss(setup.gateway.pid())?)
        ),
        process::peak_rss(setup.gateway.pid())?,
        "MB",
        AtMost(28.0),
    );

    let [ours, theirs] = bench
        .rounds
        .compare([&setup.load, &nginx], 1)
        .await?
        .map(|series| series.median(|sample| sample.latency(0.5)));
    let sync = disk_sync()?;
    let measured = format!("a sync {sync:.3} ms; nginx {theirs:.3} ms");
    table.row(
        "Call: p50 at one connection",
        measured,
        ours,
        "ms",
        AtMost(3.0 * sync + 3.0 * theirs),
    );
    setup.verify().await
}

/// The median time to append 4 KB to a file and sync it, in milliseconds.
pub fn disk_sync() -> anyhow::Result<f64> {
    let mut file = tempfile::tempfile()?;
    let time = |_| {
        let start = Instant::now();
        file.write_all(&[1; 4096])
            .and_then(|()| file.sync_data())
            .map(|()| start.elapsed().as_secs_f64() * 1e3)
    };
    Ok(median((0..500).map(time).collect::<Result<Vec<_>, _>>()?))
}
