//! Copying a table between databases of either kind.

use serde_json::{Map, Value};

use crate::registry::sql::{Database, Param, Statement};
use crate::{LogError, sql};

const ROWS_AT_ONCE: u64 = 2000;

/// A table's shape. Columns are listed with spaces between them, and `#` marks those that hold numbers.
pub struct Table {
    name: &'static str,
    key: &'static str,
    rest: &'static str,
    loses_rows: bool,
}

impl Table {
    /// A table from which no row is ever deleted.
    pub const fn growing(name: &'static str, key: &'static str, rest: &'static str) -> Self {
        Self { name, key, rest, loses_rows: false }
    }

    /// A table from which rows may be deleted, so that a copy starts by emptying it.
    pub const fn changing(name: &'static str, key: &'static str, rest: &'static str) -> Self {
        Self { name, key, rest, loses_rows: true }
    }

    /// Gives `target`, which has the table, the rows of `source`.
    pub async fn copy(&self, source: &Database, target: &Database) -> Result<(), LogError> {
        let (name, key, upsert) = (self.name, names(self.key).join(", "), self.upsert());
        let key_len = names(self.key).len();
        let (mut after, mut last_key) = (String::new(), Vec::new());
        let mut clear = self.loses_rows.then(|| sql!(format!("DELETE FROM {name}")));
        loop {
            let text = format!("SELECT * FROM {name} {after} ORDER BY {key} LIMIT {ROWS_AT_ONCE}");
            let rows: Vec<Map<String, Value>> =
                source.rows(Statement { text, params: last_key }).await?;
            let writes =
                rows.iter().map(|row| Statement { text: upsert.clone(), params: self.params(row) });
            target.transaction(clear.take().into_iter().chain(writes).collect()).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            last_key = self.params(last)[..key_len].to_vec();
            after = format!("WHERE ({key}) > ({})", marks(key_len));
        }
    }

    fn upsert(&self) -> String {
        let (key, rest) = (names(self.key), names(self.rest));
        let renewed: Vec<_> = rest.iter().map(|name| format!("{name} = excluded.{name}")).collect();
        let (marks, key, rest) = (marks(key.len() + rest.len()), key.join(", "), rest.join(", "));
        format!(
            "INSERT INTO {} ({key}, {rest}) VALUES ({marks}) ON CONFLICT ({key}) DO UPDATE SET {}",
            self.name,
            renewed.join(", ")
        )
    }

    fn params(&self, row: &Map<String, Value>) -> Vec<Param> {
        let param = |column: &str| match column.strip_prefix('#') {
            Some(name) => row.get(name).and_then(Value::as_i64).into(),
            None => row.get(column).and_then(Value::as_str).into(),
        };
        self.key.split(' ').chain(self.rest.split(' ')).map(param).collect()
    }
}

fn names(columns: &str) -> Vec<&str> {
    columns.split(' ').map(|column| column.trim_start_matches('#')).collect()
}

fn marks(count: usize) -> String {
    (1..=count).map(|n| format!("${n}")).collect::<Vec<_>>().join(", ")
}
