//! An index of the customers, transactions, callers and sessions that receipts name.
//!
//! A *posting* is four bytes: 22 bits of a name's hash, and the 10 bits of an entry's position in its
//! chunk. Four more bits of the hash choose one of 16 buckets, and each chunk has a row of postings
//! for each bucket. So indexing only appends, and a search reads a sixteenth of the index. Among a
//! million entries, it then opens next to none that do not match.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::ops::RangeInclusive;

use custody_evidence::Json;
use custody_evidence::receipt::{Identifiers, Predicate, field};
use custody_sql::{Command, Result, Tx, values};

use super::bodies::{self, Body};
use super::{PageBudget, chunks};
use crate::packing::Unpacker;
use crate::{Kind, Mention, Seq};

const POSITION_BITS: u32 = 10;
const BUCKETS: u64 = 16;
/// This bucket holds the receipts that were not read, or not whole. They may name anything.
const UNREAD: u64 = BUCKETS;
/// Parsing a larger receipt could take much memory, so it is left unread.
const MAX_READ_BYTES: u64 = 256 << 10;
const MAX_MENTIONS_PER_ENTRY: usize = 1024;

/// The postings of one chunk, by bucket.
#[derive(Default)]
pub(crate) struct Postings(BTreeMap<u64, Vec<u8>>);

impl Postings {
    /// Reads the receipts of a complete chunk.
    pub fn read(tx: &mut Tx, chunk: u64) -> Result<Self> {
        let (first, last) = chunks::span(chunk).into_inner();
        let select = "SELECT e.seq, CAST(octet_length(payload) AS BIGINT)
                      FROM entries e JOIN bodies b ON b.seq = e.seq
                      WHERE e.seq BETWEEN $1 AND $2 AND kind = $3 ORDER BY e.seq";
        let sizes: Vec<(Seq, u64)> = tx.all(select, &values![first, last, Kind::Receipt])?;
        let mut unread: BTreeSet<_> = sizes.iter().map(|(seq, _)| *seq).collect();
        let mut small = sizes.into_iter().filter(|(_, size)| *size <= MAX_READ_BYTES).peekable();
        let (mut postings, mut unpacker) = (Self::default(), Unpacker::default());
        while small.peek().is_some() {
            let mut budget = PageBudget::default();
            let page: Vec<_> = iter::from_fn(|| small.next_if(|it| budget.try_add(it.1))).collect();
            let (seqs, bodies) = small_bodies(tx, &page)?;
            bodies::read(tx, &mut unpacker, bodies.into_iter(), |index, parts| {
                if let Some(mentions) = parts.ok().and_then(|[payload, _]| mentions_in(&payload)) {
                    unread.remove(&seqs[index]);
                    mentions.iter().for_each(|mention| postings.add(seqs[index], key(mention)));
                }
            })?;
        }
        unread.into_iter().for_each(|seq| postings.add(seq, (UNREAD, 0)));
        Ok(postings)
    }

    fn add(&mut self, seq: Seq, (bucket, hash): (u64, u32)) {
        let posting = hash << POSITION_BITS | (seq % (1 << POSITION_BITS)) as u32;
        self.0.entry(bucket).or_default().extend(posting.to_le_bytes());
    }

    pub fn insert(&self, tx: &mut Tx, chunk: u64) -> Result<()> {
        let rows = self.0.iter().map(|(bucket, postings)| values![*bucket, chunk, &postings[..]]);
        tx.queue(Command::rows("INSERT INTO mentions VALUES {rows} ON CONFLICT DO NOTHING", rows))?;
        Ok(())
    }
}

/// The bodies of the entries of `page` that are not too large to parse, and their numbers.
fn small_bodies(tx: &mut Tx, page: &[(Seq, u64)]) -> Result<(Vec<Seq>, Vec<Body>)> {
    let select = "SELECT seq, payload, envelope FROM bodies WHERE {keys}";
    let rows = tx.find::<(Seq, Body), _>(select, &["seq"], page.iter().map(|it| values![it.0]))?;
    Ok(rows.into_iter().filter(|(_, body)| body.size() <= MAX_READ_BYTES).unzip())
}

/// All that a receipt names, or `None` if that is not known.
fn mentions_in(payload: &[u8]) -> Option<Vec<Mention>> {
    let statement = Json::parse(payload).ok()?;
    let predicate = Predicate::of(&statement);
    let Identifiers { transactions, customers, partial } = Identifiers::of(predicate);
    let mut mentions: Vec<_> = transactions.into_iter().map(Mention::Transaction).collect();
    mentions.extend(customers.into_iter().map(Mention::Customer));
    mentions.extend(predicate.get(field::CALLER_ID).map(|id| Mention::Caller(id.into())));
    mentions.extend(predicate.get(field::SESSION_ID).map(|id| Mention::Session(id.into())));
    (!partial && mentions.len() <= MAX_MENTIONS_PER_ENTRY).then_some(mentions)
}

/// The bucket and the hash of a name. They are part of the stored format.
fn key(mention: &Mention) -> (u64, u32) {
    let (tag, name) = match mention {
        Mention::Transaction(name) => (b'T', name),
        Mention::Customer(name) => (b'C', name),
        Mention::Caller(name) => (b'U', name),
        Mention::Session(name) => (b'S', name),
    };
    let term = chunks::term(tag, name.as_bytes());
    (term % BUCKETS, (term >> (32 + POSITION_BITS)) as u32)
}

/// The entries of the indexed chunks in `range` that may name `mention`.
pub(crate) fn candidates(
    tx: &mut Tx,
    mention: &Mention,
    range: RangeInclusive<u64>,
) -> Result<BTreeSet<Seq>> {
    let ((bucket, hash), mut seqs) = (key(mention), BTreeSet::new());
    let select = "SELECT bucket, chunk, postings FROM mentions
                  WHERE bucket IN ($1, $2) AND chunk BETWEEN $3 AND $4";
    tx.for_each(select, &values![bucket, UNREAD, *range.start(), *range.end()], |mut row| {
        let (bucket, chunk, postings): (u64, u64, Vec<u8>) = row.read()?;
        let found = decode(&postings).filter(|it| bucket == UNREAD || it >> POSITION_BITS == hash);
        seqs.extend(found.map(|posting| entry_of(chunk, posting)));
        Ok::<_, custody_sql::Error>(())
    })?;
    Ok(seqs)
}

/// Deletes the postings of the entries that have been `removed` from `chunks`. They would let whoever
/// guesses a name confirm that it was there.
pub(crate) fn remove(tx: &mut Tx, chunks: &BTreeSet<u64>, removed: &BTreeSet<Seq>) -> Result<()> {
    let buckets: Vec<_> = (0..=UNREAD).map(|bucket| bucket.to_string()).collect();
    let select = format!(
        "SELECT bucket, chunk, postings FROM mentions WHERE bucket IN ({}) AND {{keys}}",
        buckets.join(", ")
    );
    let keys = chunks.iter().map(|chunk| values![*chunk]);
    for (bucket, chunk, old) in tx.find::<(u64, u64, Vec<u8>), _>(&select, &["chunk"], keys)? {
        let kept = decode(&old).filter(|posting| !removed.contains(&entry_of(chunk, *posting)));
        let new: Vec<_> = kept.flat_map(u32::to_le_bytes).collect();
        let row = "bucket = $1 AND chunk = $2 AND postings = $3";
        if new.is_empty() {
            tx.require(&format!("DELETE FROM mentions WHERE {row}"), &values![bucket, chunk, old])?;
        } else if new != old {
            let update = format!("UPDATE mentions SET postings = $4 WHERE {row}");
            tx.require(&update, &values![bucket, chunk, old, new])?;
        }
    }
    Ok(())
}

fn decode(postings: &[u8]) -> impl Iterator<Item = u32> {
    postings.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

fn entry_of(chunk: u64, posting: u32) -> Seq {
    chunks::span(chunk).start() + u64::from(posting) % (1 << POSITION_BITS)
}
