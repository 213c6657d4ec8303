//! `custody log`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, value_parser};
use custody_api::names::port;
use custody_log::signer::Signer;
use custody_log::{DeclaredTenant, Options, PushWitness, Schedule, Service};
use custody_plumbing::files;
use custody_plumbing::http::{serve, shutdown_signal};
use custody_plumbing::objects::Bucket;
use serde::Deserialize;
use url::Url;

use super::flags::{OtherKeys, location};
use crate::inputs::{self, optional_secret};
use crate::listening::{Address, Tls, default_port};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("storage").required(true)), group(ArgGroup::new("signing").required(true)))]
#[command(mut_arg("port", default_port(port::LOG)))]
pub struct Args {
    /// Keep the log in this file, and its index and tenants beside it
    #[arg(long, value_name = "FILE", group = "storage")]
    file: Option<PathBuf>,
    /// Keep the log in the Postgres database whose URL is in this variable
    #[arg(long, value_name = "VARIABLE", group = "storage")]
    db_env: Option<String>,
    /// Sign heads with this private key
    #[arg(long, value_name = "FILE", group = "signing")]
    key: Option<PathBuf>,
    #[command(flatten)]
    other_keys: OtherKeys,
    /// Have the `custody signer` at this address sign heads
    #[arg(long, value_name = "URL", group = "signing", conflicts_with_all = ["retired_key", "next_key"])]
    signer_url: Option<Url>,
    /// The variable that holds the signer's token
    #[arg(long, value_name = "VARIABLE", conflicts_with = "key")]
    signer_token_env: Option<String>,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    tls: Tls,
    /// The variable that holds the default tenant's token
    #[arg(long, value_name = "VARIABLE")]
    token_env: Option<String>,
    /// The log id in the default tenant's tree heads. It cannot change later
    #[arg(long, value_name = "ID")]
    log_id: Option<String>,
    /// More tenants, as JSON: {"acme": {"file": ..., "tokenEnv": ..., "logId": ...}}
    #[arg(long, value_name = "FILE")]
    tenants: Option<PathBuf>,
    /// Accept only the hashes of leaves, and reject their text
    #[arg(long)]
    hash_only: bool,
    /// The maximum append requests per second for each token of a managed tenant; 0 means no limit
    #[arg(long, value_name = "N", default_value_t = 50)]
    rate_limit: u64,
    /// Copy checkpoints and tiles into this directory, for a second host to serve
    #[arg(long, value_name = "DIR")]
    checkpoint_dir: Option<String>,
    /// Copy checkpoints and tiles to s3://BUCKET/PREFIX, with the AWS_* variables
    #[arg(long, value_name = "URL")]
    checkpoint_bucket: Option<String>,
    /// Publish a checkpoint this often for a tree that has grown
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u64).range(1..))]
    checkpoint_every: u64,
    /// Publish a checkpoint this often for a tree that has not grown
    #[arg(long, value_name = "SECONDS", default_value_t = 21_600, value_parser = value_parser!(u64).range(1..))]
    checkpoint_heartbeat: u64,
    /// Have this C2SP witness cosign each checkpoint; may be repeated
    #[arg(long, value_name = "VERIFIER-KEY=URL")]
    push_witness: Vec<PushWitness>,
    /// Serve /admin, protected by the token in this variable
    #[arg(long, value_name = "VARIABLE")]
    admin_token_env: Option<String>,
    /// The log's public URL, which new tenants are given
    #[arg(long, value_name = "URL")]
    public_url: Option<Url>,
    /// The URL of the second host that serves checkpoints, which new tenants are given
    #[arg(long, value_name = "URL")]
    checkpoints_url: Option<Url>,
    /// Take a caller's address from X-Forwarded-For. Use this only behind a proxy that sets it
    #[arg(long)]
    trust_proxy: bool,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let (shutdown, tls) = (shutdown_signal(), self.tls.load()?);
        let log = Service::start(self.options()?).await?;
        let listener = self.address.listen("the log").await?;
        if !listener.local_addr()?.ip().is_loopback() && log.is_open().await? {
            tracing::warn!("anybody who can reach this log can append to it; give --token-env");
        }
        tokio::select! {
            () = serve(listener, log.router(), tls, shutdown) => {}
            () = log.publish() => {}
        }
        Ok(Outcome::Success)
    }

    fn options(&self) -> Result<Options> {
        let location = location(self.file.as_deref(), self.db_env.as_deref())?;
        let bucket = self.checkpoint_bucket.as_ref();
        ensure!(
            bucket.is_none_or(|url| url.starts_with("s3://")),
            "--checkpoint-bucket takes s3://BUCKET/PREFIX"
        );
        let mirrors =
            self.checkpoint_dir.iter().chain(bucket).map(|place| Bucket::open_public(place));
        Ok(Options {
            log_id: self.log_id.clone(),
            token: optional_secret(self.token_env.as_deref(), "the token for appends")?,
            tenants: self.tenants.as_deref().map(read_tenants).transpose()?.unwrap_or_default(),
            hash_only: self.hash_only,
            rate_limit: self.rate_limit,
            schedule: Schedule {
                every: Duration::from_secs(self.checkpoint_every),
                heartbeat: Duration::from_secs(self.checkpoint_heartbeat),
            },
            witnesses: self.push_witness.clone(),
            admin_token: optional_secret(self.admin_token_env.as_deref(), "the admin token")?,
            public_url: self.public_url.clone(),
            checkpoints_url: self.checkpoints_url.clone(),
            trust_proxy: self.trust_proxy,
            mirrors: mirrors.collect::<Result<_, _>>()?,
            ..Options::new(location, self.signer()?)
        })
    }

    fn signer(&self) -> Result<Signer> {
        if let Some(key) = &self.key {
            return Ok(Signer::local(self.other_keys.with(key)?));
        }
        let url = self.signer_url.clone().context("give --key or --signer-url")?;
        let token = optional_secret(self.signer_token_env.as_deref(), "the signer's token")?;
        Ok(Signer::remote(url, token)?)
    }
}

/// Reads the list of tenants. Its paths are relative to its own directory.
fn read_tenants(path: &Path) -> Result<Vec<DeclaredTenant>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Entry {
        file: Option<PathBuf>,
        token_env: Option<String>,
        log_id: Option<String>,
    }
    let entries: BTreeMap<String, Entry> =
        inputs::json(path)?.decode().with_context(|| inputs::name(path))?;
    let declare = |(name, entry): (String, Entry)| {
        let purpose = format!("the token of tenant {name}");
        let token = optional_secret(entry.token_env.as_deref(), &purpose)?;
        let file = entry.file.map(|file| files::parent_of(path).join(file));
        Ok(DeclaredTenant { name, log_id: entry.log_id, token, file })
    };
    entries.into_iter().map(declare).collect()
}
