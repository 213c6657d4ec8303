//! Stores the envelopes of entries.
//!
//! The entries of one commit resemble each other, so they are packed together, as a row of
//! `body_batches` under the number of the first. It has two fields for each entry: the payload, and the
//! rest of the envelope. The entry's row of `bodies` then has an empty `envelope`, and its `payload`
//! holds that number (8 bytes), the entry's position (1 byte) and its size (4 bytes), all big-endian.
//!
//! The first release kept the payload and the rest of the envelope in those two columns.

use std::collections::{BTreeMap, BTreeSet};

use custody_evidence::Envelope;
use custody_sql::{Command, Decode, Error, Result, Row, Tx, values};

use super::entries::NewEntry;
use crate::packing::{Lifetime, Packer, Unpacker};
use crate::{Seq, SharedTexts};

/// Reading one entry unpacks its whole batch, so a batch takes no further entry beyond these limits.
const MAX_BATCH_ENTRIES: usize = 32;
/// A grant counts only once towards this one.
const MAX_BATCH_BYTES: usize = 96 << 10;
/// How many batches are read in one query.
const BATCHES_PER_QUERY: usize = 48;

/// A payload, and the rest of its envelope.
pub(crate) type Parts = [Vec<u8>; 2];

/// Undoes [`Envelope::split`].
pub(crate) fn join_envelope([payload, rest]: Parts) -> Result<Envelope> {
    let joined = Envelope::join(payload, &String::from_utf8_lossy(&rest));
    joined.map_err(|error| Error::Damaged(error.to_string()))
}

/// The columns `payload` and `envelope` of `bodies`.
pub(crate) enum Body {
    Packed { batch: Seq, position: usize, size: u64 },
    Plain(Parts),
}

impl Decode for Body {
    fn decode(row: &mut Row) -> Result<Self> {
        let (payload, rest): (Vec<u8>, String) = row.read()?;
        Ok(match payload.split_first_chunk() {
            Some((batch, &[position, a, b, c, d])) if rest.is_empty() => Self::Packed {
                batch: u64::from_be_bytes(*batch),
                position: position.into(),
                size: u32::from_be_bytes([a, b, c, d]).into(),
            },
            _ => Self::Plain([payload, rest.into_bytes()]),
        })
    }
}

impl Body {
    /// How many bytes its payload has.
    pub fn size(&self) -> u64 {
        match self {
            Self::Packed { size, .. } => *size,
            Self::Plain([payload, _]) => payload.len() as u64,
        }
    }
}

/// The bytes that follow the batch's number in the `payload` of `entry`.
pub(crate) fn locator(position: usize, entry: &NewEntry) -> Vec<u8> {
    [&[position as u8][..], &(entry.parts()[0].len() as u32).to_be_bytes()].concat()
}

/// Packs as many of `entries` as make a batch, and returns how many that is.
pub(crate) fn pack_first(packer: &mut Packer, entries: &[&NewEntry]) -> (usize, Vec<u8>) {
    let (mut shared, mut fields, mut bytes) = (Vec::<&SharedTexts>::new(), Vec::new(), 0);
    for entry in entries.iter().take(MAX_BATCH_ENTRIES) {
        let is_known = shared.iter().any(|texts| texts.has_same_grant(&entry.shared));
        bytes += entry.size().saturating_sub(if is_known { entry.shared.grant_size() } else { 0 });
        if bytes > MAX_BATCH_BYTES && !fields.is_empty() {
            break;
        }
        shared.push(&entry.shared);
        fields.extend(entry.parts());
    }
    (shared.len(), packer.pack(&fields, &shared, Lifetime::Permanent))
}

/// Gives `each` the parts of `bodies`, with their positions, in any order.
pub(crate) fn read(
    tx: &mut Tx,
    unpacker: &mut Unpacker,
    bodies: impl Iterator<Item = Body>,
    mut each: impl FnMut(usize, Result<Parts>),
) -> Result<()> {
    let mut wanted = BTreeMap::<Seq, Vec<(usize, usize)>>::new();
    for (index, body) in bodies.enumerate() {
        match body {
            Body::Packed { batch, position, .. } => {
                wanted.entry(batch).or_default().push((index, position))
            }
            Body::Plain(parts) => each(index, Ok(parts)),
        }
    }
    let missing = || Error::Damaged("its body is missing".into());
    for batches in Vec::from_iter(wanted.keys().copied()).chunks(BATCHES_PER_QUERY) {
        for (batch, packed) in fetch(tx, unpacker, batches)? {
            let mut fields = unpacker.unpack(&packed);
            for (index, position) in wanted.remove(&batch).unwrap_or_default() {
                let parts = match &mut fields {
                    Ok(fields) => take(fields, position).ok_or_else(missing),
                    Err(error) => Err(Error::Damaged(error.to_string())),
                };
                each(index, parts);
            }
        }
    }
    wanted.into_values().flatten().for_each(|(index, _)| each(index, Err(missing())));
    Ok(())
}

/// Removes the bodies of these entries, and packs what is left of their batches again.
pub(crate) fn remove(tx: &mut Tx, packer: &mut Packer, seqs: &BTreeSet<Seq>) -> Result<()> {
    let keys = || seqs.iter().map(|seq| values![*seq]);
    let (mut removed, mut unpacker) = (BTreeMap::<Seq, Vec<usize>>::new(), Unpacker::default());
    let select = "SELECT payload, envelope FROM bodies WHERE {keys} AND envelope = ''";
    for body in tx.find(select, &["seq"], keys())? {
        if let Body::Packed { batch, position, .. } = body {
            removed.entry(batch).or_default().push(position);
        }
    }
    tx.queue(Command::matching("DELETE FROM bodies WHERE {keys}", &["seq"], keys()))?;
    let mut emptied = Vec::new();
    for batches in Vec::from_iter(removed.keys().copied()).chunks(BATCHES_PER_QUERY) {
        for (batch, old) in fetch(tx, &mut unpacker, batches)? {
            let mut fields = unpacker.unpack(&old)?;
            removed[&batch].iter().for_each(|position| drop(take(&mut fields, *position)));
            if fields.iter().all(Vec::is_empty) {
                emptied.push(values![batch]);
                continue;
            }
            let fields: Vec<_> = fields.iter().map(Vec::as_slice).collect();
            let new = packer.pack(&fields, &[&unpacker.texts_of(&old)?], Lifetime::Permanent);
            let update = "UPDATE body_batches SET packed = $3 WHERE first = $1 AND packed = $2";
            tx.require(update, &values![batch, old, new])?;
        }
    }
    tx.queue(Command::matching("DELETE FROM body_batches WHERE {keys}", &["first"], emptied))?;
    Ok(())
}

/// Reads batches, and has `unpacker` fetch their shared texts.
fn fetch(tx: &mut Tx, unpacker: &mut Unpacker, batches: &[Seq]) -> Result<Vec<(Seq, Vec<u8>)>> {
    let select = "SELECT first, packed FROM body_batches WHERE {keys}";
    let rows: Vec<(Seq, Vec<u8>)> =
        tx.find(select, &["first"], batches.iter().map(|it| values![*it]))?;
    unpacker.fetch_texts(tx, rows.iter().map(|(_, packed)| &packed[..])).map(|()| rows)
}

/// Takes an entry's parts out of the `fields` of its batch.
fn take(fields: &mut [Vec<u8>], position: usize) -> Option<Parts> {
    let parts = fields.as_chunks_mut().0.get_mut(position)?;
    Some(std::mem::take(parts))
}
