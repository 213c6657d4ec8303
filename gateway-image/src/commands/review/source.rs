//! The flags that say where evidence is read from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use custody_cluster::{Cluster, ClusterArgs, LogTunnels, Tunnel};
use custody_config::Config;
use custody_evidence::trust::{Role, Trust};
use custody_review::{Logs, Source};
use custody_store::remote::Remote;
use custody_store::{Entry, Location, ReceiptsDir};
use uuid::Uuid;

use crate::commands::evidence::logs::{Addresses, LogArgs};
use crate::commands::evidence::trust::TrustArgs;
use crate::{inputs, printing};

const LOCAL: [&str; 3] = ["receipts", "config", "db_env"];

#[derive(clap::Args)]
#[command(next_help_heading = "Where the evidence is [default: the cluster]")]
pub struct SourceArgs {
    #[command(flatten)]
    local: LocalArgs,
    /// The CustodyPolicy whose gateway is read [default: every one in the namespace]
    #[arg(long, value_name = "NAME", conflicts_with_all = LOCAL)]
    gateway: Option<String>,
    /// Read the gateways of all namespaces
    #[arg(short = 'A', long, conflicts_with_all = LOCAL, conflicts_with = "gateway")]
    all_namespaces: bool,
    #[command(flatten)]
    scope: ClusterArgs,
}

/// The sources that need no cluster.
#[derive(clap::Args)]
pub struct LocalArgs {
    /// A receipts directory, a store's directory or an export
    #[arg(long, visible_aliases = ["store", "export"], value_name = "DIR", group = "local")]
    receipts: Option<PathBuf>,
    /// Read the store of this gateway.json
    #[arg(long, value_name = "FILE", group = "local")]
    config: Option<PathBuf>,
    /// The variable that holds the URL of a Postgres store
    #[arg(long, value_name = "VARIABLE", group = "local")]
    db_env: Option<String>,
    /// The Postgres schema of the store
    #[arg(long, value_name = "NAME", default_value = Location::DEFAULT_SCHEMA, requires = "db_env")]
    schema: String,
}

impl LocalArgs {
    /// The store that is named, if one is.
    pub fn store(&self) -> Result<Option<Location>> {
        if let Some(variable) = &self.db_env {
            return inputs::postgres_store(variable, &self.schema).map(Some);
        }
        if let Some(path) = &self.config {
            return Ok(Some(Config::read(path)?.store()?));
        }
        let with_default = |dir: &PathBuf| [dir.clone(), ReceiptsDir(dir.clone()).store_dir()];
        let mut places = self.receipts.iter().flat_map(with_default);
        Ok(places.find(|dir| Location::is_store(dir)).map(Location::Dir))
    }
}

/// A source that is open, and where it came from.
pub struct Opened {
    pub source: Source,
    pub origin: Origin,
}

pub enum Origin {
    Files,
    Config(Box<Config>),
    Cluster { cluster: Cluster, policy: String, _tunnel: Box<Tunnel> },
}

impl SourceArgs {
    /// Opens every source that the flags name.
    pub async fn open_all(&self) -> Result<Vec<Opened>> {
        if let Some(opened) = self.open_local().await? {
            return Ok(vec![opened]);
        }
        let (gateways, mut opened) = (self.gateways().await?, Vec::new());
        let several = gateways.len() > 1;
        for (cluster, policy) in gateways {
            match Opened::gateway(cluster, policy).await {
                Ok(source) => opened.push(source),
                Err(error) if several => printing::warning(format_args!("left out: {error:#}"))?,
                Err(error) => return Err(error),
            }
        }
        ensure!(!opened.is_empty(), "no gateway can be read; see `custody status`");
        Ok(opened)
    }

    /// Opens the one source that the flags must name.
    pub async fn open(&self) -> Result<Opened> {
        if let Some(opened) = self.open_local().await? {
            return Ok(opened);
        }
        let mut gateways = self.gateways().await?;
        if gateways.len() > 1 {
            let names: Vec<_> =
                gateways.iter().map(|(cluster, policy)| name(cluster, policy)).collect();
            bail!("choose one gateway with -n and --gateway: {}", names.join(", "));
        }
        let (cluster, policy) = gateways.remove(0);
        Opened::gateway(cluster, policy).await
    }

    async fn open_local(&self) -> Result<Option<Opened>> {
        let source = match (&self.local.receipts, self.local.store()?) {
            (Some(dir), _) => Source::directory(dir).await?,
            (None, Some(location)) => Source::store(&location).await?,
            (None, None) => return Ok(None),
        };
        let config = self.local.config.as_deref().map(Config::read).transpose()?;
        let origin = config.map_or(Origin::Files, |config| Origin::Config(Box::new(config)));
        let unreadable = source.unreadable();
        if !unreadable.is_empty() {
            printing::warning(format_args!(
                "{} file(s) cannot be read as evidence:",
                unreadable.len()
            ))?;
        }
        unreadable.iter().try_for_each(|file| printing::note(format_args!("  {file}")))?;
        Ok(Some(Opened { source, origin }))
    }

    /// The selected policies, each with a client for its namespace. There is at least one.
    async fn gateways(&self) -> Result<Vec<(Cluster, String)>> {
        let cluster = self
            .scope
            .connect()
            .await
            .context("no source is named with --receipts, --config or --db-env")?;
        if let Some(policy) = &self.gateway {
            return Ok(vec![(cluster, policy.clone())]);
        }
        let found = cluster.policies(self.all_namespaces).await?;
        let place = if self.all_namespaces { "the cluster" } else { cluster.namespace() };
        ensure!(
            !found.is_empty(),
            "there is no CustodyPolicy in {place}; name a namespace with -n, or a directory with --receipts"
        );
        Ok(found)
    }
}

fn name(cluster: &Cluster, policy: &str) -> String {
    format!("{}/{policy}", cluster.namespace())
}

impl Opened {
    async fn gateway(cluster: Cluster, policy: String) -> Result<Self> {
        let name = name(&cluster, &policy);
        let tunnel = cluster.tunnel(&policy).await.context(name.clone())?;
        let source = Source::new(name, Arc::new(Remote::new(&tunnel.url, tunnel.token.clone())?));
        Ok(Self { source, origin: Origin::Cluster { cluster, policy, _tunnel: Box::new(tunnel) } })
    }

    /// The log and the witnesses that `flags` or else the source name, and the tunnels to keep open.
    pub async fn logs(&self, flags: &LogArgs) -> Result<(Logs, LogTunnels)> {
        let (tunnels, known) = match &self.origin {
            Origin::Files => Default::default(),
            Origin::Config(config) => (LogTunnels::default(), Addresses::of(config)),
            Origin::Cluster { cluster, policy, .. } => {
                let tunnels = cluster.log_tunnels(policy).await?;
                let (log, witnesses) = (tunnels.log.clone(), tunnels.witnesses.clone());
                (tunnels, Addresses { log, log_file: None, witnesses })
            }
        };
        Ok((flags.open(known)?, tunnels))
    }

    /// How many leaves the gateway's own log file has, which shows a store that has lost its newest.
    pub async fn log_file_size(&self) -> u64 {
        let Origin::Config(config) = &self.origin else { return 0 };
        Logs { file: Addresses::of(config).log_file, ..Logs::default() }.size().await
    }

    /// The keys that `flags` give. If they include no gateway's key, the source's own keys are
    /// added, which is convenient but not an independent check.
    pub async fn trust(&self, flags: &TrustArgs) -> Result<Trust> {
        let given = flags.read()?;
        let mut own = match &self.origin {
            Origin::Config(config) if !given.has(Role::Issuer) => config.trust()?,
            Origin::Cluster { cluster, policy, .. } if !given.has(Role::Issuer) => {
                cluster.trust(std::slice::from_ref(policy)).await?
            }
            _ => return Ok(given),
        };
        printing::note(format_args!(
            "note: trusting the keys that {} names; an auditor gives --trust",
            self.source.name()
        ))?;
        own.keys.extend(given.keys);
        Ok(own)
    }
}

/// The receipt `id`, from the first of `sources` that has it.
pub async fn find(sources: &[Opened], id: Uuid) -> Result<(&Opened, Entry)> {
    for opened in sources {
        if let Some(entry) = opened.source.receipt(id).await? {
            return Ok((opened, entry));
        }
    }
    let names: Vec<_> = sources.iter().map(|opened| opened.source.name()).collect();
    bail!(
        "there is no receipt {id} in {}; see `custody receipts list`. A call that is still running has none yet",
        names.join(" or ")
    )
}
