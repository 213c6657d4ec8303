//! The optional directory in which each logged receipt also appears as a file.

use std::path::PathBuf;

use custody_evidence::Envelope;
use custody_evidence::head::Proof;
use custody_evidence::receipt::Bundle;
use custody_plumbing::files::{self, FileError};
use custody_store::Kind;
use uuid::Uuid;

#[derive(Clone)]
pub struct ReceiptsDir(pub PathBuf);

/// A bundle's file, but for the proof.
pub struct BundleFile {
    path: PathBuf,
    envelope: Envelope,
}

impl ReceiptsDir {
    /// The file of an entry, for the kinds that have one.
    pub fn file(&self, kind: Kind, id: Uuid, envelope: &Envelope) -> Option<BundleFile> {
        let name = match kind {
            Kind::Receipt => format!("{id}.json"),
            Kind::Authorization => format!("{id}.authorization.json"),
            _ => return None,
        };
        Some(BundleFile { path: self.0.join(name), envelope: envelope.clone() })
    }

    /// Writes `salts/<id>.json`.
    pub async fn write_salts(&self, id: Uuid, salts: &str) -> Result<(), FileError> {
        let text = format!("{{\"receiptId\":\"{id}\",\"salts\":{salts}}}\n");
        let path = self.0.join(format!("salts/{id}.json"));
        blocking(move || files::replace(path, text)).await
    }
}

pub async fn write_bundles(bundles: Vec<(BundleFile, Proof)>) -> Result<(), FileError> {
    if bundles.is_empty() {
        return Ok(());
    }
    let write = |(BundleFile { path, envelope }, proof)| {
        files::replace(path, Bundle { envelope, proof }.to_json().to_pretty())
    };
    blocking(move || bundles.into_iter().try_for_each(write)).await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("writing a file does not panic")
}
