//! Stores a tree in a log file, with an index beside it.
//!
//! Only the file is authoritative, and an append syncs nothing else. Each process locks
//! `<file>.lock`, and first reads whatever the others have appended.

mod index;
mod log_file;
mod prune;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::Digest;
use custody_log_client::Leaf;
use custody_plumbing::files::{self, FileError};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use self::log_file::LogFile;
pub use self::prune::{Pruned, prune};
use super::{Position, Storage};
use crate::{LogError, Result};

/// `path` with `suffix` added to its name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Opens a file that exists only to be locked.
pub fn lock_file(path: &Path) -> Result<File, FileError> {
    files::create_dir(files::parent_of(path))?;
    files::options().create(true).append(true).open(path).map_err(FileError::at("open", path))
}

/// The content of `<file>.frozen`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frozen {
    version: u32,
    tree_size: u64,
    root_hash: Digest,
}

/// The queue for the lock is asynchronous, so one tree never ties up more than one thread.
pub struct FileStorage(Arc<Mutex<State>>);

struct State {
    path: PathBuf,
    frozen_path: PathBuf,
    lock: File,
    /// This is dropped on any failure, since the state in memory may then differ from the disk.
    log_file: Option<LogFile>,
    /// Whether the file was read anew since the last append, and so may hold another tree.
    reopened: bool,
}

impl FileStorage {
    /// Opens the log at `path`, and creates it if it is missing.
    pub async fn open(path: &Path) -> Result<Self> {
        let state = State {
            path: path.to_owned(),
            frozen_path: with_suffix(path, ".frozen"),
            lock: lock_file(&with_suffix(path, ".lock"))?,
            log_file: None,
            reopened: false,
        };
        let storage = Self(Arc::new(Mutex::new(state)));
        storage.size().await?;
        storage.0.lock().await.reopened = false;
        Ok(storage)
    }

    /// Does `work` on a thread that may block, under the lock that all processes share.
    async fn locked<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut state = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || {
            state.lock.lock().map_err(FileError::at("lock", &state.path))?;
            let outcome = work(&mut state);
            if outcome.is_err() {
                state.log_file = None;
            }
            state.lock.unlock().map_err(FileError::at("unlock", &state.path))?;
            outcome
        })
        .await?
    }
}

impl State {
    /// The file, read to its end.
    fn log_file(&mut self) -> Result<&mut LogFile> {
        let current = match self.log_file.take() {
            Some(log_file) => log_file.catch_up()?,
            None => None,
        };
        self.reopened |= current.is_none();
        Ok(self.log_file.insert(current.map_or_else(|| LogFile::open(&self.path), Ok)?))
    }
}

#[async_trait]
impl Storage for FileStorage {
    async fn size(&self) -> Result<u64> {
        self.locked(|state| Ok(state.log_file()?.size())).await
    }

    async fn hashes(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>> {
        self.locked(move |state| state.log_file()?.hashes(tier, range)).await
    }

    async fn append(&self, at: Position, leaves: Arc<[Leaf]>) -> Result<Option<u64>> {
        self.locked(move |state| {
            let first = state.log_file()?.size();
            let is_allowed = match at {
                Position::After { size, .. } => {
                    !std::mem::take(&mut state.reopened)
                        && size <= first
                        && !state.frozen_path.exists()
                }
                Position::Exactly(size) => size == first,
            };
            if !is_allowed {
                return Ok(None);
            }
            state
                .log_file
                .as_mut()
                .map(|log_file| log_file.append(&leaves).map(|()| first))
                .transpose()
        })
        .await
    }

    async fn frozen(&self) -> Result<Option<(u64, Digest)>> {
        self.locked(|state| {
            let path = &state.frozen_path;
            let Some(text) = files::read_text_if_present(path)? else { return Ok(None) };
            let frozen: Frozen = serde_json::from_str(&text)
                .map_err(|error| LogError::storage(format!("{}: {error}", path.display())))?;
            Ok(Some((frozen.tree_size, frozen.root_hash)))
        })
        .await
    }

    async fn set_frozen(&self, missing: Option<(u64, Digest)>) -> Result<()> {
        self.locked(move |state| {
            let path = &state.frozen_path;
            match missing {
                Some((tree_size, root_hash)) => {
                    let frozen = Frozen { version: 1, tree_size, root_hash };
                    files::replace(path, serde_json::to_vec(&frozen).map_err(LogError::storage)?)?;
                }
                None if path.exists() => {
                    fs::remove_file(path).map_err(FileError::at("remove", path))?
                }
                None => {}
            }
            Ok(())
        })
        .await
    }
}
