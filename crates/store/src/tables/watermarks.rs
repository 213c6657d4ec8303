//! Numbers that only rise, and say how far some work has come.
//!
//! Every call adds a row to `intents` and to `outbox`, and deletes it again. Postgres keeps deleted
//! rows for as long as any session holds an older snapshot, as `pg_dump` does. So queries go through
//! the views `live_intents` and `live_outbox`, which start above a watermark. No row can be added
//! below that any more, and the few that are still live there are listed as its *survivors*.

use custody_sql::{Dialect, Result, Tx, values};

use super::{Layout, numbers, search};

/// If more rows than this are live, the watermark stays below the others.
const MAX_SURVIVORS: usize = 1024;

/// An SQL expression for the first chunk that is not indexed.
pub(crate) const INDEXED: &str =
    "(SELECT COALESCE(MAX(value), 0) FROM watermarks WHERE name = 'indexed')";
const CURRENT: &str = "(SELECT COALESCE(MAX(value), 0) FROM watermarks WHERE name = $1)";

/// A new value for a watermark.
pub(crate) struct Watermark {
    name: &'static str,
    value: u64,
    survivors: Vec<u64>,
}

impl Watermark {
    /// Says that every chunk before `chunk` is indexed.
    pub fn indexed(chunk: u64) -> Self {
        Self { name: "indexed", value: chunk, survivors: Vec::new() }
    }

    /// The new value is a new row, so that the index has the live row after all the dead ones.
    pub fn raise(&self, tx: &mut Tx) -> Result<()> {
        let survivors: Vec<_> = self.survivors.iter().map(u64::to_string).collect();
        let params = values![self.name, self.value, format!("{{{}}}", survivors.join(","))];
        let delete = "DELETE FROM watermarks WHERE name = $1 AND value < $2 AND value =";
        tx.lock(self.name)?;
        tx.write(&format!("{delete} {CURRENT}"), &params[..2])?;
        tx.write(
            &format!("INSERT INTO watermarks SELECT $1, $2, $3 WHERE $2 > {CURRENT}"),
            &params,
        )?;
        Ok(())
    }

    /// The watermark of `table`, whose rows up to `settled` have all been committed, if that is new.
    fn of(tx: &mut Tx, table: &'static str, key: &str, settled: u64) -> Result<Option<Self>> {
        let current: u64 = tx.one(&format!("SELECT {CURRENT}"), &values![table])?;
        if settled <= current {
            return Ok(None);
        }
        let live =
            format!("SELECT {key} FROM live_{table} WHERE {key} <= $1 ORDER BY {key} LIMIT $2");
        let mut survivors: Vec<u64> = tx.all(&live, &values![settled, MAX_SURVIVORS + 1])?;
        let value = survivors.get(MAX_SURVIVORS).map_or(settled, |first_left| first_left - 1);
        survivors.truncate(MAX_SURVIVORS);
        Ok((value > current).then_some(Self { name: table, value, survivors }))
    }
}

/// Finds how far the watermarks of `intents` and `outbox` can be raised. SQLite needs none.
pub(crate) fn due(tx: &mut Tx) -> Result<Vec<Watermark>> {
    if tx.dialect() == Dialect::Sqlite {
        return Ok(Vec::new());
    }
    let last_intent = "SELECT CASE WHEN is_called THEN last_value END FROM intent_numbers";
    let intents = numbers::settled(tx, "intents", last_intent)?;
    let entries = search::settled_newest(tx, Layout::Current)?;
    let due = [
        Watermark::of(tx, "intents", "number", intents)?,
        Watermark::of(tx, "outbox", "seq", entries)?,
    ];
    Ok(due.into_iter().flatten().collect())
}
