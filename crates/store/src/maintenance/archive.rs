//! Copies a store's logged entries to a bucket, and prunes old calls once they are safely there.
//!
//! An object `v1/entries/<first>-<last>-<hash>.jsonl` holds one bundle a line. It is named by its
//! content and never changed, so a bucket may lock its objects and replicas may race. The salts of its
//! receipts, which readers of evidence must not see, are under the same name in `v1/salts/`.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use bytes::Bytes;
use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Json, Time, object};
use custody_plumbing::objects::{Bucket, BucketError};
use custody_sql::Mode;
use uuid::Uuid;

use super::prune::Candidate;
use super::{Pruned, Pruner};
use crate::tables::{entries, metadata};
use crate::{Database, Entry, Error, Filter, Order, Query, Records, Result, Seq};

const ENTRIES: &str = "v1/entries";
const SALTS: &str = "v1/salts";
/// The most entries in one object.
const MAX_SEGMENT_ENTRIES: usize = 2000;

/// The archive of one store.
pub struct Archive(pub Bucket);

/// One object's name, without its folder.
#[derive(Clone, Debug)]
pub struct Segment(String);

impl Segment {
    fn new(seqs: RangeInclusive<Seq>, text: &[u8]) -> Self {
        Self(format!("{:020}-{:020}-{}.jsonl", seqs.start(), seqs.end(), Digest::of(text).short()))
    }

    /// Whether `text` is what the object was named after.
    fn matches(&self, text: &[u8]) -> bool {
        self.seqs().is_some_and(|seqs| Self::new(seqs, text).0 == self.0)
    }

    fn seqs(&self) -> Option<RangeInclusive<Seq>> {
        let mut numbers = self.0.split('-').map(str::parse);
        Some(numbers.next()?.ok()?..=numbers.next()?.ok()?)
    }
}

/// What the archive holds of one entry. Each text ends in a newline.
struct Line {
    seq: Seq,
    bundle: Vec<u8>,
    salts: Option<Vec<u8>>,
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
            let (filter, limit) = (Filter::default(), MAX_SEGMENT_ENTRIES);
            let query = Query { filter, order: Order::OldestFirst, cursor, limit };
            let page = store.page(&query).await?;
            let logged: Vec<_> =
                page.entries.into_iter().take_while(|entry| entry.proof.is_some()).collect();
            let Some(last) = logged.last().map(|entry| entry.seq) else { return Ok(added) };
            added += logged.len() as u64;
            self.put(lines(store, logged).await?).await?;
            let name = key.clone();
            store
                .writer
                .transact(Mode::Unsynced, move |tx, _| metadata::raise(tx, &name, last))
                .await?;
            if !page.more {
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
        let (mut pruned, mut query) = (Pruned::default(), Pruner::older_than(time));
        let mut segments = None;
        loop {
            let mut page = pruner.store.page(&query).await?;
            page.entries.retain(|entry| entry.kind.is_about_call() && entry.proof.is_some());
            if !page.entries.is_empty() {
                if segments.is_none() {
                    segments = Some(self.segments().await?);
                }
                let ids: HashSet<_> = page.entries.iter().map(|entry| entry.summary.id).collect();
                let candidates = Candidate::among(&page.entries, &mut pruned);
                let lines = lines(pruner.store, page.entries).await?;
                self.ensure_archived(segments.as_deref().unwrap_or_default(), lines).await?;
                pruner.remove(candidates, &mut pruned).await?;
                on_pruned(&(&ids - &pruned.kept))?;
            }
            query.cursor = Some(page.cursor);
            if !page.more {
                return Ok(pruned);
            }
        }
    }

    /// The archive's objects, oldest first. Some entries may be in two.
    pub async fn segments(&self) -> Result<Vec<Segment>> {
        let names = self.0.list(ENTRIES).await?;
        let segment = |name: &String| Some(Segment(name.rsplit('/').next()?.into()));
        Ok(names.iter().filter_map(segment).collect())
    }

    /// The bundles in one object.
    pub async fn bundles(&self, segment: &Segment) -> Result<Vec<Bundle>> {
        let text = self.text(ENTRIES, segment).await?;
        let bundles = split(&text).map(|line| Bundle::parse(line).ok()).collect::<Option<_>>();
        bundles.filter(|_| segment.matches(&text)).ok_or_else(|| {
            Error::Unusable(format!("{ENTRIES}/{} is not as it was archived", segment.0))
        })
    }

    /// The salts files of the receipts in one object.
    pub async fn salts(&self, segment: &Segment) -> Result<Vec<Json>> {
        let text = self.text(SALTS, segment).await?;
        let damaged = |error| Error::Unusable(format!("{SALTS}/{}: {error}", segment.0));
        split(&text).map(|line| Json::parse(line).map_err(damaged)).collect()
    }

    /// Uploads again those of `lines` that cannot be read back from the bucket.
    async fn ensure_archived(&self, segments: &[Segment], mut lines: Vec<Line>) -> Result<()> {
        let is_wanted = |segment: &&Segment| {
            segment.seqs().is_some_and(|seqs| lines.iter().any(|line| seqs.contains(&line.seq)))
        };
        let mut found = HashSet::new();
        for segment in segments.iter().filter(is_wanted) {
            let text = self.text(ENTRIES, segment).await?;
            // A damaged object cannot be extracted, so none of its lines count.
            if segment.matches(&text) {
                let salts = self.text(SALTS, segment).await?;
                found.extend(split(&text).chain(split(&salts)).map(Digest::of));
            }
        }
        let is_missing = |text: &Vec<u8>| !found.contains(&Digest::of(text));
        lines.retain(|line| is_missing(&line.bundle) || line.salts.iter().any(is_missing));
        self.put(lines).await
    }

    /// Stores `lines` as one object, and reads it back.
    async fn put(&self, lines: Vec<Line>) -> Result<()> {
        let Some((first, last)) = lines.first().zip(lines.last()) else { return Ok(()) };
        let seqs = first.seq..=last.seq;
        let (bundles, salts): (Vec<_>, Vec<_>) =
            lines.into_iter().map(|line| (line.bundle, line.salts.unwrap_or_default())).unzip();
        let bundles = join(bundles);
        let segment = Segment::new(seqs, &bundles);
        for (folder, text) in [(SALTS, join(salts)), (ENTRIES, bundles)] {
            if text.is_empty() {
                continue;
            }
            let (name, hash) = (format!("{folder}/{}", segment.0), Digest::of(&text));
            self.0.put(&name, text).await?;
            if self.0.get(&name).await?.map(Digest::of) != Some(hash) {
                return Err(Error::Unusable(format!(
                    "{} does not give {name} back as it was put",
                    self.0
                )));
            }
        }
        Ok(())
    }

    async fn text(&self, folder: &str, segment: &Segment) -> Result<Bytes> {
        Ok(self.0.get(&format!("{folder}/{}", segment.0)).await?.unwrap_or_default())
    }
}

/// The lines of `text`, each with its newline.
fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// A lone line may be large, so it is not copied.
fn join(mut lines: Vec<Vec<u8>>) -> Vec<u8> {
    if lines.len() == 1 { lines.remove(0) } else { lines.concat() }
}

/// The lines of logged entries.
async fn lines(store: &Database, entries: Vec<Entry>) -> Result<Vec<Line>> {
    let seqs: Vec<_> = entries.iter().map(|entry| entry.seq).collect();
    let read = move |tx: &mut _| seqs.into_iter().map(|seq| entries::salts(tx, seq)).collect();
    let salts: Vec<_> = store.reader.read(read).await?;
    let write = |json: &Json| json.to_exact() + "\n";
    let line = |(entry, salts): (Entry, Option<String>)| {
        let salts = salts.map(|text| Json::parse(&text).unwrap_or_else(|_| text.into()));
        let file = salts.map(|salts| object! { "receiptId": entry.summary.id, "salts": salts });
        let salts = file.map(|file| write(&file.into()).into_bytes());
        Some(Line { seq: entry.seq, bundle: entry.into_bundle()?.into_text(write), salts })
    };
    Ok(entries.into_iter().zip(salts).filter_map(line).collect())
}

impl From<BucketError> for Error {
    fn from(error: BucketError) -> Self {
        Self::Unusable(error.to_string())
    }
}
