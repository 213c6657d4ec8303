//! Reads and writes the list of revoked grants, which is a JSON array of their digests.

use std::fs::File;
use std::path::{Path, PathBuf};

use custody_evidence::{Digest, Json};
use custody_plumbing::files::{self, FileError};
use custody_settings::{AtField, FieldError};

use crate::watched_file::WatchedFile;

const FIELD: &str = "revokedGrants";

/// Notices changes to the list of revoked grants.
pub struct RevocationFile(WatchedFile);

impl RevocationFile {
    /// Watches the list at `path`.
    pub fn new(path: PathBuf) -> Self {
        Self(WatchedFile::new(path))
    }

    /// If the file has changed, returns its digests or the reason why it cannot be read.
    pub fn reload(&mut self) -> Option<Result<Vec<Digest>, String>> {
        if !self.0.refresh() {
            return None;
        }
        let digests = self.0.content().clone().and_then(|text| parse(text.as_deref()));
        Some(digests.inspect_err(|why| {
            let path = self.0.path().display();
            tracing::error!("every call is denied until {path} can be read: {why}");
        }))
    }
}

/// The digests in the list at `path`. A missing file is an empty list.
pub fn revoked(path: &Path) -> Result<Vec<Digest>, FieldError> {
    parse(files::read_text_if_present(path).at(FIELD)?.as_deref()).at(FIELD)
}

/// Adds `digest` to the list at `path`. Returns false if it was already there.
pub fn revoke(path: &Path, digest: Digest) -> Result<bool, FieldError> {
    // The lock is on the directory, because the file is replaced. It keeps concurrent revocations
    // from overwriting each other.
    let dir = files::parent_of(path);
    files::public::create_dir(dir).at(FIELD)?;
    let _lock = File::open(dir)
        .and_then(|dir| dir.lock().map(|()| dir))
        .map_err(FileError::at("lock", dir))
        .at(FIELD)?;
    let mut digests = revoked(path)?;
    if digests.contains(&digest) {
        return Ok(false);
    }
    digests.push(digest);
    files::public::replace(path, Json::from(digests).to_pretty()).at(FIELD)?;
    Ok(true)
}

fn parse(text: Option<&str>) -> Result<Vec<Digest>, String> {
    let Some(text) = text else { return Ok(Vec::new()) };
    let list = Json::parse(text).map_err(|error| error.to_string())?;
    list.decode().map_err(|error| format!("it must be a JSON array of grant digests: {error}"))
}
