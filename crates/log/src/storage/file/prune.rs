//! Taking leaves' texts out of a log file. Their hashes stay, so the tree does not change.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use custody_log_client::logfile;
use custody_plumbing::files::{self, FileError};

use super::{beside, lock_file};
use crate::LogError;

/// What [`prune`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    /// The leaves that lost their text.
    pub pruned: u64,
    /// All other leaves.
    pub kept: u64,
}

/// Replaces by its hash each leaf whose text is `doomed`. It blocks, and so do the file's writers
/// until it is done.
pub fn prune(path: &Path, mut doomed: impl FnMut(&str) -> bool) -> Result<Pruned, LogError> {
    let permissions = fs::metadata(path).map_err(FileError::at("read", path))?.permissions();
    let lock = lock_file(&beside(path, ".lock"))?;
    lock.lock().map_err(FileError::at("lock", path))?;

    let draft = beside(path, ".pruning");
    let failed = || FileError::at("write", &draft);
    let file = files::open_new(&draft)?;
    file.set_permissions(permissions).map_err(failed())?;
    let (mut out, mut line, mut counts) = (BufWriter::new(&file), Vec::new(), Pruned::default());
    for leaf in logfile::leaves(path)? {
        let mut leaf = leaf?;
        match leaf.text.take_if(|text| doomed(text)) {
            Some(_) => counts.pruned += 1,
            None => counts.kept += 1,
        }
        line.clear();
        logfile::write_line(&leaf, &mut line);
        out.write_all(&line).map_err(failed())?;
    }
    out.flush().and_then(|()| file.sync_all()).map_err(failed())?;
    fs::rename(&draft, path).map_err(FileError::at("replace", path))?;
    files::sync_dir(files::parent_of(path))?;
    Ok(counts)
}
