//! A copy of a store's logged entries in a bucket, and retention on the strength of it.
//!
//! An object `v1/entries/<first>-<last>-<hash>.jsonl` holds one bundle a line. It is named by its
//! content and never changed, so a bucket may lock its objects and replicas may race. The salts of its
//! receipts, which readers of evidence must not see, are under the same name in `v1/salts/`.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Json, Time, object};
use custody_plumbing::objects::{Bucket, BucketError};
use uuid::Uuid;

use super::{Pruned, Pruner};
use crate::sql::Mode;
use crate::tables::{entries, marks};
use crate::{Database, Entry, Error, Filter, Order, Query, Records, Result, Seq};

const ENTRIES: &str = "v1/entries";
const SALTS: &str = "v1/salts";
/// The most entries in one object.
const SEGMENT: usize = 2000;

/// The archive of one store.
pub struct Archive(pub Bucket);

/// One object's name, without its folder.
#[derive(Clone, Debug)]
pub struct Segment(String);

impl Segment {
    fn new(seqs: RangeInclusive<Seq>, text: &str) -> Self {
        Self(format!("{:020}-{:020}-{}.jsonl", seqs.start(), seqs.end(), Digest::of(text).short()))
    }

    fn seqs(&self) -> Option<RangeInclusive<Seq>> {
        let mut numbers = self.0.split('-').map(str::parse);
        Some(numbers.next()?.ok()?..=numbers.next()?.ok()?)
    }
}

impl Archive {
    /// Adds the entries that are new since the last time, up to the first that is not logged yet.
    /// Returns how many.
    pub async fn update(&self, store: &Database) -> Result<u64> {
        let mark = format!("{}{}", marks::ARCHIVED, self.0);
        let mut added = 0;
        loop {
            let name = mark.clone();
            let cursor = store.reader.read(move |tx| marks::get(tx, &name)).await?;
            let query = Query {
                filter: Filter::default(),
                order: Order::OldestFirst,
                cursor,
                limit: SEGMENT,
            };
            let page = store.page(&query).await?;
            let logged: Vec<_> =
                page.entries.iter().take_while(|entry| entry.proof.is_some()).collect();
            let Some(last) = logged.last().map(|entry| entry.seq) else { return Ok(added) };
            self.put(store, &logged).await?;
            added += logged.len() as u64;
            let name = mark.clone();
            store
                .writer
                .transact(Mode::Unsynced, move |tx, _| marks::raise(tx, &name, last))
                .await?;
            if !page.more {
                return Ok(added);
            }
        }
    }

    /// Prunes the calls that arrived before `time`, each only after it has just been read back from
    /// the bucket. One that is missing or damaged there is put there again first. `gone` hears of each.
    pub async fn retain(
        &self,
        pruner: &Pruner<'_>,
        time: Time,
        mut gone: impl FnMut(Uuid) -> Result<()>,
    ) -> Result<Pruned> {
        let (mut pruned, mut query) = (Pruned::default(), Pruner::older_than(time));
        let mut segments = None;
        loop {
            let mut page = pruner.store.page(&query).await?;
            page.entries.retain(|entry| entry.kind.is_of_a_call() && entry.proof.is_some());
            if !page.entries.is_empty() {
                if segments.is_none() {
                    segments = Some(self.segments().await?);
                }
                self.secure(pruner.store, segments.as_deref().unwrap_or_default(), &page.entries)
                    .await?;
                pruner.remove(&page.entries, &mut pruned).await?;
                let ids = page.entries.iter().map(|entry| entry.summary.id);
                ids.filter(|id| !pruned.kept.contains(id)).try_for_each(&mut gone)?;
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
        Ok(names
            .iter()
            .filter_map(|name| name.rsplit('/').next())
            .map(|name| Segment(name.into()))
            .collect())
    }

    /// The bundles in one object.
    pub async fn bundles(&self, segment: &Segment) -> Result<Vec<Bundle>> {
        let text = self.text(ENTRIES, segment).await?;
        let is_whole = segment.seqs().is_some_and(|seqs| Segment::new(seqs, &text).0 == segment.0);
        let bundles = text.lines().map(|line| Bundle::parse(line).ok()).collect::<Option<_>>();
        bundles.filter(|_| is_whole).ok_or_else(|| {
            Error::Unusable(format!("{ENTRIES}/{} is not as it was archived", segment.0))
        })
    }

    /// The salts files of the receipts in one object.
    pub async fn salts(&self, segment: &Segment) -> Result<Vec<Json>> {
        let text = self.text(SALTS, segment).await?;
        let damaged = |error| Error::Unusable(format!("{SALTS}/{}: {error}", segment.0));
        text.lines().map(|line| Json::parse(line).map_err(damaged)).collect()
    }

    /// Makes sure that the bucket gives back all of `entries`.
    async fn secure(
        &self,
        store: &Database,
        segments: &[Segment],
        entries: &[Entry],
    ) -> Result<()> {
        let is_wanted = |segment: &&Segment| {
            segment.seqs().is_some_and(|seqs| entries.iter().any(|entry| seqs.contains(&entry.seq)))
        };
        let mut found = HashSet::new();
        for segment in segments.iter().filter(is_wanted) {
            let text = self.text(ENTRIES, segment).await?;
            // A damaged object cannot be extracted, so none of its lines count.
            if segment.seqs().is_some_and(|seqs| Segment::new(seqs, &text).0 == segment.0) {
                found.extend(
                    text.lines().chain(self.text(SALTS, segment).await?.lines()).map(Digest::of),
                );
            }
        }
        let all: Vec<_> = entries.iter().collect();
        let lines = all.iter().zip(lines(store, &all).await?);
        let is_missing = |line: &String| !found.contains(&Digest::of(line));
        let missing =
            lines.filter(|(_, (bundle, salts))| is_missing(bundle) || salts.iter().any(is_missing));
        self.put(store, &missing.map(|(entry, _)| *entry).collect::<Vec<_>>()).await
    }

    /// Stores `entries` as one object, and reads it back.
    async fn put(&self, store: &Database, entries: &[&Entry]) -> Result<()> {
        let Some((first, last)) = entries.first().zip(entries.last()) else { return Ok(()) };
        let (mut bundles, mut all_salts) = (String::new(), String::new());
        for (bundle, salts) in lines(store, entries).await? {
            bundles.extend([&bundle, "\n"]);
            all_salts.extend(salts.iter().flat_map(|salts| [salts, "\n"]));
        }
        let segment = Segment::new(first.seq..=last.seq, &bundles);
        for (folder, text) in [(SALTS, all_salts), (ENTRIES, bundles)] {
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

    async fn text(&self, folder: &str, segment: &Segment) -> Result<String> {
        let bytes = self.0.get(&format!("{folder}/{}", segment.0)).await?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Each logged entry's line, and that of its salts.
async fn lines(store: &Database, entries: &[&Entry]) -> Result<Vec<(String, Option<String>)>> {
    let seqs: Vec<_> = entries.iter().map(|entry| entry.seq).collect();
    let read = move |tx: &mut _| seqs.into_iter().map(|seq| entries::salts(tx, seq)).collect();
    let salts: Vec<_> = store.reader.read(read).await?;
    let line = |(entry, salts): (&&Entry, Option<String>)| {
        let bundle = Entry::clone(entry).into_bundle().map(|bundle| bundle.to_json().to_exact());
        let salts = salts.map(|text| Json::parse(&text).unwrap_or_else(|_| text.into()));
        let file = salts.map(|salts| object! { "receiptId": entry.summary.id, "salts": salts });
        (bundle.unwrap_or_default(), file.map(|file| file.to_exact()))
    };
    Ok(entries.iter().zip(salts).map(line).collect())
}

impl From<BucketError> for Error {
    fn from(error: BucketError) -> Self {
        Self::Unusable(error.to_string())
    }
}
