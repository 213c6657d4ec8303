//! A quiet agent beside a hostile one, on a gateway that has 512 MiB.

use std::time::Duration;

use anyhow::ensure;
use custody_e2e::Server;
use custody_e2e::flood::{Attack, CAP_BYTES, Target as Gateway};

use super::setup::SetupBuilder;
use crate::table::{Target, round};
use crate::{Bench, process};

/// How long after a flood's last call the memory is measured again.
const REST: Duration = Duration::from_secs(5);

/// Each kind of flood alone, and then all at once.
pub async fn hostile(bench: &Bench) -> anyhow::Result<()> {
    let alone = Attack::ALL.map(|attack| (format!("{attack:?}"), vec![attack]));
    for (name, attacks) in alone.into_iter().chain([("all at once".into(), Attack::ALL.into())]) {
        let mut site = SetupBuilder::new(bench).site;
        let _log = Server::start(&mut site.use_remote_log());
        let mut target = Gateway::start(&mut site, |_| ());
        let outcome =
            target.flood(&attacks, 2 * bench.rounds.count as u32 * bench.rounds.length).await;
        ensure!(target.gateway.is_running(), "the gateway died of {name}");
        ensure!(outcome.failures.is_empty(), "beside {name}: {:?}", outcome.failures);
        bench.table.row(
            &format!("Flood, {name}: a quiet call's p99"),
            format!("{} calls; the flood got {:?}", outcome.quiet.len(), outcome.statuses),
            outcome.p99().as_secs_f64() * 1e3,
            "ms",
            Target::AtMost(1000.0),
        );
        target.drained().await;
        tokio::time::sleep(REST).await;
        let after = process::rss(target.gateway.pid())?;
        bench.table.row(
            &format!("Flood, {name}: memory"),
            format!("{} MB before, {} MB after", round(outcome.before), round(after)),
            outcome.peak,
            "MB at the peak",
            Target::AtMost(CAP_BYTES as f64 / 1e6),
        );
    }
    Ok(())
}
