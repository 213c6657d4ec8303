//! The standard call with a cloud's delays: a sync takes 2 ms, and Postgres and the log are a round
//! trip of 1 ms away.

mod deployment;
mod disk;
mod link;

use std::process::Command;
use std::time::Duration;

use anyhow::{bail, ensure};
use custody_e2e::{Server, Site, installed, psql, wait_until};
use custody_evidence::grant::{Claims, Limits};
use custody_store::Location;

use super::setup::SetupBuilder;
use crate::Bench;
use crate::rounds::{CONNECTIONS, Series};
use crate::table::{Target, round};
use deployment::{Backend, Counts, Delays, Deployment};

const SYNC: Duration = Duration::from_millis(2);
const ROUND_TRIP: Duration = Duration::from_millis(1);
/// The most that a delay is shortened by. A measurement that is further off was disturbed.
const MAX_OVERHEAD: Duration = Duration::from_micros(200);
const ONE_REPLICA: Backend = Backend::Postgres { replicas: 1 };
/// So few that the delays are the limit and not the cores, even with three times as many.
const FEW_CONNECTIONS: usize = 8;
/// How many rounds a snapshot is held for. That is a minute with rounds of the default length.
const SNAPSHOT_ROUNDS: u32 = 30;
/// How long an idle gateway is watched. It covers a period of its background tasks.
const IDLE_TIME: Duration = Duration::from_secs(2);

struct Cloud<'a> {
    bench: &'a Bench,
    delays: Delays,
}

pub async fn cloud(bench: &Bench) -> anyhow::Result<()> {
    let delays = Delays {
        sync: calibrate(bench, "Cloud: a sync", SYNC, disk::measure)?,
        round_trip: calibrate(bench, "Cloud: a round trip", ROUND_TRIP, link::measure)?,
    };
    let cloud = Cloud { bench, delays };
    cloud.embedded().await?;
    cloud.limited().await?;
    let one = cloud.start(ONE_REPLICA, |_| {})?;
    cloud.lone_call_on_postgres("Cloud: lone call on Postgres", &one).await?;
    cloud.replicas(&one).await?;
    cloud.open_snapshot(&one).await?;
    one.verify().await
}

/// Finds the delay with which something takes as long as `wanted`, and prints how long it then takes.
fn calibrate(
    bench: &Bench,
    name: &str,
    wanted: Duration,
    measure: fn(Duration) -> anyhow::Result<Duration>,
) -> anyhow::Result<Duration> {
    let overhead = measure(wanted)?.saturating_sub(wanted).min(MAX_OVERHEAD);
    let delay = wanted.saturating_sub(overhead);
    let [added, taken] = [delay, measure(delay)?].map(|time| time.as_secs_f64() * 1e3);
    let measured = format!("the median, with a delay of {} ms", round(added));
    bench.table.row(name, measured, taken, "ms", Target::None);
    Ok(delay)
}

impl Cloud<'_> {
    fn start(&self, backend: Backend, change: fn(&mut SetupBuilder)) -> anyhow::Result<Deployment> {
        let mut builder = SetupBuilder::new(self.bench);
        change(&mut builder);
        Deployment::start(builder, backend, self.delays)
    }

    async fn embedded(&self) -> anyhow::Result<()> {
        let plain = self.start(Backend::Embedded, |_| {})?;
        self.lone_call("Cloud: lone call, embedded", &plain, 8.5).await?;
        let with_files = self.start(Backend::Embedded, |builder| {
            builder.site.config["receiptsDir"] = "receipts".into();
        })?;
        let sides = [(&with_files, CONNECTIONS), (&plain, CONNECTIONS)];
        self.throughput("Cloud: with `receiptsDir`", sides, "x without", 0.5).await?;
        with_files.verify().await?;
        plain.verify().await
    }

    async fn limited(&self) -> anyhow::Result<()> {
        let limited = self.start(ONE_REPLICA, |builder| {
            let limits = Some(Limits { calls_per_minute: None, total_calls: Some(100_000_000) });
            let claims = Site::claims(&[&builder.call_spec.tool]);
            builder.site.grant_claims(Claims { limits, ..claims });
        })?;
        self.lone_call_on_postgres("Cloud: lone call on Postgres, with a limit", &limited).await?;
        limited.verify().await
    }

    async fn replicas(&self, one: &Deployment) -> anyhow::Result<()> {
        let three = self.start(Backend::Postgres { replicas: 3 }, |_| {})?;
        for (ours, theirs, target) in
            [(CONNECTIONS, CONNECTIONS, 0.95), (3 * FEW_CONNECTIONS, FEW_CONNECTIONS, 2.5)]
        {
            let name = format!("Cloud: three replicas with {ours} connections");
            let unit = format!("x one with {theirs}");
            self.throughput(&name, [(&three, ours), (one, theirs)], &unit, target).await?;
        }
        three.verify().await
    }

    async fn open_snapshot(&self, baseline: &Deployment) -> anyhow::Result<()> {
        let held = self.start(ONE_REPLICA, |_| {})?;
        let mut holder = hold_snapshot(&held.store)?;
        let age = self.bench.rounds.length * SNAPSHOT_ROUNDS;
        held.load.run(CONNECTIONS, age).await?;
        let name = format!("Cloud: Postgres after {} s under an open snapshot", age.as_secs());
        let sides = [(&held, CONNECTIONS), (baseline, CONNECTIONS)];
        self.throughput(&name, sides, "x without", 0.8).await?;
        ensure!(holder.is_running(), "the snapshot was not held: {}", holder.output());
        held.verify().await
    }

    async fn lone_call_on_postgres(&self, name: &str, on: &Deployment) -> anyhow::Result<()> {
        let counts = self.lone_call(name, on, 12.0).await?;
        let before = on.counts()?;
        tokio::time::sleep(IDLE_TIME).await;
        let idle_rate = on.counts()?.postgres_round_trips_a_second_since(before);
        let round_trips = counts.postgres_round_trips - idle_rate * counts.seconds;
        let [exact, idle_rate] = [round_trips, idle_rate].map(round);
        let measured = format!("{exact}, without the {idle_rate} a second of an idle gateway");
        let (name, target) = (format!("{name}: round trips"), Target::AtMost(3.0));
        self.bench.table.row(&name, measured, round_trips.round(), "to Postgres", target);
        Ok(())
    }

    async fn lone_call(&self, name: &str, on: &Deployment, most: f64) -> anyhow::Result<Counts> {
        let ([series], counts) = self.measure([(on, 1)]).await?;
        let median = series.median(|sample| sample.latency(0.5));
        self.bench.table.row(name, counts, median, "ms", Target::AtMost(most));
        Ok(counts)
    }

    /// Prints the first side's calls a second as a multiple of the second's.
    async fn throughput(
        &self,
        name: &str,
        sides: [(&Deployment, usize); 2],
        unit: &str,
        least: f64,
    ) -> anyhow::Result<()> {
        let ([ours, theirs], counts) = self.measure(sides).await?;
        let cores = ours.median(|sample| sample.cpu * sample.per_second / 1e6);
        let [rate, cores, baseline] = [ours.per_second(), cores, theirs.per_second()].map(round);
        let measured = format!("{rate}/s on {cores} cores, against {baseline}/s; {counts}");
        let ratio = ours.ratio(&theirs, |sample| sample.per_second);
        self.bench.table.row(name, measured, ratio, unit, Target::AtLeast(least));
        Ok(())
    }

    /// Runs each side with its number of connections. Also returns the first one's counts for a call.
    async fn measure<const N: usize>(
        &self,
        sides: [(&Deployment, usize); N],
    ) -> anyhow::Result<([Series; N], Counts)> {
        let (rounds, (first, _)) = (&self.bench.rounds, sides[0]);
        let loads = sides.map(|(deployment, connections)| (&deployment.load, connections));
        rounds.warm_up(loads).await?;
        let before = first.counts()?;
        let series = rounds.alternate(loads).await?;
        Ok((series, first.counts()?.per_call_since(before)))
    }
}

/// Starts a query that keeps its snapshot for as long as it runs, as `pg_dump` does.
fn hold_snapshot(store: &Location) -> anyhow::Result<Server> {
    let Location::Postgres { url, .. } = store else { bail!("only Postgres has snapshots") };
    let mut command = Command::new(installed("postgres/bin/psql"));
    let holder = Server::spawn(command.args(["--command", "SELECT pg_sleep(86400)", url.expose()]));
    let holders = "SELECT COUNT(backend_xmin) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("the snapshot is held", || (psql(url.expose(), holders) == "1").then_some(()));
    Ok(holder)
}
