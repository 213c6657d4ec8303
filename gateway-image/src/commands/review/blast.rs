//! `custody blast`

use std::path::PathBuf;

use anyhow::{Context, Result};
use custody_evidence::verify::Verifier;
use custody_evidence::{Json, Time};
use custody_review::audit::Inventory;
use custody_review::explain::AgentMemory;
use custody_review::ledger::{BlastRadius, FactConsumer, describe};

use super::source::SourceArgs;
use super::{explain, inventory};
use crate::commands::evidence::trust::{CaptureArgs, TrustArgs};
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Args {
    /// A memory server's JSONL ledger
    #[arg(long, value_name = "FILE")]
    ledger: PathBuf,
    /// The id of the fact that turned out wrong
    #[arg(long, value_name = "ID")]
    fact: String,
    #[command(flatten)]
    capture: CaptureArgs,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let opened = self.source.open().await?;
        let memory =
            explain::memory(Some(&self.ledger), &opened.source, &self.capture.read()?).await?;
        let AgentMemory { ledger, consumers } = memory.context("a ledger is needed")?;
        let Some(fact) = ledger.fact(&self.fact) else {
            outln!("{} has no fact {}", self.ledger.display(), self.fact)?;
            return Ok(Outcome::Failure);
        };
        let radius = consumers.radius(&ledger, std::slice::from_ref(&self.fact), Time::now());
        let verifier = Verifier::new(opened.trust(&self.trust).await?);
        let inventory =
            Inventory::take(&opened.source, &verifier, None, opened.log_file_size().await).await?;
        let complete = radius.withheld.is_empty()
            && inventory.is_intact()
            && ledger.unreadable.is_empty()
            && opened.source.unreadable().is_empty();
        if self.json {
            let answer = Json::encode(&radius)
                .into_object()
                .unwrap_or_default()
                .with("complete", complete)
                .with("inventory", Json::encode(&inventory));
            printing::json(
                answer.with("fact", fact).with("retraction", ledger.retraction(&self.fact)),
            )?;
        } else {
            let status = ledger.status(&self.fact, Time::now()).map(|status| status.to_string());
            outln!("fact {}, {}", describe(&fact), status.unwrap_or_default())?;
            print(&radius)?;
            inventory::print_result(&inventory, complete)?;
        }
        Ok(complete.into())
    }
}

fn print(radius: &BlastRadius) -> Result<()> {
    let row =
        |call: &FactConsumer| format!("{}  {}  {}", call.timestamp, call.receipt_id, call.tool);
    let calls = |calls: &[FactConsumer]| Vec::from_iter(calls.iter().map(row));
    let facts = |facts: &[Json]| Vec::from_iter(facts.iter().map(describe));
    for (heading, lines) in [
        ("call(s) were shown it, or something derived from it", calls(&radius.receipts)),
        ("belief(s) were derived", facts(&radius.derived_facts)),
        ("of them are still believed", facts(&radius.still_believed)),
        ("later call(s) withhold what they were shown", calls(&radius.withheld)),
    ] {
        outln!("{} {heading}", lines.len())?;
        lines.iter().try_for_each(|line| outln!("  {line}"))?;
    }
    Ok(())
}
