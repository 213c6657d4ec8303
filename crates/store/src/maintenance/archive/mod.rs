//! Copies a store's logged entries to a bucket, and prunes old calls once they are safely there.
//!
//! An object `v2/entries/<first>-<last>-<hash>.zst` holds compressed bundles. It is named by its
//! content and never changed, so a bucket may lock its objects and replicas may race. The salts of its
//! receipts, which readers of evidence must not see, are in an object of their own.

mod format;
mod segment;

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Json, Time, object};
use custody_plumbing::objects::{Bucket, BucketError};
use custody_sql::Mode;
use uuid::Uuid;

pub use self::segment::{Bundles, Segment};
use self::segment::{Item, NewSegment, Version};
use super::prune::Candidate;
use super::{Pruned, Pruner};
use crate::session::blocking;
use crate::tables::{entries, metadata};
use crate::{Database, Entry, Error, Filter, Order, Query, Records, Result, Seq};

const PAGE_ENTRIES: usize = 2000;

/// The archive of one store.
pub struct Archive(pub Bucket);

/// What one run of [`Archive::retain`] knows of the bucket.
#[derive(Default)]
struct ReadBack {
    /// Listed when the first call is to be pruned.
    segments: Option<Vec<Segment>>,
    /// The fingerprints in the objects that the last page needed. The next page often needs them too.
    recent: HashMap<Segment, HashSet<Digest>>,
}

impl Archive {
    /// Adds the entries that are new since the last time, up to the first that is not logged yet.
    /// Returns how many.
    pub async fn update(&self, store: &Database) -> Result<u64> {
        let key = format!("{}{}", metadata::ARCHIVED, self.0);
        let mut added = 0;
        loop {
            let name = key.clone();
            let cursor = store.reader.read(move |tx| metadata::get(tx, &name)).await?;
            let segment = next_segment(store, cursor).await?;
            let Some(&last) = segment.seqs.last() else { return Ok(added) };
            let more = segment.is_full();
            added += segment.seqs.len() as u64;
            self.put(segment).await?;
            let name = key.clone();
            store
                .writer
                .transact(Mode::Unsynced, move |tx, _| metadata::raise(tx, &name, last))
                .await?;
            if !more {
                return Ok(added);
            }
        }
    }

    /// Prunes the calls that arrived before `time`, each only after it has just been read back from
    /// the bucket. One that is missing or damaged there is put there again first. `on_pruned` gets
    /// the ids, a page at a time.
    pub async fn retain(
        &self,
        pruner: &Pruner<'_>,
        time: Time,
        mut on_pruned: impl FnMut(&HashSet<Uuid>) -> Result<()>,
    ) -> Result<Pruned> {
        let (mut pruned, mut read_back) = (Pruned::default(), ReadBack::default());
        for mut query in Pruner::older_than(time) {
            let mut more = true;
            while more {
                let mut page = pruner.store.page(&query).await?;
                (query.cursor, more) = (Some(page.cursor), page.more);
                page.entries.retain(|entry| entry.proof.is_some());
                if page.entries.is_empty() {
                    continue;
                }
                let ids: HashSet<_> = page.entries.iter().map(|entry| entry.summary.id).collect();
                let candidates = Candidate::among(&page.entries, &mut pruned);
                let items = items(pruner.store, page.entries).await?;
                self.ensure_archived(items, &mut read_back).await?;
                pruner.remove(candidates, &mut pruned).await?;
                on_pruned(&(&ids - &pruned.kept))?;
            }
        }
        Ok(pruned)
    }

    /// The archive's objects of all versions, oldest first. Some entries may be in two.
    pub async fn segments(&self) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for version in Version::ALL {
            let names = self.0.list(version.folder()).await?;
            let files = names.iter().filter_map(|name| name.rsplit('/').next());
            segments.extend(files.map(|file| Segment { file: file.into(), version }));
        }
        segments.sort();
        Ok(segments)
    }

    /// The bundles in one object.
    pub async fn bundles(&self, segment: &Segment) -> Result<Bundles> {
        segment.decode(self.get(&segment.to_string()).await?)
    }

    /// The salts files of the receipts in one object.
    pub async fn salts(&self, segment: &Segment) -> Result<Vec<Json>> {
        let name = segment.salts_name();
        let damaged = |error| Error::Unusable(format!("{name}: {error}"));
        lines(&self.get(&name).await?).map(|line| Json::parse(line).map_err(damaged)).collect()
    }

    /// Uploads again those of `items` that cannot be read back from the bucket.
    async fn ensure_archived(&self, mut items: Vec<Item>, read_back: &mut ReadBack) -> Result<()> {
        let ReadBack { segments, recent } = read_back;
        let segments = match segments {
            Some(segments) => segments,
            None => segments.insert(self.segments().await?),
        };
        let mut earlier = std::mem::take(recent);
        for segment in segments.iter().filter(|segment| may_hold_any(segment, &items)) {
            let found = match earlier.remove(segment) {
                Some(found) => found,
                None => self.fingerprints(segment).await?,
            };
            recent.insert(segment.clone(), found);
        }
        let found: HashSet<_> = recent.values().flatten().collect();
        items.retain(|item| fingerprints_of(item).any(|it| !found.contains(&it)));
        if items.is_empty() {
            return Ok(());
        }
        let missing: HashSet<_> = items.iter().flat_map(fingerprints_of).collect();
        let segment = self.put(blocking(move || NewSegment::new()?.with(items)).await?).await?;
        match segment {
            Some(segment) if self.fingerprints(&segment).await? == missing => Ok(()),
            _ => Err(Error::Unusable(format!("entries cannot be read back from {}", self.0))),
        }
    }

    /// The fingerprints of the bundles and the salts in one segment.
    async fn fingerprints(&self, segment: &Segment) -> Result<HashSet<Digest>> {
        let (segment, object) = (segment.clone(), self.get(&segment.to_string()).await?);
        let salts = self.get(&segment.salts_name()).await?;
        blocking(move || {
            let salts = lines(&salts).map(|line| Ok(Digest::of(line)));
            let found = segment.decode(object).and_then(|bundles| {
                bundles.map(|bundle| Ok(fingerprint(&bundle?))).chain(salts).collect()
            });
            // A damaged object cannot be extracted, so nothing in it counts.
            Ok(found.unwrap_or_default())
        })
        .await
    }

    /// Stores a segment unless it is empty, and reads it back.
    async fn put(&self, segment: NewSegment) -> Result<Option<Segment>> {
        let Some((segment, entries, salts)) = segment.finish()? else { return Ok(None) };
        let objects = [(segment.salts_name(), salts.into_bytes()), (segment.to_string(), entries)];
        for (name, object) in objects.into_iter().filter(|(_, object)| !object.is_empty()) {
            let hash = Digest::of(&object);
            self.0.put(&name, object).await?;
            if Digest::of(self.get(&name).await?) != hash {
                let bucket = &self.0;
                return Err(Error::Unusable(format!(
                    "{bucket} does not give {name} back as it was put"
                )));
            }
        }
        Ok(Some(segment))
    }

    /// An object that is missing counts as empty.
    async fn get(&self, name: &str) -> Result<Bytes> {
        Ok(self.0.get(name).await?.unwrap_or_default())
    }
}

/// The logged entries after `cursor`, until the segment is full or an entry is not logged.
async fn next_segment(store: &Database, cursor: Option<Seq>) -> Result<NewSegment> {
    let (filter, mut segment) = (Filter::default(), NewSegment::new()?);
    let mut query = Query { filter, order: Order::OldestFirst, cursor, limit: PAGE_ENTRIES };
    loop {
        let mut page = store.page(&query).await?;
        let unlogged = page.entries.iter().position(|entry| entry.proof.is_none());
        page.entries.truncate(unlogged.unwrap_or(usize::MAX));
        if !page.entries.is_empty() {
            let items = items(store, page.entries).await?;
            segment = blocking(move || segment.with(items)).await?;
        }
        if unlogged.is_some() || !page.more || segment.is_full() {
            return Ok(segment);
        }
        query.cursor = Some(page.cursor);
    }
}

/// The items of logged entries.
async fn items(store: &Database, entries: Vec<Entry>) -> Result<Vec<Item>> {
    let seqs: Vec<_> = entries.iter().map(|entry| entry.seq).collect();
    let mut salts = store.reader.read(move |tx| entries::salts(tx, &seqs)).await?;
    let item = |entry: Entry| {
        let salts = salts.remove(&entry.seq);
        let salts = salts.map(|text| Json::parse(&text).unwrap_or_else(|_| text.into()));
        let file = salts.map(|salts| object! { "receiptId": entry.summary.id, "salts": salts });
        let salts = file.map(|file| file.to_exact() + "\n");
        Some(Item { seq: entry.seq, bundle: entry.into_bundle()?, salts })
    };
    Ok(entries.into_iter().filter_map(item).collect())
}

/// `items` are in the order of their numbers.
fn may_hold_any(segment: &Segment, items: &[Item]) -> bool {
    segment.seqs().is_some_and(|seqs| {
        let first = items.partition_point(|item| item.seq < *seqs.start());
        items.get(first).is_some_and(|item| seqs.contains(&item.seq))
    })
}

fn fingerprints_of(item: &Item) -> impl Iterator<Item = Digest> {
    item.salts.iter().map(Digest::of).chain([fingerprint(&item.bundle)])
}

/// A hash of the whole bundle, which is the same in every format.
fn fingerprint(Bundle { envelope, proof }: &Bundle) -> Digest {
    let inclusion = serde_json::to_vec(&proof.inclusion).expect("a proof has no map");
    Digest::of_parts(&[&envelope.leaf_hash().0, &proof.tree_head.leaf_hash().0, &inclusion])
}

/// The lines of `text`, each with its newline.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

impl From<BucketError> for Error {
    fn from(error: BucketError) -> Self {
        Self::Unusable(error.to_string())
    }
}
