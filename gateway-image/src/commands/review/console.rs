//! `custody console`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_config::Config;
use custody_evidence::Secret;
use custody_evidence::verify::Verifier;
use custody_plumbing::{files, http};
use custody_review::Source;
use custody_review::console::{Console, Editor};
use custody_review::search::Search;
use custody_standalone::ConfigChecker;
use url::Url;

use crate::commands::evidence::logs::{Addresses, LogArgs};
use crate::listening::{Address, Tls, default_port};
use crate::outcome::Outcome;

/// Wrong guesses are not rate-limited, so the token must be too long to guess.
const MIN_TOKEN_LENGTH: usize = 16;

#[derive(clap::Args)]
#[command(mut_arg("port", default_port(8795)))]
pub struct Args {
    /// The gateway.json of a gateway that has run at least once
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The variable that holds the console's access token
    #[arg(long, value_name = "VARIABLE", default_value = "CONSOLE_TOKEN")]
    token_env: String,
    /// Read the token from this file instead
    #[arg(long, value_name = "FILE", conflicts_with = "token_env")]
    token_file: Option<PathBuf>,
    /// The gateway's address, whose health the API then reports
    #[arg(long, value_name = "URL")]
    gateway_url: Option<Url>,
    /// The directory for the journal of changes [default: the config's directory]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    logs: LogArgs,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let token = match &self.token_file {
            Some(path) => files::read_text(path)?.trim().to_owned(),
            None => files::required_env(
                &self.token_env,
                "a token for the console, as from `openssl rand -hex 32`",
            )?,
        };
        ensure!(
            token.len() >= MIN_TOKEN_LENGTH,
            "the console's token needs at least {MIN_TOKEN_LENGTH} characters; make one with `openssl rand -hex 32`"
        );
        let (config, tls) = (Config::read(&self.config)?, self.tls.load()?);
        let mut trust = config.trust()?;
        let logs = self.logs.open(Addresses::of(&config))?;
        if let Err(error) = logs.add_published_keys(&mut trust).await {
            tracing::warn!("{error}");
        }
        let console = Console {
            title: self.config.display().to_string(),
            source: Source::store(&config.store()?).await?,
            verifier: Verifier::new(trust),
            logs,
            memory: None,
            search: Search::default(),
        };
        let state_dir = self.state_dir.unwrap_or_else(|| files::parent_of(&self.config).to_owned());
        let editor = Editor {
            config: self.config,
            token: Secret::new(token),
            state_dir,
            gateway_url: self.gateway_url,
            checker: Box::new(ConfigChecker),
        };
        let listener = self.address.listen("the console").await?;
        let scheme = self.tls.scheme();
        outln!("open {scheme}://{}/", listener.local_addr()?)?;
        http::serve(listener, console.editing_router(editor), tls, http::shutdown_signal()).await;
        Ok(Outcome::Success)
    }
}
