//! `custody log-check`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use custody_evidence::note::{Role, VerifierKey};
use custody_evidence::{Json, object};
use custody_log_client::monitor::{DEFAULT_MAX_LAG, Finding, Monitor};
use custody_log_client::{LogReader, WitnessReader};
use url::Url;

use super::flags::tenant;
use crate::outcome::Outcome;
use crate::{inputs, printing};

#[derive(clap::Args)]
pub struct Args {
    /// The log's base URL
    #[arg(long, value_name = "URL")]
    log_url: Url,
    /// Where the log's checkpoints are served [default: the log's /published/]
    #[arg(long, value_name = "URL")]
    checkpoints_url: Option<Url>,
    /// Trust this public key of the log, instead of those that it publishes; may be repeated
    #[arg(long, value_name = "FILE")]
    log_key: Vec<PathBuf>,
    /// Where a witness's directory is served; may be repeated
    #[arg(long, value_name = "URL")]
    witness_url: Vec<Url>,
    /// A C2SP witness whose cosignature the log's signed note must carry; may be repeated
    #[arg(long, value_name = "VERIFIER-KEY")]
    cosigner: Vec<VerifierKey>,
    /// How many of the witnesses, and how many of the cosigners, must agree [default: all]
    #[arg(long, value_name = "N")]
    witness_quorum: Option<NonZeroUsize>,
    /// Check this tenant; may be repeated [default: all that the log lists]
    #[arg(long, value_name = "NAME", value_parser = tenant)]
    tenant: Vec<String>,
    /// How far checkpoints may lag behind the log, and witnesses behind the checkpoints
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_MAX_LAG.as_secs())]
    max_lag: u64,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let json = self.json;
        let findings = self.monitor()?.run().await;
        let ok = findings.iter().all(|finding| finding.check.ok);
        if json {
            printing::json(object! { "ok": ok, "checks": Json::encode(&findings) })?;
            return Ok(ok.into());
        }
        let named = |Finding { tenant, mut check }| {
            if let Some(tenant) = tenant {
                check.name = format!("{tenant}: {}", check.name).into();
            }
            check
        };
        let checks: Vec<_> = findings.into_iter().map(named).collect();
        printing::checks(&checks, if ok { "LOG HEALTHY" } else { "LOG NEEDS ATTENTION" })?;
        Ok(ok.into())
    }

    fn monitor(self) -> Result<Monitor> {
        let quorum = self.witness_quorum.map(NonZeroUsize::get);
        let fewest =
            [self.witness_url.len(), self.cosigner.len()].into_iter().filter(|n| *n > 0).min();
        ensure!(quorum <= fewest, "--witness-quorum is more than the witnesses or cosigners given");
        ensure!(
            self.cosigner.iter().all(|key| key.role == Role::Witness),
            "--cosigner takes a witness's key (type 0x04), not a log's"
        );
        let log = LogReader::new(self.log_url, None)?;
        let witnesses = self.witness_url.into_iter().map(WitnessReader::new);
        Ok(Monitor {
            checkpoints: log.checkpoints_host(self.checkpoints_url)?,
            log,
            keys: inputs::public_keys(&self.log_key)?,
            tenants: self.tenant,
            witnesses: witnesses.collect::<Result<_, _>>()?,
            cosigners: self.cosigner,
            quorum,
            max_lag: Duration::from_secs(self.max_lag),
        })
    }
}
