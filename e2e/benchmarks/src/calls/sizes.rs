//! Measures whether CPU grows linearly with the size of a call, and memory with the bytes in
//! flight.

use serde_json::{Value, json};

use super::setup::{Setup, SetupBuilder};
use crate::table::{Target, round};
use crate::{Bench, process};

const CONNECTIONS: usize = 8;
const MEGABYTE: usize = 1_000_000;
/// The length of one of the upstream's rows, as JSON.
const ROW_BYTES: usize = 49;

type Enlarge = fn(usize) -> (&'static str, Value);

const CASES: [(&str, Enlarge); 3] = [
    ("Call with a 1 MB result", |bytes| ("text_bytes", json!(bytes))),
    ("Call with a 1 MB result of small values", |bytes| ("rows", json!(bytes / ROW_BYTES))),
    ("Call with 1 MB of arguments", |bytes| ("document", json!("word ".repeat(bytes / 5)))),
];

pub async fn sizes(bench: &Bench) -> anyhow::Result<()> {
    for (name, enlarge) in CASES {
        let (large, tenth) =
            (setup(bench, enlarge, MEGABYTE), setup(bench, enlarge, MEGABYTE / 10));
        let idle = process::rss(large.gateway.pid())?;
        let [ours, theirs] = bench.rounds.compare([&large.load, &tenth.load], CONNECTIONS).await?;
        let measured = format!("{} µs; {} µs at 100 KB", round(ours.cpu()), round(theirs.cpu()));
        // Linear would be 10; the rest allows for caches that hold the smaller one.
        bench.table.row(
            &format!("{name}: CPU"),
            measured,
            ours.ratio(&theirs, |sample| sample.cpu),
            "x a tenth's",
            Target::AtMost(12.0),
        );
        let growth = process::peak_rss(large.gateway.pid())? - idle;
        let measured = format!("{} MB more than idle, {CONNECTIONS} in flight", round(growth));
        bench.table.row(
            &format!("{name}: memory"),
            measured,
            growth / CONNECTIONS as f64,
            "x the bytes in flight",
            Target::AtMost(8.0),
        );
        large.verify().await?;
    }
    Ok(())
}

fn setup(bench: &Bench, enlarge: Enlarge, bytes: usize) -> Setup {
    let (mut builder, (argument, value)) = (SetupBuilder::new(bench), enlarge(bytes));
    builder.call_spec.args[argument] = value;
    builder.start()
}
