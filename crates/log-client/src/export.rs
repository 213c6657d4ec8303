//! Exports a tenant's leaves, heads and records from a log, in a form that verifies without a server.

use std::io::{BufWriter, Write};
use std::path::Path;

use custody_evidence::merkle::Frontier;
use custody_evidence::{Digest, PublicKey, Time};
use custody_plumbing::files::{self, FileError};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::endpoint::if_present;
use crate::wire::{CheckpointsPage, HeadResponse, MAX_LEAVES_PAGE};
use crate::{FetchError, LogReader, SignedHead, logfile};

/// An export that could not be made.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// A request to the log failed.
    #[error(transparent)]
    Fetch(#[from] FetchError),
    /// It could not be written.
    #[error(transparent)]
    File(#[from] FileError),
}

/// The content of `export.json`: what was exported, and whether it is consistent.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The format's version, 1.
    pub version: u32,
    /// Whether there are no problems.
    pub ok: bool,
    /// When it was made.
    pub exported_at: Time,
    /// The log's URL.
    pub url: String,
    /// The log id in the head.
    pub log_id: Option<String>,
    /// The size in the head.
    pub tree_size: u64,
    /// The root in the head.
    pub root_hash: Digest,
    /// How many checkpoints came with it.
    pub checkpoints: usize,
    /// The inconsistencies that were found.
    pub problems: Vec<String>,
}

/// Writes the tenant's leaves, heads, keys and records into `out`, and checks them against each
/// other and against `pinned`, or else the published keys. `months` are those of the usage reports;
/// with none, the present one.
pub async fn export(
    log: &LogReader,
    pinned: &[PublicKey],
    months: &[String],
    out: &Path,
) -> Result<Summary, ExportError> {
    // The head comes after the checkpoints so that it covers them, and the keys after both.
    let checkpoints = log.checkpoints(None).await?;
    let signed = log.head().await?;
    let document = log.keys().await?;
    let keys = if pinned.is_empty() { document.public_keys() } else { pinned.to_vec() };

    let mut heads: Vec<_> = checkpoints.iter().map(|listed| ("checkpoint", listed)).collect();
    heads.push(("head", &signed));
    heads.sort_by_key(|(_, signed)| signed.head.tree_size);
    let mut leaves = LeafDownload::begin(log, out, signed.head.tree_size)?;
    let mut problems = Vec::new();
    for (kind, other) in heads {
        let problem =
            find_problem(other, &signed, &keys, leaves.root_at(other.head.tree_size).await?);
        problems.extend(
            problem.map(|problem| format!("the {kind} of size {} {problem}", other.head.tree_size)),
        );
    }
    leaves.finish(&out.join("log.jsonl"))?;

    let summary = Summary {
        version: 1,
        ok: problems.is_empty(),
        exported_at: Time::now(),
        url: log.endpoint.base().to_string(),
        log_id: signed.head.log,
        tree_size: signed.head.tree_size,
        root_hash: signed.head.root_hash,
        checkpoints: checkpoints.len(),
        problems,
    };
    let checkpoints =
        CheckpointsPage { checkpoints: checkpoints.into_iter().map(Into::into).collect() };
    write(out, "checkpoints.json", &checkpoints)?;
    write(out, "head.json", &HeadResponse { tree_head: signed.envelope })?;
    write(out, "keys.json", &document)?;
    for key in document.public_keys() {
        files::replace(out.join(format!("keys/{}.pub", key.id().short())), key.to_pem())?;
    }
    write_records(log, months, out).await?;
    write(out, "export.json", &summary)?;
    Ok(summary)
}

fn find_problem(
    signed: &SignedHead,
    head: &SignedHead,
    keys: &[PublicKey],
    root: Option<Digest>,
) -> Option<&'static str> {
    if !signed.is_signed_by(keys) {
        Some("is signed by none of the log's keys")
    } else if signed.head.log != head.head.log {
        Some("names another log")
    } else if root.is_none() {
        Some("covers more leaves than the log gave")
    } else {
        (root != Some(signed.head.root_hash))
            .then_some("has a root to which the leaves do not hash")
    }
}

/// A log that keeps no such records answers 404, and they are left out.
async fn write_records(log: &LogReader, months: &[String], out: &Path) -> Result<(), ExportError> {
    let mut reports: Vec<_> = months.iter().map(|month| format!("usage?month={month}")).collect();
    reports.extend(months.is_empty().then(|| "usage".to_owned()));
    let mut usage = Vec::<Value>::new();
    for path in reports {
        usage.extend(if_present(log.private(&path).await)?);
    }
    write(out, "usage.json", &json!({ "months": usage }))?;
    for (name, path) in [("audit.json", "audit?limit=1000"), ("policies.json", "policies")] {
        if let Some(document) = if_present(log.private::<Value>(path).await)? {
            write(out, name, &document)?;
        }
    }
    Ok(())
}

fn write(out: &Path, name: &str, document: &impl Serialize) -> Result<(), FileError> {
    files::replace(
        out.join(name),
        serde_json::to_vec_pretty(document).expect("an export is plain data"),
    )
}

/// Streams the leaves from the log to a file, with one page in memory at a time.
struct LeafDownload<'a> {
    log: &'a LogReader,
    out: &'a Path,
    size: u64,
    page: std::vec::IntoIter<Digest>,
    frontier: Frontier,
    file: BufWriter<NamedTempFile>,
}

impl<'a> LeafDownload<'a> {
    fn begin(log: &'a LogReader, out: &'a Path, size: u64) -> Result<Self, FileError> {
        files::create_dir(out)?;
        let file =
            BufWriter::new(NamedTempFile::new_in(out).map_err(FileError::at("write in", out))?);
        Ok(Self { log, out, size, page: Default::default(), frontier: Frontier::default(), file })
    }

    /// Downloads up to `size` leaves and returns their root, if the log has that many under its head.
    async fn root_at(&mut self, size: u64) -> Result<Option<Digest>, ExportError> {
        let mut line = Vec::new();
        while self.frontier.size() < size.min(self.size) {
            if self.page.len() == 0 {
                let page = self.log.leaves(self.frontier.size(), MAX_LEAVES_PAGE).await?;
                self.page = page.leaves.into_iter();
            }
            let Some(hash) = self.page.next() else { break };
            self.frontier.push(hash);
            line.clear();
            logfile::write_line(&hash.into(), &mut line);
            self.file.write_all(&line).map_err(FileError::at("write in", self.out))?;
        }
        Ok((self.frontier.size() == size).then(|| self.frontier.root()))
    }

    fn finish(self, path: &Path) -> Result<(), FileError> {
        let finish = || {
            let file = self.file.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(std::io::Error::from)
        };
        finish().map_err(FileError::at("write", path))
    }
}
