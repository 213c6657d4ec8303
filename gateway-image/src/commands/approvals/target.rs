//! The flags that select a gateway, and the connection to it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use custody_cluster::{ClusterArgs, Tunnel};
use custody_config::Config;
use custody_gateway::approvals::Client;
use custody_store::{Database, Reader};

#[derive(clap::Args)]
#[command(next_help_heading = "Which gateway [default: the one in the cluster's namespace]")]
pub struct Target {
    /// The gateway.json of a gateway on this machine
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The CustodyPolicy whose gateway to use
    #[arg(long, value_name = "NAME", conflicts_with = "config")]
    gateway: Option<String>,
    #[command(flatten)]
    scope: ClusterArgs,
}

/// A connection to a gateway. A local one is reached through its config and its store.
pub enum Connection {
    Local(Box<Config>),
    /// The tunnel is held so that it stays open.
    Remote(Client, Option<Box<Tunnel>>),
}

impl Target {
    pub async fn connect(&self) -> Result<Connection> {
        if let Some(path) = &self.config {
            return Ok(Connection::Local(Config::read(path)?.into()));
        }
        let cluster = self.scope.connect().await.context("no gateway is named with --config")?;
        let names = match &self.gateway {
            Some(name) => vec![name.clone()],
            None => cluster.policies(false).await?.into_iter().map(|(_, name)| name).collect(),
        };
        let tunnel = match names.as_slice() {
            [only] => cluster.tunnel(only).await?,
            [] => bail!(
                "there is no CustodyPolicy in {}; name a namespace with -n",
                cluster.namespace()
            ),
            _ => bail!("choose one with --gateway: {}", names.join(", ")),
        };
        let client = Client::new(tunnel.url.clone(), Some(tunnel.token.clone()));
        Ok(Connection::Remote(client, Some(tunnel.into())))
    }
}

/// The store must exist already. If a person's command created it, it would belong to the wrong user.
pub async fn existing_store(config: &Config) -> Result<Database> {
    let location = config.store()?;
    Reader::open(&location).await?;
    Ok(Database::open(&location).await?)
}
