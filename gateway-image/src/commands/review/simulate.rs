//! `custody policy simulate`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use custody_evidence::Json;
use custody_evidence::receipt::field;
use custody_evidence::trust::Role;
use custody_evidence::verify::{Options, Verifier};
use custody_plumbing::files;
use custody_review::export::Period;
use custody_review::simulate::{Proposal, Simulation};
use custody_store::Filter;

use super::filters::PeriodArgs;
use super::source::SourceArgs;
use crate::commands::evidence::trust::{CaptureArgs, TrustArgs};
use crate::outcome::Outcome;
use crate::{inputs, printing};

/// The most receipts that the text lists under one heading. The JSON has all.
const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The proposed Cedar file
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    capture: CaptureArgs,
    /// A disclosure of one receipt's withheld values; may be repeated
    #[arg(long, value_name = "FILE")]
    disclose: Vec<PathBuf>,
    /// Save the whole report as JSON, readable only by you
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let policy = inputs::policy(&self.policy)?;
        let disclosure = |path: &PathBuf| {
            let json = inputs::json(path)?;
            let id = json[field::RECEIPT_ID.key()]
                .parse_str()
                .with_context(|| format!("{} names no receiptId", path.display()))?;
            Ok((id, json))
        };
        let disclosures = self.disclose.iter().map(disclosure).collect::<Result<_>>()?;
        let (Period { from, to }, opened) = (self.period.period()?, self.source.open().await?);
        let trust = opened.trust(&self.trust).await?;
        ensure!(
            trust.has(Role::Issuer),
            "only receipts that verify are replayed; give --trust, or --issuer-key and --principal-key"
        );
        let options = Options { capture_keys: self.capture.read()?, ..Options::default() };
        let verifier = Verifier::with_options(trust, options);
        let proposal = Proposal { policy: &policy, verifier: &verifier, disclosures };
        let filter = Filter { from, to, ..Filter::default() };
        let simulation = proposal.run(&opened.source, filter, opened.log_file_size().await).await?;
        if let Some(path) = &self.out {
            files::replace(path, Json::encode(&simulation).to_pretty())?;
        }
        if self.json {
            printing::json(Json::encode(&simulation))?;
        } else {
            print(&simulation)?;
        }
        Ok(simulation.complete.into())
    }
}

fn print(simulation: &Simulation) -> Result<()> {
    let Simulation { policy_digest, total, evaluated, unchanged, changes, skipped, groups, .. } =
        simulation;
    outln!("proposed policy {policy_digest}")?;
    outln!(
        "{evaluated} of {total} call(s) replayed: {} change, {unchanged} do not",
        changes.len()
    )?;
    for group in groups {
        outln!("{}  {}  ({} call(s))", group.tool, group.reason, group.receipt_ids.len())?;
        print_some(group.receipt_ids.iter().map(ToString::to_string))?;
    }
    if !skipped.is_empty() {
        outln!("skipped  ({} call(s))", skipped.len())?;
        print_some(
            skipped
                .iter()
                .map(|call| format!("{}  {}: {}", call.receipt_id, call.tool, call.reason)),
        )?;
    }
    super::inventory::print_result(&simulation.inventory, simulation.complete)
}

fn print_some(lines: impl ExactSizeIterator<Item = String>) -> Result<()> {
    let more = (lines.len() > MAX_LISTED)
        .then(|| format!("and {} more; --out saves all", lines.len() - MAX_LISTED));
    Ok(lines.take(MAX_LISTED).chain(more).try_for_each(|line| outln!("  {line}"))?)
}
