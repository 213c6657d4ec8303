//! `custody check`

use std::io::Write;
use std::path::PathBuf;

use custody_config::{Checker, Level};
use custody_plumbing::files;
use custody_standalone::ConfigChecker;

use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Args {
    /// The gateway.json to check
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Also start or reach the upstreams, and compare their tools with the config and the policy
    #[arg(long)]
    connect: bool,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        // A missing config exits with 2, because there was nothing to check.
        files::read(&self.config)?;
        let findings = ConfigChecker.check(&self.config, self.connect).await;
        findings.iter().try_for_each(|finding| writeln!(printing::stdout(), "{finding}"))?;
        Ok(findings.iter().all(|finding| finding.level != Level::Error).into())
    }
}
