//! Numbers that only rise, and say how far some work has come.
//!
//! Every call adds a row to `intents` and to `outbox`, and deletes it again. Postgres keeps deleted
//! rows for as long as any session holds an older snapshot, as `pg_dump` does. So every query on those
//! tables starts above a watermark, below which no row is live or ever will be.

use custody_sql::{Dialect, Result, Tx, values};

use super::{Layout, numbers, search};

/// A watermark.
#[derive(Clone, Copy)]
pub(crate) enum Watermark {
    /// No intent has this number or a lower one.
    Intents,
    /// The outbox has no entry with this number or a lower one.
    Outbox,
    /// Every chunk before this one is indexed.
    Indexed,
}

impl Watermark {
    /// An SQL expression for its value.
    pub fn sql(self, layout: Layout) -> String {
        match layout {
            Layout::Released => "0".into(),
            Layout::Current => format!(
                "(SELECT COALESCE(MAX(value), 0) FROM watermarks WHERE name = '{}')",
                self.name()
            ),
        }
    }

    pub fn get(self, tx: &mut Tx) -> Result<u64> {
        tx.one(&format!("SELECT {}", self.sql(Layout::Current)), &[])
    }

    /// The new value is a new row, so that the index has the live row after all the dead ones.
    pub fn raise(self, tx: &mut Tx, value: u64) -> Result<()> {
        let (params, current) = (values![self.name(), value], self.sql(Layout::Current));
        let delete = "DELETE FROM watermarks WHERE name = $1 AND value < $2 AND value =";
        tx.lock(self.name())?;
        tx.write(&format!("{delete} {current}"), &params)?;
        tx.write(&format!("INSERT INTO watermarks SELECT $1, $2 WHERE $2 > {current}"), &params)?;
        Ok(())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Intents => "intents",
            Self::Outbox => "outbox",
            Self::Indexed => "indexed",
        }
    }
}

/// The rows of `intents` that can be live.
pub(crate) fn live_intents(layout: Layout) -> String {
    match layout {
        Layout::Released => "intents WHERE TRUE".into(),
        Layout::Current => format!("intents WHERE number > {}", Watermark::Intents.sql(layout)),
    }
}

/// The rows of `outbox` that can be live.
pub(crate) fn live_outbox(layout: Layout) -> String {
    format!("outbox WHERE seq > {}", Watermark::Outbox.sql(layout))
}

/// Finds the values to which the watermarks of `intents` and `outbox` can be raised. SQLite keeps no
/// deleted rows and reuses the numbers of intents, so there they stay at 0.
pub(crate) fn due(tx: &mut Tx) -> Result<Vec<(Watermark, u64)>> {
    if tx.dialect() == Dialect::Sqlite {
        return Ok(Vec::new());
    }
    let last_intent = "SELECT CASE WHEN is_called THEN last_value END FROM intent_numbers";
    let intents = numbers::settled(tx, "intents", last_intent)?;
    let entries = search::settled_newest(tx, Layout::Current)?;
    let mut due = Vec::new();
    for (watermark, settled, first_live) in [
        (
            Watermark::Intents,
            intents,
            format!("MIN(number) FROM {}", live_intents(Layout::Current)),
        ),
        (Watermark::Outbox, entries, format!("MIN(seq) FROM {}", live_outbox(Layout::Current))),
    ] {
        let select = format!("SELECT {}, (SELECT {first_live})", watermark.sql(Layout::Current));
        let (current, first_live): (u64, Option<u64>) = tx.one(&select, &[])?;
        let value = first_live.map_or(settled, |first| settled.min(first - 1));
        due.extend((value > current).then_some((watermark, value)));
    }
    Ok(due)
}
