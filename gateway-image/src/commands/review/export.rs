//! `custody export`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_review::export::{self, Exported};

use super::filters::PeriodArgs;
use super::source::SourceArgs;
use crate::commands::evidence::bulk;
use crate::commands::evidence::logs::LogArgs;
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Args {
    /// The directory to write; it must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    period: PeriodArgs,
    /// Do not include the witnesses' countersignatures, and do not wait for them
    #[arg(long, conflicts_with = "witness_url")]
    unwitnessed: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    logs: LogArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (period, opened) = (self.period.period()?, self.source.open().await?);
        let (mut logs, tunnels) = opened.logs(&self.logs).await?;
        logs.witnesses.retain(|_| !self.unwitnessed);
        ensure!(
            self.unwitnessed || !logs.witnesses.is_empty() || tunnels.unreachable.is_empty(),
            "the log is watched by the Witness {}, which cannot be reached with your rights; give \
             its address with --witness-url, or pass --unwitnessed",
            tunnels.unreachable.join(", ")
        );
        let exported =
            export::write(&opened.source, &logs, period, &self.out, &bulk::progress("exporting"))
                .await?;
        let Exported { leaves, receipts, pruned, unaccounted, later_leaves, witnesses, to } =
            exported;
        let (out, count) = (self.out.display(), leaves.end.saturating_sub(leaves.start));
        outln!(
            "wrote {out}: {receipts} receipt(s) among {count} leaves, {pruned} pruned, {witnesses} witness(es)"
        )?;
        if period.to != Some(to) {
            outln!(
                "it ends at {to}, with the last head that proves it; {later_leaves} leaves came later"
            )?;
        }
        if witnesses == 0 {
            printing::line(
                "UNWITNESSED: only the log vouches that it is complete; --witness-url names a witness",
            )?;
        }
        if unaccounted > 0 {
            outln!("INCOMPLETE: the source has nothing on {unaccounted} of the leaves")?;
            if opened.source.records().counts().await?.unlogged > 0 {
                printing::line(
                    "Some of its entries still wait for their proofs, as they do for 20 seconds after a \
                     replica has died. Export again once a gateway has logged them",
                )?;
            }
        }
        outln!("check it with: custody verify {out} --trust trust.json")?;
        outln!(
            "without a trust file, name each public key; `custody verify --help` shows the flags"
        )?;
        Ok((unaccounted == 0).into())
    }
}
