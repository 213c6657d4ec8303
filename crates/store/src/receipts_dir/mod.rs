//! The layout of a receipts directory, in which each logged receipt is also a file.
//!
//! ```text
//! ID.json                  the bundle of a receipt
//! ID.authorization.json    the bundle of its authorization, if the call was pre-committed
//! salts/ID.json            the salts of the values that the receipt withholds
//! leaf-N.statement.json    any other statement, in a directory that was extracted from an archive
//! store/                   the gateway's store, unless its config names another
//! .journal/UUID.v1         the files that a gateway has written and not synced yet
//! .journal/newest          the id of the receipt that was written last
//! ```
//!
//! Only their owner can read these files, because receipts hold arguments and results.

mod journal;
mod repair;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use custody_evidence::Json;
use custody_evidence::receipt::{self, AUTHORIZATION_TYPE, Bundle, Predicate, field};
use custody_plumbing::files::{self, FileError};
use uuid::Uuid;

pub use self::journal::Journal;
use crate::{Kind, Location};

const SALTS: &str = "salts";

/// A receipts directory.
#[derive(Clone, Debug)]
pub struct ReceiptsDir(pub PathBuf);

/// One of the files that a call has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallFile {
    /// What the file holds.
    pub part: Part,
    /// The call.
    pub id: Uuid,
}

/// What one of a call's files holds. Journals store the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The bundle of the receipt.
    Receipt = 1,
    /// The bundle of the authorization.
    Authorization = 2,
    /// The receipt's salts, in the member `salts`.
    Salts = 3,
}

impl Part {
    /// The order in which they are removed. A prune that is run again finds a call by its bundles.
    const ALL: [Self; 3] = [Self::Salts, Self::Authorization, Self::Receipt];

    /// The part that holds an entry of this kind. Only receipts and authorizations have one.
    pub fn for_kind(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Receipt => Some(Self::Receipt),
            Kind::Authorization => Some(Self::Authorization),
            _ => None,
        }
    }

    /// The file with this part of the call `id`.
    pub fn of(self, id: Uuid) -> CallFile {
        CallFile { part: self, id }
    }
}

impl CallFile {
    fn name(self) -> String {
        let id = self.id;
        match self.part {
            Part::Receipt => format!("{id}.json"),
            Part::Authorization => format!("{id}.authorization.json"),
            Part::Salts => format!("{SALTS}/{id}.json"),
        }
    }
}

impl ReceiptsDir {
    /// The name of the file of a call's receipt or authorization. Other kinds have none.
    pub fn file_name(kind: Kind, id: Uuid) -> Option<String> {
        Part::for_kind(kind).map(|part| part.of(id).name())
    }

    /// The id of the call after which `file` is named, if it is named after one.
    pub fn id_in_name(file: &Path) -> Option<Uuid> {
        file.file_name()?.to_str()?.split('.').next()?.parse().ok()
    }

    /// Whether the name of `file` says that it holds another kind of statement than a receipt.
    pub fn has_kind_in_name(file: &Path) -> bool {
        file.file_stem().is_some_and(|stem| stem.as_encoded_bytes().contains(&b'.'))
    }

    /// The path of one of a call's files.
    pub fn path(&self, file: CallFile) -> PathBuf {
        self.0.join(file.name())
    }

    /// The id of the receipt whose file was written last. This lists the whole directory only if
    /// that has changed since a gateway last wrote a receipt.
    pub fn newest_receipt(&self) -> Option<Uuid> {
        self.noted_newest().or_else(|| {
            let dated = fs::read_dir(&self.0).ok()?.filter_map(|entry| {
                let file = entry.ok()?.path();
                let id = Self::id_in_name(&file).filter(|_| !Self::has_kind_in_name(&file))?;
                Some((file.metadata().ok()?.modified().ok()?, id))
            });
            dated.max().map(|(_, id)| id)
        })
    }

    fn noted_newest(&self) -> Option<Uuid> {
        let note = fs::read_to_string(self.newest_path()).ok()?;
        let id = note.split(' ').next()?.parse().ok()?;
        let is_current = note == self.newest_note(id).ok()?;
        (is_current && self.path(Part::Receipt.of(id)).exists()).then_some(id)
    }

    /// Notes all have one length, so each is written over the last. A stale one is recognized by
    /// its time, so none is synced.
    fn note_newest(&self, id: Uuid) -> io::Result<()> {
        let mut file = files::options().write(true).create(true).open(self.newest_path())?;
        file.write_all(self.newest_note(id)?.as_bytes())
    }

    /// The id, and when the directory last changed.
    fn newest_note(&self, id: Uuid) -> io::Result<String> {
        let dir = self.0.metadata()?;
        Ok(format!("{id} {:020}.{:09}\n", dir.mtime(), dir.mtime_nsec()))
    }

    fn newest_path(&self) -> PathBuf {
        self.journals_dir().join("newest")
    }

    fn journals_dir(&self) -> PathBuf {
        self.0.join(".journal")
    }

    /// The directory in which a gateway keeps its store by default.
    pub fn store_dir(&self) -> PathBuf {
        self.0.join("store")
    }

    /// The store in that directory, if there is one.
    pub fn store(&self) -> Option<Location> {
        Some(self.store_dir()).filter(|dir| Location::is_store(dir)).map(Location::Dir)
    }

    /// Writes the bundles of calls that have just been logged. It syncs nothing, so list them in a
    /// [`Journal`] first.
    pub fn write_bundles(
        &self,
        bundles: impl Iterator<Item = (CallFile, Bundle)>,
    ) -> Result<(), FileError> {
        let mut newest = None;
        for (file, bundle) in bundles {
            self.write_bundle(file, bundle)?;
            newest = Some(file).filter(|file| file.part == Part::Receipt).or(newest);
        }
        if let Some(file) = newest {
            // Without the note, the directory is listed.
            self.note_newest(file.id).ok();
        }
        Ok(())
    }

    fn write_bundle(&self, file: CallFile, bundle: Bundle) -> Result<(), FileError> {
        files::replace_unsynced(&self.path(file), bundle.into_text(Json::to_pretty))
    }

    /// Writes a receipt's `salts`, which are JSON text. It syncs nothing.
    pub fn write_salts(&self, id: Uuid, salts: &str) -> Result<(), FileError> {
        let text = format!("{{\"{}\":\"{id}\",\"salts\":{salts}}}\n", field::RECEIPT_ID.key());
        files::replace_unsynced(&self.path(Part::Salts.of(id)), text)
    }

    /// Writes a `bundle` of any kind, whose payload is `statement`. The file is not synced, because
    /// the bundle can be extracted from its archive again.
    pub fn extract(&self, bundle: Bundle, statement: &Json) -> Result<(), FileError> {
        let is_authorization = receipt::predicate_type(statement) == AUTHORIZATION_TYPE;
        let kind = if is_authorization { Kind::Authorization } else { Kind::Receipt };
        let id = Predicate::of(statement).get(field::RECEIPT_ID);
        let name = id.and_then(|id| Self::file_name(kind, id));
        let leaf = bundle.proof.inclusion.leaf_index;
        let path = self.0.join(name.unwrap_or_else(|| format!("leaf-{leaf}.statement.json")));
        files::write_unsynced(&path, bundle.into_text(Json::to_pretty))
    }

    /// Durably removes every file of these calls, and returns how many of them were bundles.
    pub fn remove(&self, ids: &HashSet<Uuid>) -> Result<usize, FileError> {
        journal::cancel(self, ids)?;
        let mut bundles = 0;
        for file in ids.iter().flat_map(|id| Part::ALL.map(|part| part.of(*id))) {
            let was_present = remove_if_present(&self.path(file))?;
            bundles += usize::from(was_present && file.part != Part::Salts);
        }
        self.sync_names()?;
        Ok(bundles)
    }

    fn sync_names(&self) -> Result<(), FileError> {
        self.sync_dirs_with(File::sync_all)
    }

    /// Calls `sync` for each of the directories that hold calls' files, if it exists.
    fn sync_dirs_with(&self, sync: impl Fn(&File) -> io::Result<()>) -> Result<(), FileError> {
        let dirs = [self.0.join(SALTS), self.0.clone()];
        dirs.iter().filter(|dir| dir.exists()).try_for_each(|dir| {
            File::open(dir).and_then(|dir| sync(&dir)).map_err(FileError::at("sync", dir))
        })
    }
}

/// Returns whether there was such a file.
fn remove_if_present(path: &Path) -> Result<bool, FileError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).map_err(FileError::at("remove", path)),
    }
}
