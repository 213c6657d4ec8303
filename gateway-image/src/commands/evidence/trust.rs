//! The flags that give a verifier its trusted keys.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use custody_evidence::capture;
use custody_evidence::trust::{Role, Trust};
use custody_plumbing::files;

use crate::inputs;

#[derive(clap::Args)]
#[command(next_help_heading = "Trusted keys (key flags may be repeated)")]
pub struct TrustArgs {
    /// A trust file, as `custody trust export` writes; key flags add to it
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
    /// A gateway's public key
    #[arg(long, alias = "gateway-key", value_name = "FILE")]
    issuer_key: Vec<PathBuf>,
    /// A public key that may sign grants
    #[arg(long, value_name = "FILE")]
    principal_key: Vec<PathBuf>,
    /// A human approver's public key
    #[arg(long, value_name = "FILE")]
    approval_key: Vec<PathBuf>,
    /// The public key of an upstream that signs its results
    #[arg(long, value_name = "FILE")]
    upstream_key: Vec<PathBuf>,
    /// The log's public key. If one is given, a tree head that only the gateway signed fails
    #[arg(long, value_name = "FILE")]
    log_key: Vec<PathBuf>,
    /// The id that tree heads must name
    #[arg(long, value_name = "ID")]
    log_id: Option<String>,
    /// A witness's public key
    #[arg(long, value_name = "FILE")]
    witness_key: Vec<PathBuf>,
    /// How many of the witnesses must have countersigned [default: 1]
    #[arg(long, value_name = "N")]
    witness_quorum: Option<usize>,
}

impl TrustArgs {
    /// The trust file and the key flags together; empty if neither was given.
    pub fn read(&self) -> Result<Trust> {
        let mut trust = match &self.trust {
            Some(path) => {
                Trust::parse(files::read_text(path)?).with_context(|| inputs::name(path))?
            }
            None => Trust::default(),
        };
        for (role, paths) in [
            (Role::Issuer, &self.issuer_key),
            (Role::Principal, &self.principal_key),
            (Role::Approval, &self.approval_key),
            (Role::Upstream, &self.upstream_key),
            (Role::Log, &self.log_key),
            (Role::Witness, &self.witness_key),
        ] {
            trust = trust.with(role, inputs::public_keys(paths)?);
        }
        trust.log_ids = self.log_id.clone().map_or(trust.log_ids, |id| vec![id]);
        trust.witness_quorum = self.witness_quorum.or(trust.witness_quorum);
        Ok(trust)
    }

    /// Like [`TrustArgs::read`], for a command that can do nothing without a gateway's key.
    pub fn read_with_issuer(&self) -> Result<Trust> {
        with_issuer(self.read()?)
    }

    /// Whether a flag demands witnesses, as opposed to a trust file that merely lists them.
    pub fn demands_witnesses(&self) -> bool {
        !self.witness_key.is_empty() || self.witness_quorum.is_some_and(|quorum| quorum > 0)
    }
}

/// Returns `trust`, or an error if it has no gateway's key.
pub fn with_issuer(trust: Trust) -> Result<Trust> {
    ensure!(
        trust.has(Role::Issuer),
        "give the gateway's public key with --issuer-key, or a trust file with --trust"
    );
    Ok(trust)
}

#[derive(clap::Args)]
pub struct CaptureArgs {
    /// The variable that holds a capture key, to open encrypted values; may be repeated
    #[arg(long, value_name = "VARIABLE")]
    capture_key_env: Vec<String>,
}

impl CaptureArgs {
    pub fn read(&self) -> Result<Vec<capture::Key>> {
        let read = |name: &String| {
            let text = inputs::secret(name, "the capture key")?;
            capture::Key::parse(&text).with_context(|| format!("the variable {name}"))
        };
        self.capture_key_env.iter().map(read).collect()
    }
}
