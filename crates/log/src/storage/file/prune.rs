//! Removes leaves' texts from a log file. Their hashes stay, so the tree does not change.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use custody_log_client::logfile;
use custody_plumbing::files::{self, FileError};

use super::{lock_file, with_suffix};
use crate::Result;

/// What [`prune`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    /// The leaves that lost their text.
    pub pruned: u64,
    /// All other leaves.
    pub kept: u64,
}

/// Replaces each leaf that `should_prune` selects by its hash. This blocks, and it also blocks the
/// file's writers.
pub fn prune(path: &Path, mut should_prune: impl FnMut(&str) -> bool) -> Result<Pruned> {
    let permissions = fs::metadata(path).map_err(FileError::at("read", path))?.permissions();
    let lock = lock_file(&with_suffix(path, ".lock"))?;
    lock.lock().map_err(FileError::at("lock", path))?;

    let temporary = with_suffix(path, ".pruning");
    let failed = || FileError::at("write", &temporary);
    let file = files::open_new(&temporary)?;
    file.set_permissions(permissions).map_err(failed())?;
    let (mut out, mut line, mut counts) = (BufWriter::new(&file), Vec::new(), Pruned::default());
    for leaf in logfile::leaves(path)? {
        let mut leaf = leaf?;
        match leaf.text.take_if(|text| should_prune(text)) {
            Some(_) => counts.pruned += 1,
            None => counts.kept += 1,
        }
        line.clear();
        logfile::write_line(&leaf, &mut line);
        out.write_all(&line).map_err(failed())?;
    }
    out.flush().and_then(|()| file.sync_all()).map_err(failed())?;
    fs::rename(&temporary, path).map_err(FileError::at("replace", path))?;
    files::sync_dir(files::parent_of(path))?;
    Ok(counts)
}
