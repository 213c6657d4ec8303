//! `custody keys`

use std::time::Duration;

use custody_api::KeyRole;
use custody_cluster::ClusterArgs;

use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Distribute a new key to all verifiers, then sign with it; old receipts still verify
    Rotate(Rotate),
}

#[derive(clap::Args)]
pub struct Rotate {
    /// The key to rotate
    role: Role,
    /// The name of the resource that owns the key
    name: String,
    /// How long to wait until the new key signs
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    #[command(flatten)]
    scope: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// A CustodyPolicy's key for receipts
    Gateway,
    /// A CustodyPolicy's key for grants
    Principal,
    /// A CustodyLog's key
    Log,
    /// A Witness's key
    Witness,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let Self::Rotate(Rotate { role, name, timeout, scope }) = self;
        let role = match role {
            Role::Gateway => KeyRole::Gateway,
            Role::Principal => KeyRole::Principal,
            Role::Log => KeyRole::Log,
            Role::Witness => KeyRole::Witness,
        };
        let id = scope.connect().await?.rotate(role, &name, Duration::from_secs(timeout)).await?;
        outln!("the {} key of {name} is now {id}", role.as_str())?;
        printing::line("give your auditors a new trust file: custody trust export")?;
        Ok(Outcome::Success)
    }
}
