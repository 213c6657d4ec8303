//! `custody revoke`

use std::path::PathBuf;

use anyhow::Context;
use custody_cluster::Action;
use custody_config::Config;
use custody_evidence::Digest;
use custody_evidence::grant::Claims;
use custody_review::standalone::{Gateway, Revoked};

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
    /// Outside a cluster: the file of the grant to revoke
    #[arg(long, value_name = "FILE", requires = "config")]
    grant: Option<PathBuf>,
    /// The reason, which is included in the signed statement in the log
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
        let (config, envelope) = (Config::read(&config)?, inputs::grant(&grant)?.envelope);
        let agent = Claims::read(&envelope).with_context(|| inputs::name(&grant))?.agent;
        let (gateway, digest) = (Gateway(&config), Digest::of(envelope.payload()));
        gateway.ensure_accepts(&envelope).await?;
        let Revoked { added, confirmation, remaining } =
            gateway.revoke(&[digest], Some(&agent)).await?;
        let verb = match (confirmation.is_in_effect(), added.is_empty()) {
            (true, false) => "revoked",
            (true, true) => "already revoked",
            (false, _) => "NOT CONFIRMED: listed",
        };
        outln!("{verb} {digest}, a grant of {agent:?}")?;
        printing::line(&confirmation)?;
        for other in remaining {
            outln!("{agent:?} can still call under the grant {}", other.digest)?;
        }
        Ok(confirmation.is_in_effect().into())
    }
}
