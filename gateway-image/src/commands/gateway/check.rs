//! `custody check`

use std::io::{self, Write};
use std::path::PathBuf;

use custody_gateway::standalone::{Level, check};

use crate::outcome::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The gateway.json
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Also start or reach the upstreams, and compare their tools with the config and the policy
    #[arg(long)]
    connect: bool,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let findings = check(&self.config, self.connect).await;
        findings.iter().try_for_each(|finding| writeln!(io::stdout(), "{finding}"))?;
        Ok(findings.iter().all(|finding| finding.level != Level::Error).into())
    }
}
