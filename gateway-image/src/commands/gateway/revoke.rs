//! `custody revoke`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use custody_evidence::Digest;
use custody_evidence::grant::{Claims, Credential};
use custody_gateway::standalone::{self, Config};
use custody_plumbing::files;

use crate::outcome::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The gateway.json whose revokedGrants file gets the grant's digest
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The grant file
    #[arg(long, value_name = "FILE")]
    grant: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let list = Config::read(&self.config)?.revocation_file();
        let list = list.context(r#"revokedGrants: add "revokedGrants": "revoked.json" to the config, and restart the gateway"#)?;
        let about = || self.grant.display().to_string();
        let envelope = Credential::parse(files::read(&self.grant)?).with_context(about)?.envelope;
        let (agent, digest) =
            (Claims::read(&envelope).with_context(about)?.agent, Digest::of(envelope.payload()));
        let verb = if standalone::revoke(&list, digest)? { "revoked" } else { "already revoked" };
        writeln!(io::stdout(), "{verb} {digest}, the grant of {agent:?}")?;
        Ok(Outcome::Success)
    }
}
