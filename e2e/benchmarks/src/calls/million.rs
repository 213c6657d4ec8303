//! Whether a gateway stays as small and as fast after a million calls, and their audit as quick.

use super::audit;
use super::rig::{Plan, Rig};
use crate::rounds::CONNECTIONS;
use crate::table::{Target, round};
use crate::{Bench, process};

pub async fn million(bench: &Bench) -> anyhow::Result<()> {
    let (rig, calls) = (Plan::new(bench).start(), bench.scaled(1_000_000));
    let early = memory_after(bench, &rig, calls / 10).await?;
    let small = audit::small(bench, &rig)?;
    let late = memory_after(bench, &rig, calls).await?;
    let measured = format!("{} MB after a tenth of them", round(early));
    bench.table.row(
        &format!("Call: gateway memory after {calls} calls"),
        measured,
        late,
        "MB",
        Target::AtMost(30.0),
    );
    audit::large(bench, &rig, &small)?;

    let fresh = Plan::new(bench).start();
    let [ours, theirs] = bench.rounds.compare([&rig.load, &fresh.load], CONNECTIONS).await?;
    let measured =
        format!("{} µs; on an empty store {} µs", round(ours.cpu()), round(theirs.cpu()));
    bench.table.row(
        "Call on that store",
        measured,
        ours.ratio(&theirs, |sample| sample.cpu),
        "x the standard CPU",
        Target::None,
    );
    rig.verify().await
}

async fn memory_after(bench: &Bench, rig: &Rig, calls: u64) -> anyhow::Result<f64> {
    while rig.load.answered.get() < calls {
        rig.load.run(CONNECTIONS, bench.rounds.length).await?;
    }
    process::rss(rig.gateway.pid())
}
