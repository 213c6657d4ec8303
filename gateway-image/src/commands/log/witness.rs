//! `custody witness`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgGroup, value_parser};
use custody_evidence::note::VerifierKey;
use custody_log_client::witness::{
    Config, Round, Settings, Target, TreeRound, Verdict, Witness, router,
};
use custody_plumbing::http::{serve, shutdown_signal};
use url::Url;

use super::flags::{OtherKeys, tenant};
use crate::inputs;
use crate::listening::{Tls, listen};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("logs").required(true).multiple(true)))]
pub struct Args {
    /// The witness's private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    other_keys: OtherKeys,
    /// The directory for the witness's countersignatures, state and alarms
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The log to follow
    #[arg(long, value_name = "URL", group = "logs")]
    log_url: Option<Url>,
    /// Where the log's checkpoints are served [default: the log's /published/]
    #[arg(long, value_name = "URL", requires = "log_url")]
    checkpoints_url: Option<Url>,
    /// Trust this public key of the log, instead of those that it publishes; may be repeated
    #[arg(long, value_name = "FILE", requires = "log_url")]
    log_key: Vec<PathBuf>,
    /// Follow this tenant; may be repeated [default: all that the log lists]
    #[arg(long, value_name = "NAME", value_parser = tenant, requires = "log_url")]
    tenant: Vec<String>,
    /// Raise the alarm when leaves go this long without a checkpoint [default: 900]
    #[arg(long, value_name = "SECONDS", requires = "log_url")]
    max_lag: Option<u64>,
    /// Cosign what this C2SP log pushes to /add-checkpoint; may be repeated
    #[arg(long, value_name = "VERIFIER-KEY", group = "logs", requires = "port")]
    c2sp_log: Vec<VerifierKey>,
    /// A JSON file that lists several logs. It is read again for each round
    #[arg(long, value_name = "FILE", group = "logs", conflicts_with_all = ["log_url", "c2sp_log"])]
    config: Option<PathBuf>,
    /// The witness's name in its C2SP cosignatures
    #[arg(long, value_name = "NAME", default_value = Settings::DEFAULT_NAME)]
    name: String,
    /// The pause between rounds
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u64).range(1..))]
    every: u64,
    /// Run one round, print its result, and exit
    #[arg(long, conflicts_with = "port")]
    once: bool,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", requires = "port")]
    host: String,
    /// Serve the directory, /status, /metrics and /add-checkpoint on this port
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    tls: Tls,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (config, tls) = (self.config()?, self.tls.load()?);
        let witness = Arc::new(Witness::open(Settings {
            key: inputs::private_key(&self.key)?,
            other_keys: self.other_keys.read()?,
            name: self.name.clone(),
            out: self.out.clone(),
        })?);
        if self.once {
            return report(&witness.round(&config).await);
        }
        let shutdown = shutdown_signal();
        witness.accept(&config.c2sp_logs);
        let serving = async {
            if let Some(port) = self.port {
                tracing::info!("its C2SP verifier key is {}", witness.verifier_key());
                let listener = listen("the witness", &self.host, port).await?;
                serve(listener, router(witness.clone()), tls, shutdown).await;
            } else {
                shutdown.await;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            served = serving => served?,
            () = self.watch(&witness, config) => {}
        }
        Ok(Outcome::Success)
    }

    async fn watch(&self, witness: &Witness, mut config: Config) {
        loop {
            for (name, tree) in trees(&witness.round(&config).await) {
                match &tree.verdict {
                    verdict @ Verdict::Countersigned(_) => tracing::info!("{name}: {verdict}"),
                    verdict @ Verdict::Unchanged(_) => tracing::debug!("{name}: {verdict}"),
                    verdict @ Verdict::Unavailable(_) => tracing::warn!("{name}: {verdict}"),
                    verdict @ Verdict::Refused(_) => tracing::error!("{name}: {verdict}"),
                }
            }
            tokio::time::sleep(Duration::from_secs(self.every)).await;
            match self.config() {
                Ok(current) => config = current,
                Err(error) => tracing::error!("keeping the last good settings: {error:#}"),
            }
        }
    }

    fn config(&self) -> Result<Config> {
        let config = match &self.config {
            Some(path) => inputs::json(path)?.decode().with_context(|| inputs::name(path))?,
            None => Config {
                logs: self.target()?.into_iter().collect(),
                c2sp_logs: self.c2sp_log.clone(),
            },
        };
        config.check()?;
        Ok(config)
    }

    fn target(&self) -> Result<Option<Target>> {
        let keys = inputs::public_keys(&self.log_key)?;
        Ok(self.log_url.clone().map(|url| Target {
            checkpoints_url: self.checkpoints_url.clone(),
            keys,
            tenants: self.tenant.clone(),
            max_lag_seconds: self.max_lag,
            ..Target::new(url)
        }))
    }
}

/// Each tree with its path in the witness's directory.
fn trees(rounds: &[Round]) -> impl Iterator<Item = (String, &TreeRound)> {
    rounds.iter().flat_map(|round| {
        let log = if round.name.is_empty() { String::new() } else { format!("{}/", round.name) };
        round.trees.iter().map(move |tree| (format!("{log}{}", tree.status.tenant), tree))
    })
}

fn report(rounds: &[Round]) -> Result<Outcome> {
    for (name, tree) in trees(rounds) {
        outln!("{name}: {}", tree.verdict)?;
    }
    Ok(trees(rounds).all(|(_, tree)| !matches!(tree.verdict, Verdict::Refused(_))).into())
}
