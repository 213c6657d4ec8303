//! Writes signed statements, and reads them back with their proofs.

use std::collections::HashMap;
use std::sync::Arc;

use custody_evidence::head::Proof;
use custody_evidence::merkle::Inclusion;
use custody_evidence::receipt::Summary;
use custody_evidence::{Digest, Envelope, Time};
use custody_sql::{Decode, Error, Result, Row, Tx, Value, values};
use uuid::Uuid;

use super::{PageBudget, Tail, chunks, decode_enum};
use crate::{Entry, Kind, Receipt, Seq};

impl From<Kind> for Value<'_> {
    fn from(kind: Kind) -> Self {
        Self::Integer(kind as i64)
    }
}

impl Decode for Kind {
    fn decode(row: &mut Row) -> Result<Self> {
        decode_enum(row, Self::ALL, |kind| kind as i64)
    }
}

/// An entry that is ready to be written.
pub(crate) struct NewEntry {
    pub kind: Kind,
    pub summary: Summary,
    salts: Option<String>,
    envelope: String,
    payload: Vec<u8>,
}

impl NewEntry {
    pub fn new(kind: Kind, summary: Summary, envelope: Envelope) -> Self {
        let (payload, envelope) = envelope.split();
        Self { kind, summary, salts: None, envelope, payload }
    }

    /// A statement that is not about a call.
    pub fn at(time: Time, kind: Kind, envelope: Envelope) -> Self {
        let [agent, principal, tool] = Default::default();
        let summary = Summary { id: Uuid::nil(), time, agent, principal, tool, status: None };
        Self::new(kind, summary, envelope)
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        self.payload.len() + self.salts.as_ref().map_or(0, String::len)
    }

    /// Whether entry `seq` is this one, judging by its signature.
    pub fn is_stored_at(&self, tx: &mut Tx, seq: Seq) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM bodies WHERE seq = $1 AND envelope = $2";
        tx.one(sql, &values![seq, &self.envelope])
    }
}

impl From<Receipt> for NewEntry {
    fn from(Receipt { summary, envelope, salts }: Receipt) -> Self {
        Self { salts, ..Self::new(Kind::Receipt, summary, envelope) }
    }
}

/// Adds entries to the store and its outbox, and returns the number of the first.
pub(crate) fn append(tx: &mut Tx, tail: &mut Tail, entries: &[&NewEntry]) -> Result<Seq> {
    let first = tail.seq + 1;
    let Some(last) = entries.last() else { return Ok(first) };
    tx.execute_all(
        "INSERT INTO entries VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        (first..).zip(entries).map(|(seq, entry)| {
            let Summary { id, time, agent, principal, tool, status } = &entry.summary;
            values![seq, entry.kind, id, *time, agent, principal, tool, *status]
        }),
    )?;
    tx.execute_all(
        "INSERT INTO bodies VALUES ($1, $2, $3, $4)",
        (first..).zip(entries).map(|(seq, entry)| {
            values![seq, entry.salts.as_ref(), &entry.envelope, &entry.payload[..]]
        }),
    )?;
    tx.execute(
        "INSERT INTO outbox SELECT seq, $2, $3 FROM entries WHERE seq >= $1",
        &values![first, tail.owner, tail.log_size],
    )?;
    tail.seq += entries.len() as u64;
    tail.newest = Some((last.summary.id, last.summary.time));
    for chunk in chunks::of(first)..chunks::of(tail.seq + 1) {
        chunks::index(tx, chunk)?;
    }
    Ok(first)
}

/// Adds a statement unless it is a repeat.
pub(crate) fn append_if_changed(
    tx: &mut Tx,
    tail: &mut Tail,
    (key, value): (&str, &str),
    entry: &NewEntry,
) -> Result<Option<Seq>> {
    let changed = tx.execute(
        "INSERT INTO stated VALUES ($1, $2, $3)
         ON CONFLICT (kind, key) DO UPDATE SET value = $3 WHERE stated.value <> $3",
        &values![entry.kind, key, value],
    )?;
    if changed == 0 {
        return Ok(None);
    }
    append(tx, tail, &[entry]).map(Some)
}

pub(crate) fn get(tx: &mut Tx, seq: Seq) -> Result<Option<Entry>> {
    let mut loader = EntryLoader::default();
    loader.add(tx, "WHERE e.seq = $1", &values![seq], 1)?;
    Ok(loader.entries.pop())
}

pub(crate) fn salts(tx: &mut Tx, seq: Seq) -> Result<Option<String>> {
    tx.one("SELECT salts FROM bodies WHERE seq = $1", &values![seq])
}

pub(crate) fn leaves(tx: &mut Tx, from: u64, limit: usize) -> Result<Vec<Entry>> {
    let mut loader = EntryLoader::default();
    loader.add(tx, "WHERE p.leaf_index >= $1 ORDER BY p.leaf_index", &values![from], limit)?;
    Ok(loader.entries)
}

/// Collects a page of entries of bounded size. Entries that were logged together share one tree head.
#[derive(Default)]
pub(crate) struct EntryLoader {
    pub entries: Vec<Entry>,
    heads: HashMap<u64, Arc<Envelope>>,
    budget: PageBudget,
}

impl EntryLoader {
    /// Adds those that fit of the first `limit` entries that `clause` selects, from the entries `e`
    /// and their proofs `p`.
    pub fn add(
        &mut self,
        tx: &mut Tx,
        clause: &str,
        params: &[Value<'_>],
        mut limit: usize,
    ) -> Result<()> {
        let from = format!(
            "FROM entries e JOIN bodies b ON b.seq = e.seq LEFT JOIN proofs p ON p.seq = e.seq
             LEFT JOIN heads h ON h.head = p.head {clause} LIMIT ${}",
            params.len() + 1
        );
        let limited_to = |limit: usize| [params, &values![limit]].concat();
        // The sizes come first, because Postgres sends every row that a query asks for.
        if limit > 1 || !self.entries.is_empty() {
            let sql = format!(
                "SELECT CAST(octet_length(payload) + COALESCE(octet_length(salts), 0) AS BIGINT) {from}"
            );
            let sizes = tx.all(&sql, &limited_to(limit))?;
            limit = sizes.into_iter().take_while(|size| self.budget.try_add(*size)).count();
        }
        if limit == 0 {
            return Ok(());
        }
        let sql = format!(
            "SELECT e.seq, kind, id, time, agent, principal, tool, status, payload, b.envelope,
                    p.head, leaf_index, tree_size, hashes, h.envelope {from}"
        );
        tx.for_each(&sql, &limited_to(limit), |mut row| {
            let (seq, kind, summary, payload, rest): (_, _, _, _, String) = row.read()?;
            let damaged = |error| Error::Damaged(format!("entry {seq}: {error}"));
            let envelope = Envelope::join(payload, &rest).map_err(damaged)?;
            let proof = self.proof(&mut row)?;
            self.entries.push(Entry { seq, kind, summary, envelope, proof });
            Ok(())
        })
    }

    pub fn is_full(&self) -> bool {
        self.budget.is_full()
    }

    fn proof(&mut self, row: &mut Row) -> Result<Option<Proof>> {
        let Some((head, leaf_index, tree_size, path)) = row.read::<Option<(_, _, _, Vec<u8>)>>()?
        else {
            return Ok(None);
        };
        let hashes = path.as_chunks().0.iter().copied().map(Digest).collect();
        let tree_head = match self.heads.get(&head) {
            Some(known) => known.clone(),
            None => self.heads.entry(head).or_insert(Arc::new(row.read()?)).clone(),
        };
        Ok(Some(Proof { inclusion: Inclusion { leaf_index, tree_size, hashes }, tree_head }))
    }
}
