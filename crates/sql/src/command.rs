//! Statements that are queued in a transaction, and their replies.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use crate::{Decode, Dialect, Error, Result, Row, Value};

/// Postgres counts the parameters of a statement in 16 bits.
const MAX_PARAMETERS: usize = 30_000;

/// A statement for [`Connection::queue`](crate::Connection::queue), with any number of rows of
/// parameters. SQLite runs it once for each row, and Postgres once for all of them.
pub struct Command<'a> {
    sql: Cow<'a, str>,
    shape: Shape,
    params: Vec<Value<'a>>,
    rows: usize,
    pub(crate) is_required: bool,
}

enum Shape {
    One,
    Rows,
    Matching(&'static [&'static str]),
}

impl<'a> Command<'a> {
    /// A statement with the parameters `$1`, `$2` and so on.
    pub fn one(sql: impl Into<Cow<'a, str>>, params: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self::new(sql.into(), Shape::One, [params])
    }

    /// A statement in which `{rows}` stands for `rows`, as in `INSERT INTO t VALUES {rows}`.
    pub fn rows<R: IntoIterator<Item = Value<'a>>>(
        sql: impl Into<Cow<'a, str>>,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        Self::new(sql.into(), Shape::Rows, rows)
    }

    /// A statement in which `{keys}` stands for the condition that `columns` hold one of `keys`.
    /// Postgres tests each column by itself, so one of them must be enough to identify a row.
    pub fn matching<R: IntoIterator<Item = Value<'a>>>(
        sql: impl Into<Cow<'a, str>>,
        columns: &'static [&'static str],
        keys: impl IntoIterator<Item = R>,
    ) -> Self {
        Self::new(sql.into(), Shape::Matching(columns), keys)
    }

    /// Makes the whole transaction fail with [`Error::Conflict`], unless the statement selects or
    /// changes exactly one row for each row of parameters. Its reply is then of no use.
    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    fn new<R: IntoIterator<Item = Value<'a>>>(
        sql: Cow<'a, str>,
        shape: Shape,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        let mut command = Self { sql, shape, params: Vec::new(), rows: 0, is_required: false };
        for row in rows {
            command.params.extend(row);
            command.rows += 1;
        }
        command
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The parameters of each run of the statement in `dialect`, and how many rows they make.
    pub(crate) fn runs(&self, dialect: Dialect) -> impl Iterator<Item = (&[Value<'a>], usize)> {
        let width = self.width();
        let step = match dialect {
            Dialect::Sqlite => 1,
            Dialect::Postgres => MAX_PARAMETERS / width.max(1),
        };
        (0..self.rows).step_by(step).map(move |first| {
            let end = self.rows.min(first + step);
            (&self.params[first * width..end * width], end - first)
        })
    }

    /// The SQL for a run with this many `rows`.
    pub(crate) fn text(&self, rows: usize) -> Cow<'_, str> {
        let width = self.width();
        let parameter = |row: usize, column: usize| format!("${}", row * width + column + 1);
        match self.shape {
            Shape::One => Cow::Borrowed(&self.sql),
            Shape::Rows => {
                let row = |row| format!("({})", join(0..width, ", ", |at| parameter(row, at)));
                self.sql.replace("{rows}", &join(0..rows, ", ", row)).into()
            }
            Shape::Matching(columns) => {
                let list = |at| join(0..rows, ", ", |row| parameter(row, at));
                let test = |at: usize| format!("{} IN ({})", columns[at], list(at));
                self.sql.replace("{keys}", &join(0..width, " AND ", test)).into()
            }
        }
    }

    fn width(&self) -> usize {
        self.params.len() / self.rows.max(1)
    }
}

fn join(range: std::ops::Range<usize>, separator: &str, text: impl Fn(usize) -> String) -> String {
    range.map(text).collect::<Vec<_>>().join(separator)
}

/// The rows that a queued statement returns. They can be read once its transaction has committed.
#[derive(Clone, Default)]
pub struct Reply(Arc<OnceLock<Vec<Row>>>);

impl Reply {
    /// Every row.
    pub fn all<T: Decode>(&self) -> Result<Vec<T>> {
        let rows = self.0.get().ok_or_else(|| Error::unavailable("a statement has not run"))?;
        rows.iter().map(|row| row.clone().read()).collect()
    }

    /// The row of a statement that returns at most one.
    pub fn optional<T: Decode>(&self) -> Result<Option<T>> {
        Ok(self.all()?.pop())
    }

    /// The row of a statement that returns exactly one.
    pub fn one<T: Decode>(&self) -> Result<T> {
        self.optional()?.ok_or_else(Error::missing_row)
    }

    /// Whether the statement has returned any row.
    pub fn has_rows(&self) -> bool {
        self.0.get().is_some_and(|rows| !rows.is_empty())
    }

    pub(crate) fn fill(&self, rows: Vec<Row>) {
        self.0.get_or_init(|| rows);
    }
}

impl From<Vec<Row>> for Reply {
    fn from(rows: Vec<Row>) -> Self {
        Self(Arc::new(rows.into()))
    }
}
