//! `custody signer`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_log::signer::{SignerOptions, router};
use custody_plumbing::http::{serve, shutdown_signal};

use super::flags::OtherKeys;
use crate::inputs;
use crate::listening::{Address, Tls, default_port};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(mut_arg("port", default_port(8790)))]
pub struct Args {
    /// The log's private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    other_keys: OtherKeys,
    /// The variable that holds the token that the log must present
    #[arg(long, value_name = "VARIABLE")]
    token_env: Option<String>,
    /// Sign only tree heads with this log id, or with one that starts with this id and a slash
    #[arg(long, value_name = "ID")]
    log_id: Option<String>,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    tls: Tls,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (shutdown, tls) = (shutdown_signal(), self.tls.load()?);
        let keyring = self.other_keys.with(&self.key)?;
        let token =
            inputs::optional_secret(self.token_env.as_deref(), "the token that the log presents")?;
        let listener = self.address.listen("the signer").await?;
        ensure!(
            token.is_some() || listener.local_addr()?.ip().is_loopback(),
            "anybody who could reach this signer could sign a second history; give --token-env"
        );
        let options = SignerOptions { keyring, token, log_id: self.log_id };
        serve(listener, router(options), tls, shutdown).await;
        Ok(Outcome::Success)
    }
}
