//! `custody audit`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use custody_evidence::trust::Role;
use custody_evidence::verify::Verifier;
use custody_evidence::{Envelope, Json, object};

use super::logs::{Addresses, LogArgs};
use super::trust::TrustArgs;
use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Args)]
pub struct Args {
    /// The receipt or checkpoint with the earlier tree head
    #[arg(long, value_name = "FILE")]
    older: PathBuf,
    /// The receipt or checkpoint with the later tree head
    #[arg(long, value_name = "FILE")]
    newer: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    logs: LogArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (older, newer) = (head_in(&self.older)?, head_in(&self.newer)?);
        let mut trust = self.trust.read()?;
        let logs = self.logs.open(Addresses::default())?;
        logs.add_published_keys(&mut trust).await?;
        ensure!(
            trust.has(Role::Log) || trust.has(Role::Issuer),
            "say who signs the heads: --log-key, --log-url, --trust, or --issuer-key for a gateway's own log"
        );
        let verifier = Verifier::new(trust);
        let mut report = logs.history(&verifier, &older, &newer).await?;
        let witnessed = "newer tree head countersigned by a witness";
        logs.check_witnessed(witnessed, &verifier, &newer, &mut report).await?;
        if self.json {
            printing::json(object! {
                "ok": report.ok(),
                "checks": Json::encode(&report.checks),
                "older": older.payload_json().ok(),
                "newer": newer.payload_json().ok(),
            })?;
        } else {
            let result = if report.ok() { "NEWER LOG EXTENDS OLDER LOG" } else { "NOT CONSISTENT" };
            printing::checks(&report.checks, result)?;
        }
        Ok(report.ok().into())
    }
}

/// The head in a bundle, a checkpoint file or the answer to `GET /head`.
fn head_in(path: &Path) -> Result<Envelope> {
    let file = inputs::json(path)?;
    let head = file.get("treeHead").or(file.get("envelope")).unwrap_or(&file);
    Envelope::from_json(head.clone())
        .with_context(|| format!("{} is neither a receipt nor a checkpoint", path.display()))
}
