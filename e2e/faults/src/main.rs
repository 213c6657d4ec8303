//! The soak. Run it through `e2e/soak`.
//!
//! Mixed [`traffic`] flows through a [`world`] of real processes while seeded [`fault`]s strike it,
//! one or two at a time. After each, calls must flow again. At the end the [`promises`] are checked
//! against the upstream's own record of what reached it.

mod disk;
mod fault;
mod link;
mod process;
mod promises;
mod traffic;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use fault::Fault;
use traffic::Traffic;
use world::{Backend, World};

/// Strikes running gateways, logs, a signer and a witness with faults, and checks the promises.
#[derive(Parser)]
#[command(name = "e2e/soak")]
struct Args {
    /// Where the store and the log keep their data; each in turn by default
    backends: Vec<Backend>,
    /// How many faults strike each backend
    #[arg(long, default_value_t = 200)]
    faults: usize,
    /// Chooses the faults and the calls. Their timing is the machine's
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    for backend in if args.backends.is_empty() { Backend::value_variants() } else { &args.backends }
    {
        println!("{backend:?}: {} faults, seed {}", args.faults, args.seed);
        soak(*backend, args.faults, StdRng::seed_from_u64(args.seed)).await?;
    }
    Ok(())
}

async fn soak(backend: Backend, faults: usize, mut random: StdRng) -> anyhow::Result<()> {
    let mut world = World::build(backend).await?;
    let traffic = Traffic::start(&world, &mut random)?;
    traffic.flows_again(&mut world, "calls flow").await;
    let (mut plan, mut counts) = (plan(&world, faults, &mut random), BTreeMap::new());
    while !plan.is_empty() {
        let together = plan.split_off(plan.len().saturating_sub(random.random_range(1..=2)));
        for fault in &together {
            *counts.entry(fault.kind()).or_insert(0) += 1;
            fault.strike(&mut world, &traffic)?;
            tokio::time::sleep(Duration::from_millis(random.random_range(20..400))).await;
        }
        together.iter().for_each(|fault| fault.mend(&world));
        traffic.flows_again(&mut world, &format!("calls flow again after {together:?}")).await;
        world.forget_revocations().await?;
    }
    let calls = traffic.stop().await?;
    println!("  faults: {}", listed(&counts));
    promises::check(&mut world, &calls).await
}

/// Every possible fault once, in a random order, and so on.
fn plan(world: &World, faults: usize, random: &mut StdRng) -> Vec<Fault> {
    let mut plan = Vec::new();
    while plan.len() < faults {
        let mut all = Fault::all(world, random);
        all.shuffle(random);
        plan.extend(all);
    }
    plan.truncate(faults);
    plan
}

fn listed(counts: &BTreeMap<&str, usize>) -> String {
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}
