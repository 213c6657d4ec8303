//! `custody revoke`

use std::path::PathBuf;

use anyhow::Context;
use custody_cluster::Action;
use custody_evidence::Digest;
use custody_evidence::grant::Claims;
use custody_gateway::standalone::{self, Config};

use crate::commands::cluster::stop::Target;
use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Args)]
#[command(mut_arg("policy", |arg| arg.hide(true)))]
#[command(mut_arg("all_namespaces", |arg| arg.help("With --agent, look in all namespaces")))]
pub struct Args {
    /// Outside a cluster: the gateway.json whose revokedGrants file gets the grant's digest
    #[arg(long, value_name = "FILE", requires = "grant", conflicts_with_all = ["grants", "agent", "reason"])]
    config: Option<PathBuf>,
    /// Outside a cluster: the grant file
    #[arg(long, value_name = "FILE", requires = "config")]
    grant: Option<PathBuf>,
    /// Why; it goes into the signed statement in the log
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["config", "grant"])]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let Some((config, grant)) = self.config.zip(self.grant) else {
            return self.target.run(Action::Revoke, self.reason.as_deref()).await;
        };
        let list = Config::read(&config)?.revocation_file();
        let list = list.context(r#"revokedGrants: add "revokedGrants": "revoked.json" to the config, and restart the gateway"#)?;
        let envelope = inputs::grant(&grant)?.envelope;
        let agent = Claims::read(&envelope).with_context(|| inputs::name(&grant))?.agent;
        let digest = Digest::of(envelope.payload());
        let verb = if standalone::revoke(&list, digest)? { "revoked" } else { "already revoked" };
        printing::line(format_args!("{verb} {digest}, the grant of {agent:?}"))?;
        Ok(Outcome::Success)
    }
}
