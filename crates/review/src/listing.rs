//! Streams the rows of a list of calls as a table, as JSON or as CSV.

use std::io::{self, Write};

use custody_evidence::Json;
use custody_plumbing::text::{cell, printable};

use crate::search::Row;

/// The columns of the CSV form.
pub const CSV_COLUMNS: [&str; 10] = [
    "receipt_id",
    "timestamp",
    "agent",
    "principal",
    "tool",
    "status",
    "remarks",
    "transactions",
    "customers",
    "leaf_index",
];

const TABLE_COLUMNS: [&str; 7] =
    ["SOURCE", "TIME", "RECEIPT", "AGENT", "PRINCIPAL", "TOOL", "STATUS"];
/// One long name must not push every other row off the screen.
const MAX_COLUMN_WIDTH: usize = 40;

/// How rows are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns, for people.
    Table,
    /// One JSON array.
    Json,
    /// One JSON object a line, for a list that does not end.
    JsonLines,
    /// With a header, and safe to open in a spreadsheet.
    Csv,
}

/// Writes rows, each with the name of its source.
pub struct Listing<W> {
    out: W,
    format: Format,
    shows_source: bool,
    widths: [usize; TABLE_COLUMNS.len()],
    written: usize,
}

impl<W: Write> Listing<W> {
    /// A table gets a column for the source only if it `shows_source`.
    pub fn new(mut out: W, format: Format, shows_source: bool) -> io::Result<Self> {
        if format == Format::Csv {
            out.write_all(&csv_line(CSV_COLUMNS.into_iter().chain(["source"])))?;
        }
        Ok(Self { out, format, shows_source, widths: TABLE_COLUMNS.map(str::len), written: 0 })
    }

    /// Writes some more rows. A table's columns widen as they must.
    pub fn write(&mut self, rows: &[(&str, Row)]) -> io::Result<()> {
        for (source, row) in rows.iter().filter(|_| self.format == Format::Table) {
            for (width, text) in self.widths.iter_mut().zip(table_cells(source, row)) {
                *width = (*width).max(text.chars().count().min(MAX_COLUMN_WIDTH));
            }
        }
        for (source, row) in rows {
            self.write_row(source, row)?;
            self.written += 1;
        }
        self.out.flush()
    }

    /// Ends the list, and says how many rows it had.
    pub fn finish(mut self) -> io::Result<usize> {
        if self.format == Format::Json {
            writeln!(self.out, "{}]", if self.written == 0 { "[" } else { "\n" })?;
        }
        self.out.flush().map(|()| self.written)
    }

    fn write_row(&mut self, source: &str, row: &Row) -> io::Result<()> {
        let json = || Json::encode(row).into_object().unwrap_or_default().with("source", source);
        match self.format {
            Format::Json => {
                write!(self.out, "{}\n{}", if self.written == 0 { "[" } else { "," }, json())
            }
            Format::JsonLines => writeln!(self.out, "{}", json()),
            Format::Csv => {
                self.out.write_all(&csv_line(csv_cells(row).into_iter().chain([source.to_owned()])))
            }
            Format::Table => {
                if self.written == 0 {
                    self.write_cells(TABLE_COLUMNS.map(str::to_owned))?;
                }
                self.write_cells(table_cells(source, row))
            }
        }
    }

    fn write_cells(&mut self, cells: [String; TABLE_COLUMNS.len()]) -> io::Result<()> {
        let shown = cells.iter().zip(self.widths).skip(usize::from(!self.shows_source));
        let line: String = shown.map(|(text, width)| format!("{text:width$}  ")).collect();
        writeln!(self.out, "{}", line.trim_end())
    }
}

fn table_cells(source: &str, row: &Row) -> [String; TABLE_COLUMNS.len()] {
    let status = match row.remarks().as_slice() {
        [] => row.status_word().to_owned(),
        remarks => format!("{} ({})", row.status_word(), remarks.join(", ")),
    };
    let (time, id) = (row.timestamp.to_string(), row.receipt_id.to_string());
    [source, &time, &id, &row.agent, &row.principal, &row.tool, &status]
        .map(|text| printable(text).into_owned())
}

/// The line of `row` in an export's summary. A verifier makes it again and compares the bytes, so it
/// can have no remark that release 0.1.0 did not give such a receipt.
pub(crate) fn summary_line(row: Row) -> Vec<u8> {
    csv_line(csv_cells(&Row { follow_up: false, ..row }))
}

/// The values under [`CSV_COLUMNS`].
fn csv_cells(row: &Row) -> [String; CSV_COLUMNS.len()] {
    let joined = |ids: &std::collections::BTreeSet<String>| {
        Vec::from_iter(ids.iter().map(String::as_str)).join(" ")
    };
    [
        row.receipt_id.to_string(),
        row.timestamp.to_string(),
        row.agent.clone(),
        row.principal.clone(),
        row.tool.clone(),
        row.status_word().to_owned(),
        row.remarks().join("; "),
        joined(&row.identifiers.transactions),
        joined(&row.identifiers.customers),
        row.leaf_index.map(|index| index.to_string()).unwrap_or_default(),
    ]
}

/// One record, with its line break.
pub(crate) fn csv_line(cells: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    let cells = cells.into_iter().map(|text| cell(text.as_ref()).into_owned());
    writer.write_record(cells).expect("memory takes any record");
    writer.into_inner().expect("memory needs no flushing")
}
