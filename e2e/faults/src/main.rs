//! The soak test. Run it through `e2e/soak`.
//!
//! Mixed [`traffic`] flows through an [`environment`], of [`host`] processes or in a [`cluster`],
//! while seeded faults are injected, one or two at a time. After each, calls must succeed again. At
//! the end the [`promises`] are checked against the upstream's own record of what reached it.

mod cluster;
mod durability;
mod environment;
mod host;
mod isolation;
mod promises;
mod traffic;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use cluster::Cluster;
use environment::{Environment, InjectableFault};
use host::{Backend, Host};
use traffic::Traffic;

/// Injects faults into a running Custody, and checks the promises.
#[derive(Parser)]
#[command(name = "e2e/soak")]
struct Args {
    /// Where Custody runs, each in turn
    #[arg(default_values = ["embedded", "postgres"])]
    environments: Vec<EnvironmentKind>,
    /// How many faults to inject into each environment
    #[arg(long, default_value_t = 200)]
    faults: usize,
    /// Chooses the faults and the calls. Their timing is the machine's
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print each fault, and how long it took to recover from
    #[arg(long)]
    verbose: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum EnvironmentKind {
    /// Processes on SQLite, shared by two gateways, and a log file
    Embedded,
    /// Processes on one Postgres, for three gateways and two replicas of the log
    Postgres,
    /// Pods that the operator runs, on e2e/local-cluster
    Cluster,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    for kind in &args.environments {
        println!("{kind:?}: {} faults, seed {}", args.faults, args.seed);
        let traffic = Traffic::default();
        let host = async |backend| Host::build(backend, &traffic).await;
        match kind {
            EnvironmentKind::Embedded => {
                soak(host(Backend::Embedded).await?, &traffic, &args).await?
            }
            EnvironmentKind::Postgres => {
                soak(host(Backend::Postgres).await?, &traffic, &args).await?
            }
            EnvironmentKind::Cluster => soak(Cluster::build(&traffic)?, &traffic, &args).await?,
        }
    }
    Ok(())
}

async fn soak<W: Environment>(
    mut environment: W,
    traffic: &Traffic,
    args: &Args,
) -> anyhow::Result<()> {
    environment.recover(&[], traffic).await?;
    let (mut random, began) = (StdRng::seed_from_u64(args.seed), Instant::now());
    let agents = traffic.start(W::PAUSE, &mut random);
    let (mut plan, mut counts) = (plan(&environment, args.faults, &mut random), BTreeMap::new());
    while !plan.is_empty() {
        let together = take_next::<W>(&mut plan, &mut random);
        let injected_at = Instant::now();
        for fault in &together {
            *counts.entry(fault.kind()).or_insert(0) += 1;
            fault.inject(&mut environment, traffic)?;
            fault.check(&environment, traffic).await?;
            tokio::time::sleep(Duration::from_millis(random.random_range(20..400))).await;
        }
        together.iter().for_each(|fault| fault.repair(&environment));
        environment.recover(&together, traffic).await?;
        if args.verbose {
            println!("  {:5.1} s  {together:?}", injected_at.elapsed().as_secs_f32());
        }
    }
    let calls = traffic.stop(agents).await;
    println!("  faults, in {} s: {}", began.elapsed().as_secs(), format_counts(&counts));
    println!("  {}", environment.damage_report());
    promises::check(&mut environment, &calls).await
}

/// A list of `faults` faults, in rounds that each have every possible fault once in a random order.
fn plan<W: Environment>(environment: &W, faults: usize, random: &mut StdRng) -> Vec<W::Fault> {
    let mut plan = Vec::new();
    while plan.len() < faults {
        let mut all = W::Fault::all(environment, random);
        all.shuffle(random);
        plan.extend(all);
    }
    plan.truncate(faults);
    plan
}

/// Takes the one or two faults that are injected next from the end of `plan`.
fn take_next<W: Environment>(plan: &mut Vec<W::Fault>, random: &mut StdRng) -> Vec<W::Fault> {
    let may_pair = plan.iter().rev().take(2).all(|fault| !fault.comes_alone());
    let count = if may_pair { random.random_range(1..=2) } else { 1 };
    plan.split_off(plan.len().saturating_sub(count))
}

fn format_counts(counts: &BTreeMap<&str, usize>) -> String {
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}
