//! Queues signed receipts, and appends them to a Custody log.
//!
//! The leaf is the receipt's signature as a DSSE envelope, and the log sees only its hash. The proof
//! is kept beside the receipt, as a bundle like a gateway's.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use custody_evidence::receipt::Bundle;
use custody_evidence::{Envelope, Json, Secret, Time};
use custody_log_client::{AppendError, Leaf, Log, MAX_BATCH, RemoteLog, RemoteOptions};
use custody_plumbing::files::{self, FileError};
use custody_verifier::run::Receipt;
use serde::{Deserialize, Serialize};

use crate::{Error, Home, LogConfig, home};

const DIRECTORY: &str = "outbox";

#[derive(Serialize, Deserialize)]
struct PendingSeal {
    envelope: Envelope,
    /// The copies of the receipt.
    receipts: Vec<PathBuf>,
}

/// Where the proof of the receipt at `receipt` is kept.
pub fn proof_path(receipt: &Path) -> PathBuf {
    receipt.with_extension("proof")
}

/// The files of the seals that are not yet in the log, oldest first.
pub fn waiting(home: &Home) -> Result<Vec<PathBuf>, FileError> {
    home::files_in(&home.state(DIRECTORY), ".json")
}

pub(crate) fn push(home: &Home, receipt: &Json, receipts: Vec<PathBuf>) -> Result<(), Error> {
    let envelope =
        Receipt::read(receipt).map_err(|error| Error::content(&receipts[0], error))?.envelope();
    // Rows only grow, so within one millisecond their count keeps a session's seals in order.
    let rows = receipt["journal"]["events"].items().len();
    let name =
        format!("{:016}-{rows:06}-{}.json", Time::now().millis(), envelope.leaf_hash().short());
    for stale in receipts.iter().map(|receipt| proof_path(receipt)) {
        fs::remove_file(stale).ok();
    }
    home::save(&home.state(DIRECTORY).join(name), &PendingSeal { envelope, receipts })
}

/// Appends the queued seals to the log, which has `time_limit` for each batch.
pub async fn flush(home: &Home, log: &LogConfig, time_limit: Duration) -> Result<(), Error> {
    // One at a time, or the proof of an older seal could replace that of a newer.
    let lock = home.lock_file(DIRECTORY, "flush.lock")?;
    lock.lock().map_err(FileError::at("lock", &home.state(DIRECTORY)))?;
    for paths in waiting(home)?.chunks(MAX_BATCH) {
        let seals = paths.iter().filter_map(|path| home::load::<PendingSeal>(path).transpose());
        let seals: Vec<_> = seals.collect::<Result<_, _>>()?;
        let leaves: Vec<Leaf> = seals.iter().map(|seal| seal.envelope.leaf_hash().into()).collect();
        let appended =
            tokio::time::timeout(time_limit, client(log, time_limit)?.append(&leaves, None)).await;
        let proofs =
            appended.map_err(|_| AppendError::Down(format!("no answer in {time_limit:?}")))??;
        for (PendingSeal { envelope, receipts }, proof) in seals.into_iter().zip(proofs) {
            let bundle = Bundle { envelope, proof }.to_json().to_pretty();
            for receipt in receipts.iter().filter(|receipt| receipt.exists()) {
                files::replace(proof_path(receipt), &bundle)?;
            }
        }
        paths
            .iter()
            .try_for_each(|path| fs::remove_file(path).map_err(FileError::at("remove", path)))?;
    }
    Ok(())
}

fn client(log: &LogConfig, timeout: Duration) -> Result<RemoteLog, Error> {
    let token = log.token_file.as_ref().map(files::read_text).transpose()?;
    Ok(RemoteLog::new(RemoteOptions {
        url: log.url.clone(),
        token: token.map(|token| Secret::new(token.trim())),
        keys: log.keys.clone(),
        log_id: None,
        hash_only: true,
        timeout,
    })?)
}
