//! A search index of Bloom filters. Ordinary indexes would each cost every call a random write.
//!
//! Entries come in chunks of 1,024. Soon after a chunk is complete it gets a row with its span of time
//! and a Bloom filter of the fields of its summaries. A search reads those rows, about a
//! thousand for a million entries, and opens only the chunks that may match.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use custody_evidence::receipt::{Status, Summary};
use custody_evidence::{Digest, Time};
use custody_sql::{Result, Tx, values};
use uuid::Uuid;

use super::mentions::{self, Postings};
use crate::{Filter, Kind, Seq};

const CHUNK_ENTRIES: u64 = 1024;
/// These give about one false match in 300. Like the hashing, they are part of the stored format.
const BITS_PER_TERM: usize = 12;
const PROBES: u64 = 6;

/// The chunk that holds an entry.
pub(crate) fn of(seq: Seq) -> u64 {
    seq / CHUNK_ENTRIES
}

/// The entries of a chunk.
pub(crate) fn span(chunk: u64) -> RangeInclusive<Seq> {
    chunk * CHUNK_ENTRIES..=chunk * CHUNK_ENTRIES + (CHUNK_ENTRIES - 1)
}

/// What the indexes hold of one chunk.
pub(crate) struct ChunkIndex {
    chunk: u64,
    /// Its earliest and its latest time, unless it has no entries.
    times: Option<(Time, Time)>,
    bloom: Vec<u8>,
    postings: Postings,
}

impl ChunkIndex {
    /// Reads a chunk that is complete.
    pub fn read(tx: &mut Tx, chunk: u64) -> Result<Self> {
        let (first, last) = span(chunk).into_inner();
        let entries: Vec<(Kind, Summary)> = tx.all(
            "SELECT kind, id, time, agent, principal, tool, status FROM entries
             WHERE seq BETWEEN $1 AND $2",
            &values![first, last],
        )?;
        let times = entries.iter().map(|(_, summary)| summary.time);
        let (times, bloom) = (times.clone().min().zip(times.max()), bloom(&terms(&entries)));
        Ok(Self { chunk, times, bloom, postings: Postings::read(tx, chunk)? })
    }

    pub fn insert(&self, tx: &mut Tx) -> Result<()> {
        let Some((earliest, latest)) = self.times else { return Ok(()) };
        let insert = "INSERT INTO chunks VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        tx.write(insert, &values![self.chunk, earliest, latest, &self.bloom[..]])?;
        self.postings.insert(tx, self.chunk)
    }
}

/// Takes entries that have been removed out of the indexes, as far as those allow.
pub(crate) fn remove(tx: &mut Tx, removed: &BTreeSet<Seq>) -> Result<()> {
    let chunks: BTreeSet<_> = removed.iter().copied().map(of).collect();
    for &chunk in &chunks {
        tx.write(
            "DELETE FROM chunks WHERE chunk = $1
             AND NOT EXISTS (SELECT 1 FROM entries WHERE seq BETWEEN $2 AND $3)",
            &values![chunk, *span(chunk).start(), *span(chunk).end()],
        )?;
    }
    mentions::remove(tx, &chunks, removed)
}

/// Those of the complete chunks in `range` that may hold a match, in ascending order.
pub(crate) fn matching(
    tx: &mut Tx,
    filter: &Filter,
    range: RangeInclusive<u64>,
) -> Result<Vec<u64>> {
    let from = filter.from.map_or(i64::MIN, |time| time.millis());
    let to = filter.to.map_or(i64::MAX, |time| time.millis());
    let chunks: Vec<(u64, Vec<u8>)> = tx.all(
        "SELECT chunk, terms FROM chunks
         WHERE chunk BETWEEN $1 AND $2 AND latest >= $3 AND earliest <= $4 ORDER BY chunk",
        &values![*range.start(), *range.end(), from, to],
    )?;
    let wanted = wanted(filter);
    let may_match = |bloom: &[u8]| {
        let mut bits = wanted.iter().flat_map(|term| bits(*term, bloom.len()));
        bits.all(|(byte, bit)| bloom.get(byte).is_none_or(|byte| byte & bit != 0))
    };
    Ok(chunks.into_iter().filter(|(_, bloom)| may_match(bloom)).map(|(chunk, _)| chunk).collect())
}

/// The terms are each id, each kind, and each combination of the other fields as the sum of their
/// terms. Combinations matter because a common agent and a common tool may never occur together.
fn terms(entries: &[(Kind, Summary)]) -> HashSet<u64> {
    let mut terms: HashSet<_> = entries.iter().map(|(_, summary)| id_term(summary.id)).collect();
    let distinct: HashSet<_> = entries
        .iter()
        .map(|(kind, s)| (*kind, &s.agent, &s.principal, &s.tool, s.status))
        .collect();
    for (kind, agent, principal, tool, status) in distinct {
        terms.insert(kind_term(kind));
        let mut sums = vec![0u64];
        for term in field_terms([Some(agent), Some(principal), Some(tool)], status) {
            let more: Vec<_> = sums.iter().map(|sum| sum.wrapping_add(term)).collect();
            sums.extend(more);
        }
        terms.extend(sums);
    }
    terms
}

fn wanted(filter: &Filter) -> Vec<u64> {
    let names = [&filter.agent, &filter.principal, &filter.tool].map(Option::as_ref);
    let fields = field_terms(names, filter.status).reduce(u64::wrapping_add);
    [filter.id.map(id_term), filter.kind.map(kind_term), fields].into_iter().flatten().collect()
}

fn field_terms(names: [Option<&String>; 3], status: Option<Status>) -> impl Iterator<Item = u64> {
    let texts = names.into_iter().map(|name| name.map(String::as_str));
    let tagged = b"apts".iter().zip(texts.chain([status.map(Status::as_str)]));
    tagged.filter_map(|(tag, text)| Some(term(*tag, text?.as_bytes())))
}

fn id_term(id: Uuid) -> u64 {
    term(b'i', id.as_bytes())
}

fn kind_term(kind: Kind) -> u64 {
    term(b'k', &[kind as u8])
}

pub(crate) fn term(tag: u8, bytes: &[u8]) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = Digest::of_parts(&[&[tag], bytes]).0;
    u64::from_be_bytes([a, b, c, d, e, f, g, h])
}

fn bloom(terms: &HashSet<u64>) -> Vec<u8> {
    let size = (terms.len() * BITS_PER_TERM).div_ceil(8);
    let mut bloom = vec![0; size];
    for (byte, bit) in terms.iter().flat_map(|term| bits(*term, size)) {
        bloom[byte] |= bit;
    }
    bloom
}

/// The bits that stand for `term` in a filter of `size` bytes, each as a byte and a mask.
fn bits(term: u64, size: usize) -> impl Iterator<Item = (usize, u8)> {
    let (start, step) = (term >> 32, term & 0xffff_ffff);
    let count = (size as u64 * 8).max(1);
    (0..PROBES).map(move |n| (start + n * step) % count).map(|at| (at as usize / 8, 1 << (at % 8)))
}
