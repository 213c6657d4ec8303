//! Writes signed statements.

use std::collections::HashMap;

use custody_evidence::receipt::Summary;
use custody_evidence::{Envelope, Time};
use custody_sql::{Command, Decode, Dialect, Reply, Result, Row, Tx, Value, values};
use uuid::Uuid;

use super::numbers::Numbers;
use super::{Appender, bodies, decode_enum, loader};
use crate::{Kind, Receipt, Seq, SharedTexts};

/// Adds the entries of one batch to all the tables. The first row has the batch in `packed`.
const APPEND_ON_POSTGRES: &str = "
    WITH new AS (
        SELECT nextval('entry_numbers') AS seq, * FROM (VALUES {rows}) AS given
        (kind, id, time, agent, principal, tool, status, salts, locator, packed, owner, log_size)
    ),
    summary AS (
        INSERT INTO entries SELECT seq, kind, id, time, agent, principal, tool, status FROM new
    ),
    batch AS (INSERT INTO body_batches SELECT seq, packed FROM new WHERE packed IS NOT NULL),
    body AS (
        INSERT INTO bodies SELECT seq, salts, '', int8send(MIN(seq) OVER ()) || locator FROM new
    ),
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
    pub shared: SharedTexts,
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

    /// The payload, and the rest of the envelope.
    pub fn parts(&self) -> [&[u8]; 2] {
        [&self.payload, self.envelope.as_bytes()]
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

/// Adds entries to the store and its outbox.
pub(crate) fn append(tx: &mut Tx, appender: &mut Appender, new: &[&NewEntry]) -> Result<Numbers> {
    let Some(last) = new.last() else { return Ok(Numbers::default()) };
    let (mut batches, mut rest) = (Vec::new(), new);
    while !rest.is_empty() {
        let (count, packed) = bodies::pack_first(&mut appender.packer, rest);
        batches.push((&rest[..count], packed));
        rest = &rest[count..];
    }
    let numbers = if tx.dialect() == Dialect::Postgres {
        let append = |(batch, packed)| append_on_postgres(tx, appender, batch, packed);
        Numbers::Returned(batches.into_iter().map(append).collect::<Result<_>>()?)
    } else {
        let seqs = Numbers::count_on(tx, "SELECT MAX(seq) FROM entries", new.len())?;
        batches.into_iter().try_fold(seqs.start, |first, (batch, packed)| {
            append_on_sqlite(tx, first, batch, packed).map(|()| first + batch.len() as u64)
        })?;
        let unlogged = "INSERT INTO outbox SELECT seq, $2, $3 FROM entries WHERE seq >= $1";
        tx.write(unlogged, &values![seqs.start, appender.owner, appender.log_size])?;
        Numbers::Counted(seqs)
    };
    appender.last_entry = Some((numbers.clone(), last.summary.id, last.summary.time));
    Ok(numbers)
}

fn append_on_postgres(
    tx: &mut Tx,
    Appender { owner, log_size, .. }: &Appender,
    batch: &[&NewEntry],
    packed: Vec<u8>,
) -> Result<Reply> {
    let mut packed = Some(packed);
    let rows = batch.iter().enumerate().map(|(position, entry)| {
        let locator = bodies::locator(position, entry);
        let rest = values![entry.salts.as_ref(), locator, packed.take(), *owner, *log_size];
        entry.summary_columns().into_iter().chain(rest)
    });
    tx.queue(Command::rows(APPEND_ON_POSTGRES, rows))
}

fn append_on_sqlite(tx: &mut Tx, first: Seq, batch: &[&NewEntry], packed: Vec<u8>) -> Result<()> {
    let summaries = (first..).zip(batch);
    let summaries = summaries.map(|(seq, it)| values![seq].into_iter().chain(it.summary_columns()));
    tx.queue(Command::rows("INSERT INTO entries VALUES {rows}", summaries))?;
    tx.queue(Command::rows("INSERT INTO body_batches VALUES {rows}", [values![first, packed]]))?;
    let bodies = batch.iter().enumerate().map(|(position, entry)| {
        let payload = [&first.to_be_bytes()[..], &bodies::locator(position, entry)].concat();
        values![first + position as u64, entry.salts.as_ref(), "", payload]
    });
    tx.queue(Command::rows("INSERT INTO bodies VALUES {rows}", bodies)).map(drop)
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
