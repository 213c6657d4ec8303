//! The layout of a receipts directory, in which each logged receipt is also a file.
//!
//! ```text
//! ID.json                  the bundle of a receipt
//! ID.authorization.json    the bundle of its authorization, if the call was pre-committed
//! salts/ID.json            the salts of the values that the receipt withholds
//! leaf-N.statement.json    any other statement, in a directory that was extracted from an archive
//! store/                   the gateway's store, unless its config names another
//! ```
//!
//! Only their owner can read these files, because receipts hold arguments and results.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use custody_evidence::Json;
use custody_evidence::receipt::{self, AUTHORIZATION_TYPE, Bundle, Predicate, field};
use custody_plumbing::files::{self, FileError};
use uuid::Uuid;

use crate::{Kind, Location};

/// A receipts directory.
#[derive(Clone, Debug)]
pub struct ReceiptsDir(pub PathBuf);

impl ReceiptsDir {
    /// The name of the file of a call's receipt or authorization. Other kinds have none.
    pub fn file_name(kind: Kind, id: Uuid) -> Option<String> {
        match kind {
            Kind::Receipt => Some(format!("{id}.json")),
            Kind::Authorization => Some(format!("{id}.authorization.json")),
            _ => None,
        }
    }

    /// The id of the call after which `file` is named, if it is named after one.
    pub fn id_in_name(file: &Path) -> Option<Uuid> {
        file.file_name()?.to_str()?.split('.').next()?.parse().ok()
    }

    /// Whether the name of `file` says that it holds another kind of statement than a receipt.
    pub fn has_kind_in_name(file: &Path) -> bool {
        file.file_stem().is_some_and(|stem| stem.as_encoded_bytes().contains(&b'.'))
    }

    /// The path of the file of a call's receipt or authorization.
    pub fn path(&self, kind: Kind, id: Uuid) -> Option<PathBuf> {
        Self::file_name(kind, id).map(|name| self.0.join(name))
    }

    /// The path of the file with a receipt's salts, which are in its member `salts`.
    pub fn salts_path(&self, id: Uuid) -> PathBuf {
        self.0.join(format!("salts/{id}.json"))
    }

    /// The id of the receipt whose file was written last. This lists the whole directory.
    pub fn newest_receipt(&self) -> Option<Uuid> {
        let dated = std::fs::read_dir(&self.0).ok()?.filter_map(|entry| {
            let file = entry.ok()?.path();
            let id = Self::id_in_name(&file).filter(|_| !Self::has_kind_in_name(&file))?;
            Some((file.metadata().ok()?.modified().ok()?, id))
        });
        dated.max().map(|(_, id)| id)
    }

    /// The directory in which a gateway keeps its store by default.
    pub fn store_dir(&self) -> PathBuf {
        self.0.join("store")
    }

    /// The store in that directory, if there is one.
    pub fn store(&self) -> Option<Location> {
        Some(self.store_dir()).filter(|dir| Location::is_store(dir)).map(Location::Dir)
    }

    /// Durably writes `bundle` to its [`ReceiptsDir::path`].
    pub fn write_bundle(path: &Path, bundle: Bundle) -> Result<(), FileError> {
        files::replace(path, bundle.into_text(Json::to_pretty))
    }

    /// Durably writes a receipt's `salts`, which are JSON text.
    pub fn write_salts(&self, id: Uuid, salts: &str) -> Result<(), FileError> {
        let key = field::RECEIPT_ID.key();
        files::replace(self.salts_path(id), format!("{{\"{key}\":\"{id}\",\"salts\":{salts}}}\n"))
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

    /// Removes every file of a call, and returns how many of them were bundles.
    pub fn remove(&self, id: Uuid) -> Result<usize, FileError> {
        let remove = |path: PathBuf| match std::fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
            removed => removed.map(|()| 1).map_err(FileError::at("remove", &path)),
        };
        remove(self.salts_path(id))?;
        let kinds = [Kind::Authorization, Kind::Receipt].into_iter();
        kinds.filter_map(|kind| self.path(kind, id)).map(remove).sum()
    }
}
