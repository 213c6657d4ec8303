//! Fetches keys, proofs and countersignatures from a log and its witnesses.

use std::path::PathBuf;
use std::time::Duration;

use custody_evidence::head::TreeHead;
use custody_evidence::merkle::Nodes;
use custody_evidence::published::KeyDocument;
use custody_evidence::trust::{Role, Trust, TrustedKey};
use custody_evidence::verify::{History, LogCopy, Report, Verifier};
use custody_evidence::{Digest, Envelope};
use custody_log_client::{LogReader, WitnessReader, logfile};
use tokio::time::timeout;

use crate::{Error, Result};

/// The most leaf hashes that a log gives at once.
const LEAVES_PAGE: u64 = 10_000;
/// A log or a witness that is down must not hold up a page.
pub(crate) const PAGE_TIMEOUT: Duration = Duration::from_secs(3);

/// A log and its witnesses, as far as they can be reached.
#[derive(Default)]
pub struct Logs {
    /// A copy of the log's leaves.
    pub copy: Option<LogCopy>,
    /// The file of a gateway's own log, which may still grow.
    pub file: Option<PathBuf>,
    /// The log itself.
    pub reader: Option<LogReader>,
    /// Its witnesses.
    pub witnesses: Vec<WitnessReader>,
    /// The name under which they know the tree.
    pub tenant: String,
}

impl Logs {
    /// Adds the keys that the log and the witnesses publish, in the roles for which `trust` pins none.
    pub async fn add_published_keys(&self, trust: &mut Trust) -> Result<()> {
        if let Some(reader) = self.reader.as_ref().filter(|_| !trust.has(Role::Log)) {
            add_keys(trust, Role::Log, None, &reader.keys().await?);
        }
        if !trust.has(Role::Witness) {
            for witness in &self.witnesses {
                add_keys(
                    trust,
                    Role::Witness,
                    Some(witness.url().as_str()),
                    &witness.keys().await?,
                );
            }
        }
        Ok(())
    }

    /// The largest size that the log, its copy or a witness reports in time.
    pub async fn size(&self) -> u64 {
        let in_file = self.file.as_ref().and_then(|file| logfile::read_hashes(file).ok());
        let in_file = in_file.map_or(0, |hashes| hashes.len() as u64);
        let mut size = self.copy.as_ref().map_or(0, LogCopy::size).max(in_file);
        let asking = async {
            if let Some(reader) = &self.reader {
                size = size.max(reader.head().await.map_or(0, |own| own.head.tree_size));
            }
            for witness in &self.witnesses {
                let seen = witness.latest(&self.tenant).await.ok().flatten();
                size = size.max(seen.map_or(0, |seen| seen.tree_size));
            }
        };
        timeout(PAGE_TIMEOUT, asking).await.ok();
        size
    }

    /// Checks that `newer` extends `older`.
    pub async fn history(
        &self,
        verifier: &Verifier,
        older: &Envelope,
        newer: &Envelope,
    ) -> Result<Report> {
        let proof = self.consistency(tree_size(older), tree_size(newer)).await?;
        let proof =
            proof.as_deref().ok_or("the log does not have as many leaves as the newer head");
        Ok(verifier.history(&History { older, newer, proof }))
    }

    /// A consistency proof from the copy, or else from the log. `None` if that is smaller than `new`.
    pub(crate) async fn consistency(&self, old: u64, new: u64) -> Result<Option<Vec<Digest>>> {
        match (&self.copy, &self.reader) {
            _ if old == 0 || old >= new => Ok(Some(Vec::new())),
            (Some(copy), _) => Ok(copy.consistency_at(old, new)),
            (None, Some(reader)) => match reader.consistency(old, new).await {
                Err(error) if error.status() == Some(400) => Ok(None),
                answer => Ok(Some(answer?)),
            },
            (None, None) => {
                Err(Error::Invalid("a consistency proof is needed; give --log or --log-url".into()))
            }
        }
    }

    /// The hashes of some leaves from `first` on; none if the log does not tell.
    pub(crate) async fn leaves(&self, first: u64) -> Vec<Digest> {
        match (&self.copy, &self.reader) {
            (Some(copy), _) => (first..copy.size().min(first + LEAVES_PAGE))
                .flat_map(|index| copy.node(0, index))
                .collect(),
            (None, Some(reader)) => {
                reader.leaves(first, LEAVES_PAGE).await.map(|page| page.leaves).unwrap_or_default()
            }
            (None, None) => Vec::new(),
        }
    }

    /// Adds the check `name`: enough witnesses have countersigned `head`, or a head that extends it.
    /// A witness that cannot be reached is not an error, because the others may still make a quorum.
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
                let detail = format!("{}: {}", witness.url(), alarm.reason);
                report.add("witness has raised no alarm", false, detail);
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

/// The size in a signed tree head, or 0 if it is malformed. No signature is checked.
pub(crate) fn tree_size(head: &Envelope) -> u64 {
    TreeHead::read(head).map_or(0, |head| head.tree_size)
}

fn add_keys(trust: &mut Trust, role: Role, name: Option<&str>, published: &KeyDocument) {
    trust.keys.extend(published.keys.iter().map(|entry| TrustedKey {
        name: name.map(str::to_owned),
        valid_to: entry.valid_to,
        ..TrustedKey::new(role, entry.public_key_pem)
    }));
}
