//! Reads entries back with their proofs, in pages of bounded size.

use custody_evidence::Envelope;
use custody_evidence::receipt::Summary;
use custody_sql::{Decode, Error, Result, Row, Tx, Value, values};

use super::PageBudget;
use super::proofs::{ProofReader, StoredProof};
use crate::packing::{self, Unpacker};
use crate::{Entry, Kind, Seq};

pub(crate) fn get(tx: &mut Tx, seq: Seq) -> Result<Option<Entry>> {
    let mut loader = EntryLoader::default();
    loader.add(tx, "WHERE e.seq = $1", &values![seq], 1)?;
    Ok(loader.entries.pop())
}

pub(crate) fn leaves(tx: &mut Tx, from: u64, limit: usize) -> Result<Vec<Entry>> {
    let mut loader = EntryLoader::default();
    loader.add(tx, "WHERE p.leaf_index >= $1 ORDER BY p.leaf_index", &values![from], limit)?;
    Ok(loader.entries)
}

/// The columns `payload` and `envelope` of `bodies`.
pub(crate) enum Body {
    Packed(Vec<u8>),
    /// As the first release stored it: the payload, and the rest of the envelope.
    Plain(Vec<u8>, String),
}

impl Decode for Body {
    fn decode(row: &mut Row) -> Result<Self> {
        let (payload, rest): (_, String) = row.read()?;
        Ok(if rest.is_empty() { Self::Packed(payload) } else { Self::Plain(payload, rest) })
    }
}

impl Body {
    pub fn packed(&self) -> Option<&[u8]> {
        if let Self::Packed(value) = self { Some(value) } else { None }
    }

    /// About how many bytes its payload has.
    pub fn size(&self) -> Result<u64> {
        match self {
            Self::Packed(value) => packing::unpacked_size(value),
            Self::Plain(payload, _) => Ok(payload.len() as u64),
        }
    }

    /// The payload, and the rest of the envelope.
    pub fn unpack(self, unpacker: &mut Unpacker) -> Result<[Vec<u8>; 2]> {
        match self {
            Self::Packed(value) => unpacker.unpack_exactly(&value),
            Self::Plain(payload, rest) => Ok([payload, rest.into_bytes()]),
        }
    }
}

/// Undoes [`Envelope::split`].
pub(crate) fn join_envelope([payload, rest]: [Vec<u8>; 2]) -> Result<Envelope> {
    let joined = Envelope::join(payload, &String::from_utf8_lossy(&rest));
    joined.map_err(|error| Error::Damaged(error.to_string()))
}

struct StoredEntry {
    seq: Seq,
    kind: Kind,
    summary: Summary,
    body: Body,
    proof: Option<StoredProof>,
}

impl Decode for StoredEntry {
    fn decode(row: &mut Row) -> Result<Self> {
        let (seq, kind, summary, body, proof) = row.read()?;
        Ok(Self { seq, kind, summary, body, proof })
    }
}

/// Collects a page of entries of bounded size. Entries that were logged together share one tree head.
#[derive(Default)]
pub(crate) struct EntryLoader {
    pub entries: Vec<Entry>,
    budget: PageBudget,
    unpacker: Unpacker,
    proofs: ProofReader,
}

impl EntryLoader {
    /// Adds those that fit of the first `limit` entries that `clause` selects, from the entries `e`
    /// and their proofs `p`.
    pub fn add(
        &mut self,
        tx: &mut Tx,
        clause: &str,
        params: &[Value<'_>],
        limit: usize,
    ) -> Result<()> {
        let (mut stored, is_cut) = read(tx, clause, params, limit)?;
        // A damaged body takes no room, and is reported below with its number.
        let fits = |entry: &&StoredEntry| self.budget.try_add(entry.body.size().unwrap_or(0));
        stored.truncate(stored.iter().take_while(fits).count());
        if is_cut {
            self.budget.fill();
        }
        self.unpacker.fetch_texts(tx, stored.iter().filter_map(|entry| entry.body.packed()))?;
        self.proofs.fetch(tx, stored.iter().filter_map(|entry| entry.proof.as_ref()))?;
        for entry in stored {
            let seq = entry.seq;
            let named = |error| Error::Damaged(format!("entry {seq}: {error}"));
            let entry = self.unpack(entry).map_err(named)?;
            self.entries.push(entry);
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.budget.is_full()
    }

    fn unpack(&mut self, stored: StoredEntry) -> Result<Entry> {
        let StoredEntry { seq, kind, summary, body, proof } = stored;
        let envelope = join_envelope(body.unpack(&mut self.unpacker)?)?;
        let proof = proof.map(|it| self.proofs.read(it, &mut self.unpacker)).transpose()?;
        Ok(Entry { seq, kind, summary, envelope, proof })
    }
}

/// Reads a page of rows, and says whether some were left out for their size.
fn read(
    tx: &mut Tx,
    clause: &str,
    params: &[Value<'_>],
    limit: usize,
) -> Result<(Vec<StoredEntry>, bool)> {
    let from = format!(
        "FROM entries e JOIN bodies b ON b.seq = e.seq LEFT JOIN proofs p ON p.seq = e.seq
         LEFT JOIN heads h ON h.head = p.head {clause} LIMIT ${}",
        params.len() + 1
    );
    let limited_to = |limit: usize| [params, &values![limit]].concat();
    let (mut budget, mut count) = (PageBudget::default(), limit);
    // The sizes come first, because Postgres sends every row that a query asks for.
    if limit > 1 {
        let sql = format!("SELECT CAST(octet_length(payload) AS BIGINT) {from}");
        let sizes = tx.all(&sql, &limited_to(limit))?;
        count = sizes.into_iter().take_while(|size| budget.try_add(*size)).count();
    }
    if count == 0 {
        return Ok((Vec::new(), false));
    }
    let sql = format!(
        "SELECT e.seq, kind, id, time, agent, principal, tool, status, payload, b.envelope,
                p.head, leaf_index, hashes, tree_size, h.envelope {from}"
    );
    Ok((tx.all(&sql, &limited_to(count))?, budget.is_full()))
}
