//! Writes signed statements.

use std::collections::HashMap;

use custody_evidence::receipt::Summary;
use custody_evidence::{Envelope, Time};
use custody_sql::{Command, Decode, Dialect, Result, Row, Tx, Value, values};
use uuid::Uuid;

use super::numbers::Numbers;
use super::{Appender, decode_enum, loader};
use crate::packing::Lifetime;
use crate::{Kind, Receipt, Seq, SharedTexts};

/// Adds rows to all three tables under the same new numbers.
const APPEND_ON_POSTGRES: &str = "
    WITH new AS (
        SELECT nextval('entry_numbers') AS seq, * FROM (VALUES {rows})
        AS given (kind, id, time, agent, principal, tool, status, salts, payload, owner, log_size)
    ),
    summary AS (
        INSERT INTO entries SELECT seq, kind, id, time, agent, principal, tool, status FROM new
    ),
    body AS (INSERT INTO bodies SELECT seq, salts, '', payload FROM new),
    unlogged AS (INSERT INTO outbox SELECT seq, owner, log_size FROM new)
    SELECT seq FROM new ORDER BY seq";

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
    shared: SharedTexts,
    salts: Option<String>,
    envelope: String,
    payload: Vec<u8>,
}

impl NewEntry {
    pub fn new(kind: Kind, summary: Summary, envelope: Envelope, shared: SharedTexts) -> Self {
        let (payload, envelope) = envelope.split();
        Self { kind, summary, shared, salts: None, envelope, payload }
    }

    /// A statement that is not about a call.
    pub fn at(time: Time, kind: Kind, envelope: Envelope) -> Self {
        let [agent, principal, tool] = Default::default();
        let summary = Summary { id: Uuid::nil(), time, agent, principal, tool, status: None };
        Self::new(kind, summary, envelope, SharedTexts::default())
    }

    /// About how many bytes it takes before it is packed.
    pub fn size(&self) -> usize {
        self.payload.len() + self.salts.as_ref().map_or(0, String::len)
    }

    /// Whether entry `seq` is this one, judging by its signature.
    pub fn is_stored_at(&self, tx: &mut Tx, seq: Seq) -> Result<bool> {
        Ok(loader::get(tx, seq)?.is_some_and(|it| it.envelope.split().1 == self.envelope))
    }

    fn summary_columns(&self) -> [Value<'_>; 7] {
        let Summary { id, time, agent, principal, tool, status } = &self.summary;
        values![self.kind, id, *time, agent, principal, tool, *status]
    }
}

impl From<Receipt> for NewEntry {
    fn from(Receipt { summary, envelope, salts, shared }: Receipt) -> Self {
        Self { salts, ..Self::new(Kind::Receipt, summary, envelope, shared) }
    }
}

/// Adds entries to the store and its outbox. A body has an empty `envelope`, and its `payload` is the
/// packed payload and the rest of the envelope.
pub(crate) fn append(tx: &mut Tx, appender: &mut Appender, new: &[&NewEntry]) -> Result<Numbers> {
    let Some(last) = new.last() else { return Ok(Numbers::default()) };
    let pack = |entry: &&NewEntry| {
        let fields = [&entry.payload[..], entry.envelope.as_bytes()];
        appender.packer.pack(&fields, &entry.shared, Lifetime::Permanent)
    };
    let bodies: Vec<_> = new.iter().map(pack).collect();
    let rows = new.iter().zip(bodies);
    let (owner, log_size) = (appender.owner, appender.log_size);
    let numbers = if tx.dialect() == Dialect::Postgres {
        let rows = rows.map(|(entry, body)| {
            let rest = values![entry.salts.as_ref(), body, owner, log_size];
            entry.summary_columns().into_iter().chain(rest)
        });
        Numbers::returned_by(tx, APPEND_ON_POSTGRES, rows)?
    } else {
        let seqs = Numbers::count_on(tx, "SELECT MAX(seq) FROM entries", new.len())?;
        let summaries = (seqs.clone().zip(new))
            .map(|(seq, entry)| values![seq].into_iter().chain(entry.summary_columns()));
        tx.queue(Command::rows("INSERT INTO entries VALUES {rows}", summaries))?;
        let bodies = (seqs.clone().zip(rows))
            .map(|(seq, (entry, body))| values![seq, entry.salts.as_ref(), "", body]);
        tx.queue(Command::rows("INSERT INTO bodies VALUES {rows}", bodies))?;
        let unlogged = "INSERT INTO outbox SELECT seq, $2, $3 FROM entries WHERE seq >= $1";
        tx.write(unlogged, &values![seqs.start, owner, log_size])?;
        Numbers::Counted(seqs)
    };
    appender.last_entry = Some((numbers.clone(), last.summary.id, last.summary.time));
    Ok(numbers)
}

/// Adds a statement unless it is a repeat.
pub(crate) fn append_if_changed(
    tx: &mut Tx,
    appender: &mut Appender,
    (key, value): (&str, &str),
    entry: &NewEntry,
) -> Result<Numbers> {
    let params = values![entry.kind, key, value];
    if tx.one("SELECT COUNT(*) FROM stated WHERE kind = $1 AND key = $2 AND value = $3", &params)? {
        return Ok(Numbers::default());
    }
    tx.require(
        "INSERT INTO stated VALUES ($1, $2, $3)
         ON CONFLICT (kind, key) DO UPDATE SET value = $3 WHERE stated.value <> $3",
        &params,
    )?;
    append(tx, appender, &[entry])
}

/// The salts of those of these entries that have any.
pub(crate) fn salts(tx: &mut Tx, seqs: &[Seq]) -> Result<HashMap<Seq, String>> {
    let select = "SELECT seq, salts FROM bodies WHERE {keys} AND salts IS NOT NULL";
    Ok(tx.find(select, &["seq"], seqs.iter().map(|seq| values![*seq]))?.into_iter().collect())
}
