//! Copies a store to an archive and prunes old calls, and extracts receipts from an archive.

use std::fmt::Display;
use std::time::Duration;

use custody_evidence::Time;
use custody_evidence::receipt::{Predicate, field};
use custody_plumbing::http::describe;
use custody_plumbing::metrics;
use custody_plumbing::objects::Bucket;
use custody_review::export::Period;
use custody_store::maintenance::{Archive, Pruner, Segment};
use custody_store::{Part, ReceiptsDir, Store};

use crate::{Error, Result, Storage};

const ARCHIVE_INTERVAL: Duration = Duration::from_mins(15);
const RETRY_INTERVAL: Duration = Duration::from_mins(1);

/// Copies a store to an archive.
pub struct Archiver {
    /// The archive's `s3://` URL or directory.
    pub url: String,
    /// How many days the store keeps a call. Without this, nothing is pruned.
    pub retain_days: Option<u32>,
}

impl Archiver {
    /// Archives the new entries and prunes the old calls. Returns a summary for the user.
    pub async fn run_once(&self, storage: &Storage) -> Result<String> {
        let archive = Archive(Bucket::open(&self.url).map_err(Error::io)?);
        let store = storage.open().await?;
        let mut summary =
            format!("archived {} entries to {}", archive.update(&store).await?, self.url);
        if let Some(days) = self.retain_days {
            let reason = format!("archived, and kept for {days} days");
            let pruner = Pruner { store: &store, key: storage.key()?, reason: &reason };
            let dir = storage.receipts_dir.clone().map(ReceiptsDir);
            let remove_files =
                |ids: &_| Ok(dir.iter().try_for_each(|dir| dir.remove(ids).map(drop))?);
            let cutoff = Time::now().minus(Duration::from_hours(24) * days);
            let pruned = archive.retain(&pruner, cutoff, remove_files).await?;
            summary += &format!(", and pruned {}", pruned.leaves);
        }
        store.close().await;
        Ok(summary)
    }

    /// Archives periodically, and never returns. `locate` is called each time, because the gateway's
    /// key and the store's credentials may change.
    pub async fn run<E: Display>(&self, locate: impl AsyncFn() -> std::result::Result<Storage, E>) {
        let help = "When the gateway last brought its archive up to date.";
        let gauge = metrics::gauge("custody_gateway_archive_timestamp_seconds", help, &[]);
        let archived_at = gauge.with_label_values::<&str>(&[]);
        loop {
            let result = match locate().await {
                Ok(storage) => self.run_once(&storage).await.map_err(|error| describe(&error)),
                Err(error) => Err(format!("{error:#}")),
            };
            match &result {
                Ok(summary) => {
                    tracing::info!("{summary}");
                    archived_at.set(Time::now().millis() as f64 / 1000.0);
                }
                Err(error) => tracing::error!("cannot archive: {error}"),
            }
            tokio::time::sleep(if result.is_ok() { ARCHIVE_INTERVAL } else { RETRY_INTERVAL })
                .await;
        }
    }
}

/// Writes the bundles of `segment` that lie in `period` to `dir`, and returns how many there were.
pub async fn extract_segment(
    archive: &Archive,
    segment: &Segment,
    Period { from, to }: Period,
    dir: &ReceiptsDir,
    include_salts: bool,
) -> Result<usize> {
    let is_in_period =
        |time| from.is_none_or(|from| from <= time) && to.is_none_or(|to| time <= to);
    let mut written = 0;
    for bundle in archive.bundles(segment).await? {
        let bundle = bundle?;
        let statement = bundle.envelope.payload_json().map_err(Error::io)?;
        if Predicate::of(&statement).get(field::TIMESTAMP).is_none_or(is_in_period) {
            dir.extract(bundle, &statement).map_err(Error::io)?;
            written += 1;
        }
    }
    let salts = if include_salts { archive.salts(segment).await? } else { Vec::new() };
    for file in salts {
        let id = file[field::RECEIPT_ID.key()].parse_str().unwrap_or_default();
        if dir.path(Part::Receipt.of(id)).exists() {
            dir.write_salts(id, &file["salts"].to_compact()).map_err(Error::io)?;
        }
    }
    Ok(written)
}
