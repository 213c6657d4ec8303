//! Custody's benchmarks. Run them through `e2e/bench`.
//!
//! Machines are noisy, so each figure is a median over rounds, and each ratio compares rounds that
//! took turns within one run.

mod calls;
mod load;
mod log;
mod nginx;
mod operator;
mod process;
mod rounds;
mod table;
mod upstream;
mod varied;
mod verifier;

use std::time::Duration;

use clap::{Parser, ValueEnum};

use nginx::Nginx;
use rounds::Rounds;
use table::Table;
use upstream::Upstream;

/// The allocator of `custody`, since some rows time its libraries in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Prints a table of figures against their targets.
#[derive(Parser)]
#[command(name = "e2e/bench")]
struct Args {
    /// The groups of rows to measure; all by default
    groups: Vec<Group>,
    /// How many rounds each median is taken over
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// The length of a round, in seconds
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// What the sizes of the large cases, such as a million calls, are multiplied by
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    #[arg(long, hide = true)]
    serve_upstream: bool,
    #[arg(long, hide = true)]
    in_cluster: bool,
    #[arg(long, hide = true)]
    time_sync: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    /// The standard call beside nginx
    Call,
    /// Other policies, grants, fronts, upstreams and stores beside the standard call
    Variants,
    /// Parsed arguments, history and redaction
    Rules,
    /// Large arguments and results
    Sizes,
    /// Lone calls, replicas and an open snapshot, with a cloud's slower syncs and round trips
    Cloud,
    /// The bytes that a call takes in each store and in an archive
    Bytes,
    /// A quiet agent beside a hostile one, under a cap of 512 MiB. It needs root
    Hostile,
    /// A stdio gateway's start
    Start,
    /// A million calls, and then bulk verification, look-ups, searches and an export of their receipts
    Million,
    /// Appends to the log, on both backends and at ten million leaves
    Log,
    /// A long run receipt, and a coding agent's hook
    Verifier,
    /// Revocations, edits and thousands of grants, on a real cluster
    Operator,
}

/// What every group shares.
struct Bench {
    rounds: Rounds,
    scale: f64,
    upstream: Upstream,
    nginx: Nginx,
    table: Table,
}

impl Bench {
    /// The size of a large case.
    fn scaled(&self, size: u64) -> u64 {
        (size as f64 * self.scale).ceil() as u64
    }
}

// One thread makes the load, which leaves the most to what is measured.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if args.serve_upstream {
        return upstream::serve().await;
    }
    if args.time_sync {
        return calls::disk_sync().map(|milliseconds| println!("{milliseconds}"));
    }
    if args.in_cluster {
        return operator::measure(&Table::CONTINUED, args.scale).await;
    }
    let upstream = Upstream::start()?;
    let rounds = Rounds { count: args.rounds, length: Duration::from_secs_f64(args.seconds) };
    let nginx = Nginx::start(upstream.port())?;
    let bench = Bench { rounds, scale: args.scale, upstream, nginx, table: Table::start() };
    for group in if args.groups.is_empty() { Group::value_variants() } else { &args.groups } {
        match group {
            Group::Call => calls::standard(&bench).await?,
            Group::Variants => calls::variants(&bench).await?,
            Group::Rules => calls::rules(&bench).await?,
            Group::Sizes => calls::sizes(&bench).await?,
            Group::Cloud => calls::cloud(&bench).await?,
            Group::Bytes => calls::bytes(&bench).await?,
            Group::Hostile => calls::hostile(&bench).await?,
            Group::Start => calls::start(&bench)?,
            Group::Million => calls::million(&bench).await?,
            Group::Log => log::rows(&bench).await?,
            Group::Verifier => verifier::rows(&bench)?,
            Group::Operator => operator::on_cluster(args.scale)?,
        }
    }
    Ok(())
}
