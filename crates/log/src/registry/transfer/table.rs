//! Copies a table between two databases of either kind that have the same schema.

use custody_sql::{Statement, Value, placeholders, sql};
use serde_json::{Map, Value as Json};

use crate::{Registry, Result};

const PAGE_ROWS: u64 = 2000;

/// A table to copy, with the columns of its primary key.
pub struct Table {
    name: &'static str,
    key: &'static [&'static str],
    has_deletions: bool,
}

impl Table {
    /// A table from which no row is ever deleted.
    pub const fn without_deletions(name: &'static str, key: &'static [&'static str]) -> Self {
        Self { name, key, has_deletions: false }
    }

    /// A table from which rows may be deleted, so that a copy starts by emptying the target.
    pub const fn with_deletions(name: &'static str, key: &'static [&'static str]) -> Self {
        Self { name, key, has_deletions: true }
    }

    /// Copies the rows from the database of `source` to that of `target`, a page at a time.
    pub async fn copy(&self, source: &Registry, target: &Registry) -> Result<()> {
        let (name, key) = (self.name, self.key.join(", "));
        let (mut after, mut params) = (String::new(), Vec::new());
        let mut clear = self.has_deletions.then(|| sql!(format!("DELETE FROM {name}")));
        loop {
            let text = format!("SELECT * FROM {name} {after} ORDER BY {key} LIMIT {PAGE_ROWS}");
            let rows: Vec<Map<String, Json>> = source.db.rows(Statement { text, params }).await?;
            let writes = rows.iter().map(|row| self.upsert(row));
            target.transaction(clear.take().into_iter().chain(writes).collect()).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            params = self.key.iter().map(|column| Value::serialized(&last[*column])).collect();
            after = format!("WHERE ({key}) > ({})", placeholders(self.key.len()));
        }
    }

    fn upsert(&self, row: &Map<String, Json>) -> Statement {
        let columns: Vec<_> = row.keys().map(String::as_str).collect();
        let updates: Vec<_> =
            columns.iter().map(|name| format!("{name} = excluded.{name}")).collect();
        let (name, key, values) = (self.name, self.key.join(", "), placeholders(row.len()));
        let (columns, updates) = (columns.join(", "), updates.join(", "));
        let text = format!(
            "INSERT INTO {name} ({columns}) VALUES ({values}) ON CONFLICT ({key}) DO UPDATE SET {updates}"
        );
        Statement { text, params: row.values().map(Value::serialized).collect() }
    }
}
