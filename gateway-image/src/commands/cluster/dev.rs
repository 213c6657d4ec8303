//! `custody dev`

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use custody_api::names::port;
use custody_dev::Dev;
use custody_gateway::{Dependencies, Gateway, SealingSecret};
use custody_log::LocalLog;
use custody_plumbing::http::shutdown_signal;
use custody_store::{Database, Location, LogUse, ReceiptsDir};

use super::manifests::ManifestArgs;
use crate::commands::gateway::{repair_files, serve};
use crate::listening::listen;
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
#[command(mut_arg("filename", |filename| filename.required(true)))]
pub struct Args {
    #[command(flatten)]
    manifests: ManifestArgs,
    /// The directory in which keys, tokens and receipts are kept
    #[arg(long, value_name = "DIR", default_value = ".custody")]
    state_dir: PathBuf,
    /// The port to listen on at 127.0.0.1; 0 picks a free port
    #[arg(long, default_value_t = port::GATEWAY)]
    port: u16,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let shutdown = shutdown_signal();
        let listener = listen("the gateway", "127.0.0.1", self.port).await?;
        let options = self.manifests.options(format!("http://{}/mcp", listener.local_addr()?));
        let (dev, snapshot) = Dev::load(options, self.state_dir)?;
        let (state, dir) = (&dev.state, &dev.state.dir);
        let log = LocalLog::open(&dir.join("log.jsonl"), state.log_key.clone()).await;
        let store = Database::open(&Location::Dir(dir.join("store"))).await;
        let store = Arc::new(store.context("cannot open the store")?);
        repair_files(ReceiptsDir(dir.join("receipts")), store.clone()).await;
        let dependencies = Dependencies {
            sealing_secret: SealingSecret::load(&*store, &state.gateway_key, dir).await?,
            key: state.gateway_key.clone(),
            log: Arc::new(log.context("cannot open the log")?),
            log_use: LogUse::Shared,
            store,
            receipts_dir: Some(dir.join("receipts")),
            source: None,
        };
        let gateway = Gateway::start(dependencies, snapshot).await?;
        print_instructions(&dev, &mut printing::stdout())?;
        let served = tokio::select! {
            served = serve::mcp(&gateway, listener, gateway.health_routes(), None, shutdown) => served,
            () = dev.watch(&gateway) => Ok(()),
        };
        gateway.close().await;
        served.map(|()| Outcome::Success)
    }
}

fn print_instructions(dev: &Dev, out: &mut impl Write) -> io::Result<()> {
    for (grant, config) in &dev.grants {
        match config {
            Some(file) => writeln!(out, "AgentGrant {grant}: connect with {}", file.display())?,
            None => writeln!(out, "AgentGrant {grant}: its holder brings their own credential")?,
        }
    }
    let dir = dev.state.dir.display();
    writeln!(
        out,
        "To check a receipt: custody verify --trust {dir}/trust.json {dir}/receipts/ID.json"
    )?;
    writeln!(out, "Edits to the manifests take effect as you save them. Stop with Ctrl-C.")
}
