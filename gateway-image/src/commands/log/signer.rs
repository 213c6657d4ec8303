use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_log::signer::{SignerOptions, router};
use custody_plumbing::http::{serve, shutdown_signal};

use super::flags::{OtherKeys, secret};
use crate::commands::gateway::serve::{Tls, listen};
use crate::outcome::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The log's private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    other_keys: OtherKeys,
    /// The variable that holds the token that the log must present
    #[arg(long, value_name = "NAME")]
    token_env: Option<String>,
    /// Sign only heads whose log id is this, or this followed by a slash and more
    #[arg(long, value_name = "ID")]
    log_id: Option<String>,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on
    #[arg(long, default_value_t = 8790)]
    port: u16,
    #[command(flatten)]
    tls: Tls,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (shutdown, tls) = (shutdown_signal(), self.tls.load()?);
        let keyring = self.other_keys.with(&self.key)?;
        let token = secret(self.token_env.as_deref(), "the token that the log presents")?;
        let listener = listen("the signer", &self.host, self.port).await?;
        ensure!(
            token.is_some() || listener.local_addr()?.ip().is_loopback(),
            "anybody who could reach this signer could sign a second history; give --token-env"
        );
        serve(
            listener,
            router(SignerOptions { keyring, token, log_id: self.log_id }),
            tls,
            shutdown,
        )
        .await;
        Ok(Outcome::Success)
    }
}
