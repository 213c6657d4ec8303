//! Names the objects of an archive, and builds new ones.

use std::fmt;
use std::io;
use std::ops::RangeInclusive;

use bytes::Bytes;
use custody_evidence::Digest;
use custody_evidence::receipt::Bundle;

use super::format::{Decoder, Encoder};
use crate::{Error, Result, Seq};

/// The salts' format has not changed, and buckets' policies keep readers out of this very folder.
const SALTS: &str = "v1/salts";
/// An object takes no further page once it has this many entries, or this many bytes of salts.
const FULL_ENTRIES: usize = 10_000;
const FULL_SALTS_BYTES: usize = 4 << 20;

/// The format of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Version {
    /// One bundle on each line. It is only read.
    V1,
    /// See [`super::format`].
    V2,
}

impl Version {
    pub const ALL: [Self; 2] = [Self::V1, Self::V2];

    pub fn folder(self) -> &'static str {
        match self {
            Self::V1 => "v1/entries",
            Self::V2 => "v2/entries",
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::V1 => "jsonl",
            Self::V2 => "zst",
        }
    }
}

/// One object with entries. It displays as its name in the bucket.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Segment {
    /// The name without its folder.
    pub(super) file: String,
    pub(super) version: Version,
}

/// The bundles of one object, in order. Stop at the first error.
pub type Bundles = Box<dyn Iterator<Item = Result<Bundle>> + Send>;

impl Segment {
    fn named_after(seqs: RangeInclusive<Seq>, object: &[u8], version: Version) -> Self {
        let ((first, last), hash) = (seqs.into_inner(), Digest::of(object).short());
        Self { file: format!("{first:020}-{last:020}-{hash}.{}", version.extension()), version }
    }

    pub(super) fn seqs(&self) -> Option<RangeInclusive<Seq>> {
        let mut numbers = self.file.split('-').map(str::parse);
        Some(numbers.next()?.ok()?..=numbers.next()?.ok()?)
    }

    /// The name of the object with the salts of its receipts.
    pub(super) fn salts_name(&self) -> String {
        format!("{SALTS}/{}.jsonl", self.file.split('.').next().unwrap_or_default())
    }

    /// Reads `object`, if that is what this segment was named after.
    pub(super) fn decode(&self, mut object: Bytes) -> Result<Bundles> {
        let name = self.to_string();
        if self.seqs().is_none_or(|seqs| Self::named_after(seqs, &object, self.version) != *self) {
            return Err(Error::Unusable(format!("{name} is not as it was archived")));
        }
        let unreadable = move |error| Error::Unusable(format!("cannot read {name}: {error}"));
        if self.version == Version::V1 {
            let lines = std::iter::from_fn(move || {
                let length = super::lines(&object).next()?.len();
                Some(Bundle::parse(object.split_to(length)).map_err(io::Error::other))
            });
            return Ok(Box::new(lines.map(move |bundle| bundle.map_err(&unreadable))));
        }
        let mut decoder = Decoder::new(object).map_err(&unreadable)?;
        Ok(Box::new(std::iter::from_fn(move || decoder.read().map_err(&unreadable).transpose())))
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.version.folder(), self.file)
    }
}

/// What the archive holds of one entry.
pub(super) struct Item {
    pub seq: Seq,
    pub bundle: Bundle,
    /// A line of the salts' object, with its newline.
    pub salts: Option<String>,
}

/// A segment to which pages are being added. Its methods block.
pub(super) struct NewSegment {
    encoder: Encoder,
    salts: String,
    pub seqs: Vec<Seq>,
}

impl NewSegment {
    pub fn new() -> Result<Self> {
        let encoder = Encoder::new().map_err(cannot_compress)?;
        Ok(Self { encoder, salts: String::new(), seqs: Vec::new() })
    }

    pub fn with(mut self, page: Vec<Item>) -> Result<Self> {
        self.seqs.extend(page.iter().map(|item| item.seq));
        self.salts.extend(page.iter().filter_map(|item| item.salts.as_deref()));
        let bundles = page.into_iter().map(|item| item.bundle).collect();
        self.encoder.add(bundles).map_err(cannot_compress)?;
        Ok(self)
    }

    pub fn is_full(&self) -> bool {
        self.encoder.is_full()
            || self.seqs.len() >= FULL_ENTRIES
            || self.salts.len() >= FULL_SALTS_BYTES
    }

    /// The name, the object with the entries, and the one with the salts. `None` if it is empty.
    pub fn finish(self) -> Result<Option<(Segment, Vec<u8>, String)>> {
        let Some((first, last)) = self.seqs.first().zip(self.seqs.last()) else { return Ok(None) };
        let object = self.encoder.finish().map_err(cannot_compress)?;
        Ok(Some((Segment::named_after(*first..=*last, &object, Version::V2), object, self.salts)))
    }
}

fn cannot_compress(error: io::Error) -> Error {
    Error::Unusable(format!("cannot compress entries for the archive: {error}"))
}
