//! Measures a gateway's memory and speed after a million calls, and the audit of their receipts.

use super::audit;
use super::search::Customers;
use super::setup::{CallSpec, Setup, SetupBuilder};
use crate::rounds::CONNECTIONS;
use crate::table::{Target, round};
use crate::{Bench, process};

pub async fn million(bench: &Bench) -> anyhow::Result<()> {
    let (mut setup, calls) = (SetupBuilder::new(bench).start(), bench.scaled(1_000_000));
    let customers = Customers::add(&mut setup, calls).await?;
    let early = memory_after(bench, &setup, calls / 10).await?;
    let small = audit::small(bench, &setup)?;
    let late = memory_after(bench, &setup, calls).await?;
    let measured = format!("{} MB after a tenth of them", round(early));
    bench.table.row(
        &format!("Call: gateway memory after {calls} calls"),
        measured,
        late,
        "MB",
        Target::AtMost(28.0),
    );
    customers.search(bench, &setup)?;
    audit::large(bench, &setup, &small)?;

    let fresh = SetupBuilder::new(bench).start();
    setup.load.requests = vec![CallSpec::default().request(&setup.site.bearer)];
    let [ours, theirs] = bench.rounds.compare([&setup.load, &fresh.load], CONNECTIONS).await?;
    let measured =
        format!("{} µs; on an empty store {} µs", round(ours.cpu()), round(theirs.cpu()));
    bench.table.row(
        "Call on that store",
        measured,
        ours.ratio(&theirs, |sample| sample.cpu),
        "x the standard CPU",
        Target::None,
    );
    setup.verify().await
}

async fn memory_after(bench: &Bench, setup: &Setup, calls: u64) -> anyhow::Result<f64> {
    while setup.load.answered.get() < calls {
        setup.load.run(CONNECTIONS, bench.rounds.length).await?;
    }
    process::rss(setup.gateway.pid())
}
