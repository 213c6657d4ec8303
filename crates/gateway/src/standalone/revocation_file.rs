//! The list of revoked grants: a JSON array of their digests.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use custody_evidence::{Digest, Json};
use custody_plumbing::files::{self, FileError};

use super::error::{At, ConfigError};
use super::watched::Watched;
use crate::Snapshot;

const FIELD: &str = "revokedGrants";

pub struct RevocationFile(Watched);

impl RevocationFile {
    pub fn new(path: PathBuf) -> Self {
        Self(Watched::new(path))
    }

    /// Puts a changed list into `snapshot`, and says whether it did. While it is unreadable, every call is denied.
    pub fn refresh(&mut self, snapshot: &mut Snapshot) -> bool {
        if !self.0.refresh() {
            return false;
        }
        match self.0.content().clone().and_then(|text| parse(text.as_deref())) {
            Ok(digests) => {
                let grants = Arc::make_mut(&mut snapshot.grants);
                digests.into_iter().for_each(|digest| grants.revoke(digest, None));
                snapshot.halt = None;
            }
            Err(why) => {
                tracing::error!(
                    "every call is denied until {} can be read: {why}",
                    self.0.path().display()
                );
                snapshot.halt =
                    Some(format!("cannot be checked against the revocation list ({why})"));
            }
        }
        true
    }
}

/// The digests in the list at `path`. A missing file is an empty list.
pub fn revoked(path: &Path) -> Result<Vec<Digest>, ConfigError> {
    parse(files::read_text_if_present(path).at(FIELD)?.as_deref()).at(FIELD)
}

/// Adds `digest` to the list at `path`. False if it was there already.
pub fn revoke(path: &Path, digest: Digest) -> Result<bool, ConfigError> {
    // The file is replaced, so the lock that keeps two revocations from losing one is on its directory.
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
