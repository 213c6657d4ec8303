//! The soak. Run it through `e2e/soak`.
//!
//! Mixed [`traffic`] flows through a [`world`], of [`host`] processes or in a [`cluster`], while
//! seeded faults strike it, one or two at a time. After each, calls must flow again. At the end the
//! [`promises`] are checked against the upstream's own record of what reached it.

mod cluster;
mod host;
mod isolation;
mod kept;
mod promises;
mod traffic;
mod world;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use cluster::Cluster;
use host::{Backend, Host};
use traffic::Traffic;
use world::{Strike, World};

/// Strikes a running Custody with faults, and checks the promises.
#[derive(Parser)]
#[command(name = "e2e/soak")]
struct Args {
    /// Where Custody runs, each in turn
    #[arg(default_values = ["embedded", "postgres"])]
    worlds: Vec<Place>,
    /// How many faults strike each world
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
enum Place {
    /// Processes on SQLite, shared by two gateways, and a log file
    Embedded,
    /// Processes on one Postgres, for two gateways and two replicas of the log
    Postgres,
    /// Pods that the operator runs, on e2e/local-cluster
    Cluster,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    for place in &args.worlds {
        println!("{place:?}: {} faults, seed {}", args.faults, args.seed);
        let traffic = Traffic::default();
        let host = async |backend| Host::build(backend, &traffic).await;
        match place {
            Place::Embedded => soak(host(Backend::Embedded).await?, &traffic, &args).await?,
            Place::Postgres => soak(host(Backend::Postgres).await?, &traffic, &args).await?,
            Place::Cluster => soak(Cluster::build(&traffic)?, &traffic, &args).await?,
        }
    }
    Ok(())
}

async fn soak<W: World>(mut world: W, traffic: &Traffic, args: &Args) -> anyhow::Result<()> {
    world.recover(&[], traffic).await?;
    let (mut random, began) = (StdRng::seed_from_u64(args.seed), Instant::now());
    let agents = traffic.start(W::PAUSE, &mut random);
    let (mut plan, mut counts) = (plan(&world, args.faults, &mut random), BTreeMap::new());
    while !plan.is_empty() {
        let together = plan.split_off(plan.len().saturating_sub(random.random_range(1..=2)));
        let struck = Instant::now();
        for fault in &together {
            *counts.entry(fault.kind()).or_insert(0) += 1;
            fault.strike(&mut world, traffic)?;
            tokio::time::sleep(Duration::from_millis(random.random_range(20..400))).await;
        }
        together.iter().for_each(|fault| fault.mend(&world));
        world.recover(&together, traffic).await?;
        if args.verbose {
            println!("  {:5.1} s  {together:?}", struck.elapsed().as_secs_f32());
        }
    }
    let calls = traffic.stop(agents).await;
    println!("  faults, in {} s: {}", began.elapsed().as_secs(), listed(&counts));
    println!("  {}", world.harm());
    promises::check(&mut world, &calls).await
}

/// Every possible fault once, in a random order, and so on.
fn plan<W: World>(world: &W, faults: usize, random: &mut StdRng) -> Vec<W::Fault> {
    let mut plan = Vec::new();
    while plan.len() < faults {
        let mut all = W::Fault::all(world, random);
        all.shuffle(random);
        plan.extend(all);
    }
    plan.truncate(faults);
    plan
}

fn listed(counts: &BTreeMap<&str, usize>) -> String {
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}
