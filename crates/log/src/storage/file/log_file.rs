//! Reads and appends to a log file, and keeps its index up to date. The caller holds the lock.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use custody_evidence::Digest;
use custody_log_client::Leaf;
use custody_log_client::logfile::{self, LogFileError};
use custody_plumbing::files::{self, FileError};

use super::index::{FilePosition, Index};
use super::with_suffix;
use crate::storage::tier_len;
use crate::{LogError, Result};

/// The index is synced once in this many bytes of the file. It bounds what a start has to read.
const SYNC_INTERVAL_BYTES: u64 = 4 << 20;
/// How many bytes before a sync point must be unchanged for the index to be used.
const FINGERPRINT_BYTES: u64 = 4096;

pub struct LogFile {
    path: PathBuf,
    file: File,
    inode: u64,
    /// How many bytes of the file are indexed.
    read: u64,
    synced: u64,
    index: Index,
}

impl LogFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut index = Index::new(with_suffix(path, ".index"));
        if !path.exists() && index.has_seen_leaves() {
            return Err(LogError::storage(format!(
                "{0} is missing, but {0}.index shows that it held leaves; restore it, or delete \
                 that directory to begin a new log",
                path.display()
            )));
        }
        // Leaves may hold whole receipts.
        let file = files::options().read(true).append(true).create(true).open(path);
        let file = file.map_err(FileError::at("open", path))?;
        files::sync_dir(files::parent_of(path))?;
        let inode = file.metadata().map_err(FileError::at("read", path))?.ino();
        let read = index.resume(|offset| file_position(&file, inode, offset).ok());
        let mut lines = Self { path: path.to_owned(), file, inode, read, synced: read, index };
        lines.read_to_end()?;
        Ok(lines)
    }

    /// Indexes what other processes have appended. `None` if the file has been replaced or truncated.
    pub fn catch_up(mut self) -> Result<Option<Self>> {
        match fs::metadata(&self.path) {
            Ok(now) if now.ino() == self.inode && now.len() == self.read => {}
            Ok(now) if now.ino() == self.inode && now.len() > self.read => self.read_to_end()?,
            _ => return Ok(None),
        }
        Ok(Some(self))
    }

    pub fn size(&self) -> u64 {
        self.index.size()
    }

    pub fn hashes(&mut self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>> {
        if range.end > tier_len(self.size(), tier) {
            return Err(LogError::storage(format!("{} has become shorter", self.path.display())));
        }
        self.index.flush()?;
        Ok(self.index.hashes(tier, range)?)
    }

    pub fn append(&mut self, leaves: &[Leaf]) -> Result<()> {
        let mut text = Vec::with_capacity(80 * leaves.len());
        leaves.iter().for_each(|leaf| logfile::write_line(leaf, &mut text));
        if let Err(cause) = self.file.write_all(&text).and_then(|()| self.file.sync_data()) {
            // After a failed sync the lines can still be read, and a later sync would not report
            // that they never reached the disk. Nobody has seen them, so they are removed.
            self.file.set_len(self.read).ok();
            return Err(FileError::at("append to", &self.path)(cause).into());
        }
        self.read += text.len() as u64;
        leaves.iter().try_for_each(|leaf| self.index.push(leaf.hash))?;
        self.sync_index_if_due()
    }

    fn read_to_end(&mut self) -> Result<()> {
        let mut reader = self.reader().map_err(FileError::at("read", &self.path))?;
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).map_err(FileError::at("read", &self.path))? > 0 {
            self.index_line(&line)?;
            if !line.ends_with(b"\n") {
                break;
            }
            line.clear();
        }
        // Their writer may have died before its sync, and no head may cover what is not durable.
        self.file.sync_data().map_err(FileError::at("sync", &self.path))?;
        self.sync_index_if_due()
    }

    fn reader(&self) -> io::Result<BufReader<File>> {
        let mut file = self.file.try_clone()?;
        file.seek(SeekFrom::Start(self.read))?;
        Ok(BufReader::with_capacity(64 << 10, file))
    }

    fn index_line(&mut self, line: &[u8]) -> Result<()> {
        let is_whole = line.ends_with(b"\n");
        let leaf = match logfile::parse_line(line) {
            Ok(leaf) => leaf,
            Err(_) if logfile::may_be_torn(line) => return self.move_torn_line(line),
            Err(cause) => {
                let (path, index) = (self.path.clone(), self.size());
                return Err(LogFileError::Line { path, index, cause }.into());
            }
        };
        if !is_whole {
            self.file.write_all(b"\n").map_err(FileError::at("append to", &self.path))?;
        }
        self.read += line.len() as u64 + u64::from(!is_whole);
        Ok(leaf.map_or(Ok(()), |leaf| self.index.push(leaf.hash))?)
    }

    /// Moves a last line that a crash cut short to `<file>.torn`. It was never acknowledged.
    fn move_torn_line(&mut self, torn: &[u8]) -> Result<()> {
        let aside = with_suffix(&self.path, ".torn");
        let earlier = if aside.exists() { files::read(&aside)? } else { Vec::new() };
        files::replace(&aside, [&earlier, torn, b"\n"].concat())?;
        tracing::warn!("moved an unfinished last line to {}", aside.display());
        Ok(self.file.set_len(self.read).map_err(FileError::at("truncate", &self.path))?)
    }

    fn sync_index_if_due(&mut self) -> Result<()> {
        if self.read - self.synced >= SYNC_INTERVAL_BYTES {
            let here = file_position(&self.file, self.inode, self.read);
            self.index.sync(here.map_err(FileError::at("read", &self.path))?)?;
            self.synced = self.read;
        }
        Ok(())
    }
}

fn file_position(file: &File, inode: u64, offset: u64) -> io::Result<FilePosition> {
    let length = offset.min(FINGERPRINT_BYTES);
    let mut before = vec![0; length as usize];
    file.read_exact_at(&mut before, offset - length)?;
    Ok(FilePosition { inode, offset, fingerprint: Digest::of(before) })
}
