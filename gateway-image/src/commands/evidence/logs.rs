//! The flags that lead to a log and its witnesses, and what a verifier asks of them.

use std::path::PathBuf;

use anyhow::{Result, bail};
use custody_evidence::head::TreeHead;
use custody_evidence::published::{DEFAULT_TENANT, KeyDocument};
use custody_evidence::trust::{Role, Trust, TrustedKey};
use custody_evidence::verify::{History, LogCopy, Report, Verifier};
use custody_evidence::{Digest, Envelope};
use custody_log_client::{LogReader, WitnessReader, logfile};
use url::Url;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "The log")]
pub struct LogArgs {
    /// A copy of the log, as a gateway's logFile or `custody log-export` has it
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The log's URL, with /t/TENANT/ if it has one. Without a log key, its published keys are trusted
    #[arg(long, value_name = "URL")]
    log_url: Option<Url>,
    /// Where a witness publishes; may be repeated. Without witness keys, its published keys are trusted
    #[arg(long, value_name = "URL")]
    witness_url: Vec<Url>,
    /// The tenant whose checkpoints the witnesses are asked for [default: the one in --log-url]
    #[arg(long)]
    tenant: Option<String>,
}

/// A log and its witnesses, as far as the flags lead to them.
pub struct Logs {
    pub copy: Option<LogCopy>,
    reader: Option<LogReader>,
    witnesses: Vec<WitnessReader>,
    tenant: String,
}

impl LogArgs {
    /// Opens what was named. Published keys join `trust` only in a role for which it pins none.
    pub async fn open(&self, trust: &mut Trust) -> Result<Logs> {
        let copy = self.log.as_ref().map(logfile::read_hashes).transpose()?.map(LogCopy::from_iter);
        let reader = self.log_url.clone().map(|url| LogReader::new(url, None)).transpose()?;
        if let Some(reader) = reader.as_ref().filter(|_| !trust.has(Role::Log)) {
            adopt(trust, Role::Log, None, &reader.keys().await?);
        }
        let witnesses: Vec<_> =
            self.witness_url.iter().cloned().map(WitnessReader::new).collect::<Result<_, _>>()?;
        if !trust.has(Role::Witness) {
            for witness in &witnesses {
                adopt(trust, Role::Witness, Some(witness.url().as_str()), &witness.keys().await?);
            }
        }
        let in_url = self.log_url.as_ref().and_then(|url| url.path().rsplit_once("/t/"));
        let in_url = in_url.map(|(_, tenant)| tenant.trim_end_matches('/'));
        let tenant = self.tenant.as_deref().or(in_url).unwrap_or(DEFAULT_TENANT).to_owned();
        Ok(Logs { copy, reader, witnesses, tenant })
    }
}

fn adopt(trust: &mut Trust, role: Role, name: Option<&str>, published: &KeyDocument) {
    trust.keys.extend(published.keys.iter().map(|entry| TrustedKey {
        name: name.map(str::to_owned),
        valid_to: entry.valid_to,
        ..TrustedKey::new(role, entry.public_key_pem)
    }));
}

impl Logs {
    pub fn has_witnesses(&self) -> bool {
        !self.witnesses.is_empty()
    }

    /// Checks that `newer` extends `older`, with a proof from the copy or else from the log.
    pub async fn history(
        &self,
        verifier: &Verifier,
        older: &Envelope,
        newer: &Envelope,
    ) -> Result<Report> {
        let size = |head| TreeHead::read(head).map_or(0, |head| head.tree_size);
        let proof = self.consistency(size(older), size(newer)).await?;
        let proof =
            proof.as_deref().ok_or("the log does not have as many leaves as the newer head");
        Ok(verifier.history(&History { older, newer, proof }))
    }

    async fn consistency(&self, old: u64, new: u64) -> Result<Option<Vec<Digest>>> {
        match (&self.copy, &self.reader) {
            _ if old == 0 || old >= new => Ok(Some(Vec::new())),
            (Some(copy), _) => Ok(copy.consistency_at(old, new)),
            (None, Some(reader)) => match reader.consistency(old, new).await {
                Err(error) if error.status() == Some(400) => Ok(None),
                answer => Ok(Some(answer?)),
            },
            (None, None) => bail!("a consistency proof is needed; give --log or --log-url"),
        }
    }

    /// Adds the check `name`: enough witnesses have countersigned `head`, or a head that extends it.
    /// A witness that cannot be reached has not, since a quorum is there to outlast some of them.
    pub async fn check_witnessed(
        &self,
        name: &'static str,
        verifier: &Verifier,
        head: &Envelope,
        report: &mut Report,
    ) -> Result<()> {
        let Ok(read) = TreeHead::read(head) else { return Ok(()) };
        let mut copies = vec![head.clone()];
        for witness in &self.witnesses {
            if let Ok(Some(alarm)) = witness.alarm(&self.tenant).await {
                report.add(
                    "witness has raised no alarm",
                    false,
                    format!("{}: {}", witness.url(), alarm.reason),
                );
            }
            let published = match witness.at(&self.tenant, read.tree_size).await {
                Ok(None) => witness.latest(&self.tenant).await,
                exact => exact,
            };
            match published {
                Ok(Some(copy)) if self.history(verifier, head, &copy.envelope).await?.ok() => {
                    copies.push(copy.envelope)
                }
                Ok(_) => tracing::warn!(
                    "{} has countersigned no head of tenant {} that covers this one",
                    witness.url(),
                    self.tenant
                ),
                Err(error) => tracing::warn!("{error}"),
            }
        }
        verifier.check_witnessed(name, &read, &copies, report);
        Ok(())
    }
}
