//! `custody bridge`

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::Context;
use custody_api::names::port;
use custody_evidence::Secret;
use custody_plumbing::http::shutdown_signal;
use custody_protocol::secrets::{self, Credentials};
use custody_protocol::{Bridge, Channel, Front};
use custody_settings::{Program, Protocol, Sessions};

use crate::help::one_of;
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
    /// A variable to mask in the server's output; may be repeated. Names such as API_KEY are masked anyway
    #[arg(long, value_name = "VARIABLE")]
    secret_env: Vec<String>,
    /// How many callers may have a process at once [default: as memory allows, up to 32]
    #[arg(long, value_name = "N")]
    max_sessions: Option<NonZeroU32>,
    /// Stop a caller's process after this long without a call [default: 1800]
    #[arg(long, value_name = "SECONDS")]
    session_idle: Option<NonZeroU64>,
    /// Which revisions of MCP to use with the server [default: ask the server]
    #[arg(long, value_name = "ERA", value_parser = one_of([Protocol::Legacy, Protocol::Modern], Protocol::as_str))]
    protocol: Option<Protocol>,
    /// Copy this program to this file and exit, so that another container can run it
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

        let idle = self.session_idle.map(|seconds| Duration::from_secs(seconds.get()));
        let sessions = Sessions { max: self.max_sessions, idle, ..Sessions::default() };
        let program = self.program()?;
        let _secrets = secrets::register(self.credentials(&program));
        let bridge = Arc::new(Bridge::start(program, sessions, self.protocol, token).await);
        let front = Front::new(bridge.clone());
        let router = front.router(Channel::of(address)).merge(bridge.health());
        front.serve(listener, router, None, shutdown).await;
        bridge.close().await;
        Ok(Outcome::Success)
    }

    fn credentials(&self, program: &Program) -> Credentials {
        let mut credentials = Credentials::default();
        let named = program.env.iter().filter(|(name, _)| self.secret_env.contains(name));
        named.for_each(|(name, value)| credentials.add_confidential(name, value));
        credentials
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
    // The copy is renamed into place, because a restarted pod may find its earlier copy read-only
    // or running.
    let partial = path.with_extension("partial");
    fs::copy(env::current_exe()?, &partial)?;
    fs::rename(partial, path)?;
    Ok(Outcome::Success)
}
