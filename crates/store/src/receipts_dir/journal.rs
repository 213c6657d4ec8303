//! Lists the files of a receipts directory that may not be synced yet.
//!
//! A sync for each file would cost far more than the call itself. So a gateway durably adds a batch
//! of names to its journal, and then writes those files without syncing them. Later it syncs them
//! all and removes the journal. A journal that no process has locked was left by a crash, and names
//! the only files that a power cut can have damaged.
//!
//! A record is one byte for the [`Part`], or zero if it is cancelled, and the 16 bytes of the id.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use custody_plumbing::files::{self, FileError};
use parking_lot::Mutex;
use uuid::Uuid;

use super::{CallFile, Part, ReceiptsDir};

/// The extension is the version of the format.
const EXTENSION: &str = "v1";
const RECORD_BYTES: usize = 17;
const CANCELLED: u8 = 0;
/// Up to this many files are synced one by one, which leaves the disk's other users alone.
#[cfg(target_os = "linux")]
const MAX_SEPARATE_SYNCS: usize = 500;

/// A journal that this process has locked. Its methods block.
pub struct Journal {
    dir: ReceiptsDir,
    path: PathBuf,
    file: File,
    listed: Mutex<Vec<CallFile>>,
    /// How many of `listed` are durable. Its lock is held during a sync.
    synced: Mutex<usize>,
}

impl Journal {
    /// Durably makes an empty journal, and the directory if that is missing.
    pub fn create(dir: &ReceiptsDir) -> Result<Self, FileError> {
        files::create_dir(dir.journals_dir())?;
        let unlocked = dir.journals_dir().join(Uuid::new_v4().to_string());
        let (file, path) = (files::open_new(&unlocked)?, unlocked.with_extension(EXTENSION));
        // It gets its extension once it is locked, so that nobody takes it for an abandoned one.
        let named = file.lock().and_then(|()| fs::rename(&unlocked, &path));
        named.map_err(FileError::at("create", &path))?;
        files::sync_dir(dir.journals_dir())?;
        Ok(Self::new(dir, path, file, Vec::new()))
    }

    /// Locks and reads the journal at `path`, unless its gateway is running or has removed it.
    pub(super) fn adopt(dir: &ReceiptsDir, path: PathBuf) -> Result<Option<Self>, FileError> {
        let Some(file) = open(&path)? else { return Ok(None) };
        let records = match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(io::Error::from).and_then(|()| read(&file)),
        };
        let listed = records.map_err(FileError::at("read", &path))?.into_iter().flatten();
        Ok(Some(Self::new(dir, path, file, listed.collect())))
    }

    fn new(dir: &ReceiptsDir, path: PathBuf, file: File, listed: Vec<CallFile>) -> Self {
        Self { dir: dir.clone(), path, file, listed: listed.into(), synced: Mutex::new(0) }
    }

    /// Durably adds `files`, and returns how many are listed now. Concurrent callers share a sync.
    pub fn add(&self, files: &[CallFile]) -> Result<usize, FileError> {
        let added = self.append(files).and_then(|count| self.sync_up_to(count).map(|()| count));
        added.map_err(FileError::at("write", &self.path))
    }

    fn append(&self, files: &[CallFile]) -> io::Result<usize> {
        let record = |file: &CallFile| [file.part as u8].into_iter().chain(file.id.into_bytes());
        let records: Vec<_> = files.iter().flat_map(record).collect();
        let mut listed = self.listed.lock();
        // The offset is explicit, so that the next write replaces one that has failed halfway.
        self.file.write_all_at(&records, (listed.len() * RECORD_BYTES) as u64)?;
        listed.extend(files);
        Ok(listed.len())
    }

    fn sync_up_to(&self, count: usize) -> io::Result<()> {
        let mut synced = self.synced.lock();
        if *synced < count {
            let written = self.listed.lock().len();
            self.file.sync_data()?;
            *synced = written;
        }
        Ok(())
    }

    pub(super) fn files(&self) -> Vec<CallFile> {
        self.listed.lock().clone()
    }

    /// Syncs the listed files, and removes the journal. None of them may still be being written.
    pub fn finish(&self) -> Result<(), FileError> {
        let listed = self.files();
        // Only on Linux can one file system be synced, and its errors be learned.
        #[cfg(target_os = "linux")]
        if listed.len() > MAX_SEPARATE_SYNCS {
            self.dir.sync_dirs_with(|dir| Ok(rustix::fs::syncfs(dir)?))?;
            return super::remove_if_present(&self.path).map(drop);
        }
        for path in listed.into_iter().map(|file| self.dir.path(file)) {
            match File::open(&path).and_then(|file| file.sync_all()) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                synced => synced.map_err(FileError::at("sync", &path))?,
            }
        }
        self.dir.sync_names()?;
        super::remove_if_present(&self.path).map(drop)
    }
}

/// The paths of the journals in `dir`.
pub(super) fn list(dir: &ReceiptsDir) -> Result<Vec<PathBuf>, FileError> {
    let dir = dir.journals_dir();
    let mut paths: Vec<_> = match fs::read_dir(&dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .map_err(FileError::at("list", &dir))?,
    };
    paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    Ok(paths)
}

/// Durably cancels the records of these calls in every journal, so that no repair writes their files.
pub(super) fn cancel(dir: &ReceiptsDir, ids: &HashSet<Uuid>) -> Result<(), FileError> {
    for path in list(dir)? {
        let Some(journal) = open(&path)? else { continue };
        cancel_in(&journal, ids).map_err(FileError::at("write", &path))?;
    }
    Ok(())
}

fn cancel_in(journal: &File, ids: &HashSet<Uuid>) -> io::Result<()> {
    for (offset, file) in (0..).step_by(RECORD_BYTES).zip(read(journal)?) {
        if file.is_some_and(|file| ids.contains(&file.id)) {
            journal.write_all_at(&[CANCELLED], offset)?;
        }
    }
    journal.sync_data()
}

/// A record that is cancelled, or that a power cut has left as zeros, is `None`.
fn read(mut journal: &File) -> io::Result<Vec<Option<CallFile>>> {
    let mut bytes = Vec::new();
    journal.read_to_end(&mut bytes)?;
    let file = |&[tag, id @ ..]: &[u8; RECORD_BYTES]| {
        let part = Part::ALL.into_iter().find(|part| *part as u8 == tag)?;
        Some(part.of(Uuid::from_bytes(id)))
    };
    Ok(bytes.as_chunks().0.iter().map(file).collect())
}

fn open(path: &Path) -> Result<Option<File>, FileError> {
    match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).map_err(FileError::at("open", path)),
    }
}
