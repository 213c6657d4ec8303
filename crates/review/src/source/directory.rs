//! A receipts directory or an export, read as if it were a store.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use custody_evidence::Envelope;
use custody_evidence::head::Proof;
use custody_evidence::merkle::Inclusion;
use custody_evidence::receipt::{Bundle, Summary};
use custody_plumbing::files::FileError;
use custody_store::{Counts, Entry, Kind, Order, Page, Query, ReceiptsDir, Records, Result, Seq};
use parking_lot::RwLock;
use rayon::prelude::*;
use uuid::Uuid;

use super::files::{self, Unreadable};
use crate::export::layout;
use crate::file_pool;

/// The coarsest resolution of the timestamps that a file system keeps.
const MTIME_RESOLUTION: Duration = Duration::from_secs(2);

/// The files are indexed once, and again only those that are new. Their content stays on disk.
pub struct Directory {
    dirs: Vec<PathBuf>,
    pub export: Option<PathBuf>,
    index: RwLock<Index>,
}

#[derive(Default)]
struct Index {
    /// An entry's number is its position here, plus one.
    files: Vec<File>,
    /// The positions of `files`, by their leaves.
    by_leaf: Vec<usize>,
    known: HashSet<PathBuf>,
    /// The proof under the largest head. It is kept, so that the removal of its file leaves a gap.
    newest_proof: Option<Proof>,
    /// When the directories were last listed.
    listed: Option<SystemTime>,
    unreadable: BTreeMap<PathBuf, Unreadable>,
}

struct File {
    path: PathBuf,
    kind: Kind,
    summary: Summary,
    leaf_index: u64,
    tree_size: u64,
}

impl File {
    fn read(path: PathBuf) -> Result<Self, Unreadable> {
        let bundle = files::read_bundle(&path)?;
        let statement = bundle.envelope.payload_json().unwrap_or_default();
        let Some((kind, summary)) = files::classify(&statement) else {
            let problem = "it holds neither a receipt nor a gateway's statement".into();
            return Err(Unreadable { file: path, problem });
        };
        let Inclusion { leaf_index, tree_size, .. } = bundle.proof.inclusion;
        Ok(Self { path, kind, summary, leaf_index, tree_size })
    }
}

impl Directory {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let export = layout::is_export(path).then(|| path.to_owned());
        let dirs = match export {
            Some(_) => vec![path.join(layout::RECEIPTS), path.join(layout::STATEMENTS)],
            None => vec![path.to_owned()],
        };
        let directory = Self { dirs, export, index: RwLock::default() };
        directory.refresh()?;
        Ok(directory)
    }

    /// Indexes the files that have appeared, and tries again those that could not be read.
    fn refresh(&self) -> Result<(), FileError> {
        let mut index = self.index.write();
        if index.listed.is_some_and(|listed| self.is_unchanged_since(listed))
            && index.unreadable.is_empty()
        {
            return Ok(());
        }
        index.listed = Some(SystemTime::now());
        let mut paths = Vec::new();
        for dir in &self.dirs {
            for path in files::json_files(dir)? {
                paths.extend(Some(path?).filter(|path| !index.known.contains(path)));
            }
        }
        let (mut found, mut unreadable) = (Vec::new(), BTreeMap::new());
        for read in file_pool::run(|| paths.into_par_iter().map(File::read).collect::<Vec<_>>()) {
            match read {
                Ok(file) => found.push(file),
                Err(problem) => _ = unreadable.insert(problem.file.clone(), problem),
            }
        }
        let known_size = index.newest_proof.as_ref().map_or(0, |proof| proof.inclusion.tree_size);
        let newest = found.iter().filter(|file| file.tree_size > known_size);
        let newest = newest.max_by_key(|file| file.tree_size);
        if let Some(bundle) = newest.and_then(|file| files::read_bundle(&file.path).ok()) {
            index.newest_proof = Some(bundle.proof);
        }
        found.sort_by_key(|file| (file.summary.time, file.leaf_index));
        index.known.extend(found.iter().map(|file| file.path.clone()));
        index.files.extend(found);
        index.unreadable = unreadable;
        let mut by_leaf: Vec<_> = (0..index.files.len()).collect();
        by_leaf.sort_by_key(|position| index.files[*position].leaf_index);
        index.by_leaf = by_leaf;
        Ok(())
    }

    fn is_unchanged_since(&self, listed: SystemTime) -> bool {
        let changed = |dir: &PathBuf| dir.metadata().and_then(|dir| dir.modified());
        self.dirs
            .iter()
            .all(|dir| changed(dir).is_ok_and(|changed| changed + MTIME_RESOLUTION < listed))
    }

    pub fn unreadable(&self) -> Vec<Unreadable> {
        self.index.read().unreadable.values().cloned().collect()
    }

    pub fn path_of(&self, seq: Seq) -> Option<PathBuf> {
        Some(self.index.read().files.get(usize::try_from(seq).ok()?.checked_sub(1)?)?.path.clone())
    }
}

/// A file that has gone since it was indexed, as by pruning, is left out.
fn load((position, file): (usize, &File)) -> Option<Entry> {
    let Bundle { envelope, proof } = files::read_bundle(&file.path).ok()?;
    let (seq, summary) = (position as Seq + 1, file.summary.clone());
    Some(Entry { seq, kind: file.kind, summary, envelope, proof: Some(proof) })
}

#[async_trait]
impl Records for Directory {
    async fn get(&self, id: Uuid) -> Result<Option<Entry>> {
        let index = self.index.read();
        let holders = index.files.iter().enumerate();
        let holders =
            holders.filter(|(_, file)| file.kind == Kind::Receipt && file.summary.id == id);
        Ok(holders
            .max_by_key(|(_, file)| ReceiptsDir::id_in_name(&file.path) == Some(id))
            .and_then(load))
    }

    async fn page(&self, query: &Query) -> Result<Page> {
        let indexed = self.index.read().files.len() as Seq;
        if query.cursor.is_none_or(|cursor| cursor >= indexed) {
            self.refresh()?;
        }
        let index = self.index.read();
        let (files, cursor) =
            (index.files.iter().enumerate(), query.cursor.map(|seq| seq as usize));
        let (ahead, end): (Box<dyn Iterator<Item = _>>, _) = match query.order {
            Order::OldestFirst => (Box::new(files.skip(cursor.unwrap_or(0))), index.files.len()),
            Order::NewestFirst => {
                (Box::new(files.take(cursor.unwrap_or(usize::MAX).saturating_sub(1)).rev()), 0)
            }
        };
        let wanted = ahead.filter(|(_, file)| query.filter.matches(file.kind, &file.summary));
        let wanted: Vec<_> = wanted.take(query.limit.max(1)).collect();
        let last =
            wanted.last().filter(|_| wanted.len() >= query.limit).map(|(position, _)| position + 1);
        let entries = wanted.into_par_iter().filter_map(load).collect();
        Ok(Page { entries, cursor: last.unwrap_or(end) as Seq, more: last.is_some() })
    }

    async fn in_flight(&self) -> Result<Vec<Summary>> {
        Ok(Vec::new())
    }

    async fn leaves(&self, from: u64, limit: usize) -> Result<Vec<Entry>> {
        let index = self.index.read();
        let start =
            index.by_leaf.partition_point(|position| index.files[*position].leaf_index < from);
        let ahead =
            index.by_leaf[start..].iter().map(|position| (*position, &index.files[*position]));
        Ok(ahead.filter_map(load).take(limit).collect())
    }

    async fn newest_head(&self) -> Result<Option<Envelope>> {
        let index = self.index.read();
        Ok(index.newest_proof.as_ref().map(|proof| (*proof.tree_head).clone()))
    }

    async fn counts(&self) -> Result<Counts> {
        self.refresh()?;
        Ok(Counts { newest: self.index.read().files.len() as Seq, ..Counts::default() })
    }
}
