//! `custody delegate`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use custody_evidence::Time;
use custody_evidence::grant::{Claims, Link};

use super::grant::GrantArgs;
use crate::outcome::Outcome;
use crate::{inputs, printing};

/// The longest chain that the Python verifier takes.
const PORTABLE_LINKS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The grant to delegate from. Its agent key must be the public half of --key
    #[arg(long, value_name = "FILE")]
    parent: PathBuf,
    #[command(flatten)]
    grant: GrantArgs,
}

impl Args {
    pub fn run(mut self) -> Result<Outcome> {
        let envelope = inputs::grant(&self.parent)?.envelope;
        let links = Link::chain(&envelope).with_context(|| inputs::name(&self.parent))?;
        let parent = Claims::read(&envelope)?;
        let (start, end) = (Time::now().max(parent.issued_at), parent.expires_at);
        ensure!(start < end, "{} expired at {end}; ask for a new grant", self.parent.display());
        self.grant.expand_scopes(&parent.scopes)?;
        let claims = self.grant.claims(&parent.principal, start, end)?;
        ensure!(
            claims.expires_at <= end,
            "--ttl-hours reaches past {end}, when the parent expires"
        );
        let outcome = self.grant.write(Claims { parent: Some(envelope), ..claims })?;
        if links.len() >= PORTABLE_LINKS {
            printing::note(
                "warning: this is the chain's fourth grant. `custody verify` takes it, but the Python \
                 `agent-custody-verify` stops at three and will reject its receipts",
            )?;
        }
        Ok(outcome)
    }
}
