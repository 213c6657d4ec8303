//! Keeps what the rules remember of each caller's earlier calls.
//!
//! A transaction locks the owners that it writes to, then reads, and then writes, all in one round
//! trip. So of two calls that add to a counter, on whichever replicas, one sees the other.

use std::collections::{BTreeMap, BTreeSet};

use custody_evidence::history::{Entry, Kind, MAX_VALUES, Owner};
use custody_evidence::{Digest, Json, Time};
use custody_sql::{Command, Decode, Error, Reply, Result, Row, Tx, Value, values};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::decode_enum;

/// A count that has reached this stays there, so that no sum overflows.
const SATURATED: i64 = 1 << 61;
const COLUMNS: &str = "kind, name, item, amount, expires, source";
/// The most lines that describe all histories.
const MAX_LISTED: usize = 10_000;

/// What one call reads from its caller's history, and how it changes that.
#[derive(Clone, Debug)]
pub struct HistoryAccess {
    /// The id of the history.
    pub id: Digest,
    /// Whose it is.
    pub owner: Owner,
    /// The session that has its own entries, counts aside. It is empty if there is none.
    pub session: String,
    /// Whether to return the entries other than values.
    pub reads: bool,
    /// The items of the values to return, by the name of their set.
    pub lookups: BTreeMap<String, Vec<String>>,
    /// Entries to add. A count adds to the one with the same item, and any other renews it.
    pub added: Vec<Entry>,
    /// Counts to take back.
    pub refunded: Vec<Entry>,
}

/// A history, for people.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistorySummary {
    /// Its id.
    pub id: Digest,
    /// Whose it is.
    pub owner: Owner,
    /// One entry for each kind and name. The amount of a set is the number of its values.
    pub entries: Vec<Entry>,
}

/// The primary key of a row.
type Key<'a> = (Digest, &'a str, Kind, &'a str, &'a str);

struct Stored(Entry);

impl Decode for Stored {
    fn decode(row: &mut Row) -> Result<Self> {
        let kind = decode_enum(row, Kind::ALL, |kind| kind as i64)?;
        let (name, item, amount, expires) = row.read()?;
        let source = row.read::<Option<String>>()?.as_deref().map(parse).transpose()?;
        Ok(Self(Entry { kind, name, item, amount, expires, source }))
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::Damaged(format!("a history: {error}")))
}

impl HistoryAccess {
    fn key<'a>(&'a self, entry: &'a Entry) -> Key<'a> {
        let session = if entry.kind == Kind::Count { "" } else { &self.session };
        (self.id, session, entry.kind, &entry.name, &entry.item)
    }

    fn select(&self, tx: &mut Tx, condition: &str, items: &[String]) -> Result<Reply> {
        let sql = format!(
            "SELECT {COLUMNS} FROM history WHERE owner = $1 AND session IN ('', $2) AND expires > $3 AND {condition}"
        );
        let params = values![&self.id, &self.session, Time::now()];
        tx.queue(Command::one(sql, params.into_iter().chain(items.iter().map(Value::from))))
    }

    /// Puts a note that the set is full in place of the values for a set that has no room.
    fn keep_within_limit(&mut self, tx: &mut Tx) -> Result<()> {
        let values = self.added.iter().filter(|it| it.kind == Kind::Value);
        let sets: BTreeMap<_, _> = values.map(|it| (it.name.clone(), it.expires)).collect();
        for (name, expires) in sets {
            let sql = "SELECT COUNT(*) FROM history WHERE owner = $1 AND session = $2 AND kind = $3 AND name = $4 AND expires > $5";
            let params = values![&self.id, &self.session, Kind::Value as i64, &name, Time::now()];
            if tx.one::<u64>(sql, &params)? > MAX_VALUES as u64 {
                self.added.retain(|it| it.kind != Kind::Value || it.name != name);
                self.added.push(Entry::new(Kind::Full, &name, expires));
            }
        }
        Ok(())
    }
}

/// The replies from which each access gets its entries, once the transaction has committed.
pub(crate) struct Replies(Vec<Vec<Reply>>);

pub(crate) fn queue(tx: &mut Tx, accesses: &mut [&mut HistoryAccess]) -> Result<Replies> {
    accesses.iter_mut().try_for_each(|access| access.keep_within_limit(tx))?;
    let writers = accesses.iter().filter(|it| !it.added.is_empty() || !it.refunded.is_empty());
    for id in writers.map(|it| it.id).collect::<BTreeSet<_>>() {
        tx.lock(&format!("history {id}"))?;
    }
    let (mut shared, mut replies) = (BTreeMap::<_, Reply>::new(), Vec::new());
    for access in accesses.iter() {
        let (key, mut own) = ((access.id, &access.session), Vec::new());
        if access.reads && !shared.contains_key(&key) {
            shared.insert(key, access.select(tx, &format!("kind < {}", Kind::Value as i64), &[])?);
        }
        own.extend(shared.get(&key).filter(|_| access.reads).cloned());
        for (name, items) in &access.lookups {
            let list: Vec<_> = (0..items.len()).map(|at| format!("${}", at + 5)).collect();
            let condition = format!(
                "kind = {} AND name = $4 AND item IN ({})",
                Kind::Value as i64,
                list.join(", ")
            );
            own.push(access.select(
                tx,
                &condition,
                &[std::slice::from_ref(name), items].concat(),
            )?);
        }
        replies.push(own);
    }
    add(tx, accesses)?;
    refund(tx, accesses).map(|()| Replies(replies))
}

fn add(tx: &mut Tx, accesses: &[&mut HistoryAccess]) -> Result<()> {
    let mut rows = BTreeMap::<Key<'_>, (i64, &Entry, &Owner)>::new();
    for access in accesses {
        for entry in &access.added {
            let row = rows.entry(access.key(entry)).or_insert((0, entry, &access.owner));
            *row = (SATURATED.min(row.0 + entry.amount), entry, &access.owner);
        }
    }
    let upsert = format!(
        "INSERT INTO history VALUES {{rows}} ON CONFLICT (owner, session, kind, name, item) DO UPDATE SET
             source = excluded.source,
             expires = CASE WHEN history.expires > excluded.expires THEN history.expires ELSE excluded.expires END,
             amount = CASE WHEN history.amount >= {SATURATED} THEN history.amount ELSE history.amount + excluded.amount END"
    );
    let rows = rows.iter().map(|((id, session, kind, name, item), (amount, entry, owner))| {
        let (source, who) =
            (entry.source.as_ref().map(Value::serialized), Json::encode(owner).to_compact());
        values![id, *session, *kind as i64, *name, *item, *amount, entry.expires, source, who]
    });
    tx.queue(Command::rows(upsert, rows)).map(drop)
}

/// A reset may have removed the count meanwhile, so none is made negative.
fn refund(tx: &mut Tx, accesses: &[&mut HistoryAccess]) -> Result<()> {
    let update = format!(
        "UPDATE history SET amount = CASE WHEN amount > $5 THEN amount - $5 ELSE 0 END
         WHERE owner = $1 AND session = '' AND kind = $2 AND name = $3 AND item = $4 AND amount < {SATURATED}"
    );
    for access in accesses {
        for Entry { kind, name, item, amount, .. } in &access.refunded {
            tx.write(&update, &values![&access.id, *kind as i64, name, item, *amount])?;
        }
    }
    Ok(())
}

impl Replies {
    /// The entries for each access. They include the counts of those before it in the transaction.
    pub fn entries(&self, accesses: &[&mut HistoryAccess]) -> Result<Vec<Vec<Entry>>> {
        let (mut counted, mut all) = (BTreeMap::<Digest, BTreeMap<&str, Entry>>::new(), Vec::new());
        for (access, replies) in accesses.iter().zip(&self.0) {
            let counted = counted.entry(access.id).or_default();
            let mut entries: Vec<_> = counted.values().filter(|_| access.reads).cloned().collect();
            for reply in replies {
                entries.extend(reply.all()?.into_iter().map(|Stored(entry)| entry));
            }
            all.push(entries);
            for count in access.added.iter().filter(|it| it.kind == Kind::Count) {
                let sum = counted
                    .entry(&count.name)
                    .or_insert_with(|| Entry { amount: 0, ..count.clone() });
                sum.amount = SATURATED.min(sum.amount + count.amount);
            }
        }
        Ok(all)
    }
}

/// Amounts are added up in hundredths, where no sum overflows.
pub(crate) fn summaries(tx: &mut Tx, name: &str) -> Result<Vec<HistorySummary>> {
    let sql = format!(
        "SELECT owner, MAX(who), kind, name, '',
             CASE WHEN kind = {} THEN COUNT(*) ELSE CAST(SUM(amount / 100) AS BIGINT) END, MAX(expires), MAX(source)
         FROM history WHERE expires > $1 GROUP BY owner, kind, name ORDER BY owner, kind, name",
        Kind::Value as i64
    );
    let (mut summaries, mut lines) = (Vec::<HistorySummary>::new(), 0);
    tx.for_each(&sql, &values![Time::now()], |mut row| {
        let (id, who, Stored(mut entry)): (Digest, String, _) = row.read()?;
        let owner: Owner = parse(&who)?;
        if !(owner.is_named(name) || id.to_string().starts_with(name)) || lines >= MAX_LISTED {
            return Ok::<_, Error>(());
        }
        if entry.kind == Kind::Count {
            entry.amount = entry.amount.saturating_mul(100);
        }
        lines += 1;
        match summaries.last_mut().filter(|last| last.id == id) {
            Some(last) => last.entries.push(entry),
            None => summaries.push(HistorySummary { id, owner, entries: vec![entry] }),
        }
        Ok(())
    })?;
    Ok(summaries)
}

pub(crate) fn remove(tx: &mut Tx, id: &Digest) -> Result<()> {
    tx.lock(&format!("history {id}"))?;
    tx.write("DELETE FROM history WHERE owner = $1", &values![id]).map(drop)
}
