//! Reads entries back with their proofs, in pages of bounded size.

use std::collections::BTreeMap;

use custody_evidence::receipt::Summary;
use custody_sql::{Error, Result, Tx, Value, values};

use super::PageBudget;
use super::bodies::{self, Body};
use super::proofs::{ProofReader, StoredProof};
use crate::packing::Unpacker;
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

/// A row of `entries`, with its rows of `bodies` and `proofs`.
type StoredEntry = ((Seq, Kind, Summary), Body, Option<StoredProof>);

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
        stored.truncate(stored.iter().take_while(|it| self.budget.try_add(it.1.size())).count());
        if is_cut {
            self.budget.fill();
        }
        self.proofs.fetch(tx, stored.iter().filter_map(|(.., proof)| proof.as_ref()))?;
        let (rows, bodies): (Vec<_>, Vec<_>) =
            stored.into_iter().map(|(row, body, proof)| ((row, proof), body)).unzip();
        let mut envelopes = BTreeMap::new();
        bodies::read(tx, &mut self.unpacker, bodies.into_iter(), |index, parts| {
            envelopes.insert(index, parts.and_then(bodies::join_envelope));
        })?;
        for (((seq, kind, summary), proof), envelope) in
            rows.into_iter().zip(envelopes.into_values())
        {
            let named = |error| Error::Damaged(format!("entry {seq}: {error}"));
            let proof = proof.map(|it| self.proofs.read(it, &mut self.unpacker)).transpose();
            let (envelope, proof) = (envelope.map_err(named)?, proof.map_err(named)?);
            self.entries.push(Entry { seq, kind, summary, envelope, proof });
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.budget.is_full()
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
    // Rows of the first release can be large, and Postgres sends every row that a query asks for.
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
