//! `custody bridge`

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use anyhow::Context;
use custody_api::names::port;
use custody_evidence::Secret;
use custody_plumbing::http::shutdown_signal;
use custody_policy::settings::Program;
use custody_protocol::{Bridge, Channel, Front};

use crate::inputs;
use crate::listening::{Address, default_port};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(mut_arg("port", default_port(port::BRIDGE)))]
pub struct Args {
    #[command(flatten)]
    address: Address,
    /// The variable that holds the token. The server gets every variable but this one
    #[arg(long, value_name = "VARIABLE", default_value = "CUSTODY_BRIDGE_TOKEN")]
    token_env: String,
    /// Only copy this program to this file, from where another container can run it
    #[arg(long, value_name = "FILE", exclusive = true)]
    install: Option<PathBuf>,
    /// The server's command and arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        if let Some(path) = &self.install {
            return install(path)
                .with_context(|| format!("cannot copy the program to {}", path.display()));
        }
        let token = inputs::secret(&self.token_env, "the bridge's token")?;
        let shutdown = shutdown_signal();
        let listener = self.address.listen("the bridge").await?;
        let address = listener.local_addr()?;

        let bridge = Arc::new(Bridge::start(self.program()?, token).await);
        let front = Front::new(bridge.clone());
        let router = front.router(Channel::of(address)).merge(bridge.health());
        front.serve(listener, router, None, shutdown).await;
        bridge.close().await;
        Ok(Outcome::Success)
    }

    fn program(&self) -> anyhow::Result<Program> {
        let (command, args) =
            self.command.split_first().context("give the server's command after --")?;
        let env = env::vars_os()
            .filter_map(|(name, value)| {
                Some((name.into_string().ok()?, Secret::new(value.to_str()?)))
            })
            .filter(|(name, _)| *name != self.token_env)
            .collect();
        Ok(Program { command: command.clone(), args: args.to_vec(), env })
    }
}

fn install(path: &Path) -> anyhow::Result<Outcome> {
    // By rename, because a restarted pod may find its earlier copy read-only or running.
    let partial = path.with_extension("partial");
    fs::copy(env::current_exe()?, &partial)?;
    fs::rename(partial, path)?;
    Ok(Outcome::Success)
}
