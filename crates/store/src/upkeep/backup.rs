//! A backup is one state of a store as lines of JSON, the same for both databases: a header, each
//! row, and a hash of all those lines. Being a stream, it can leave a pod that has no shell.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use custody_evidence::Digest;
use custody_evidence::encoding::{base64, from_base64};
use custody_sql::{Mode, Value};
use serde::{Deserialize, Serialize};

use super::blocking;
use super::copy::{self, TABLES, Target};
use crate::connect::Access;
use crate::session::Session;
use crate::tables::marks;
use crate::{Error, Location, Result, Standing};

/// Changes when a table that a backup holds does.
const VERSION: usize = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    CustodyStoreBackup { version: usize },
    Row(String, Vec<Cell>),
    End(Digest),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Blob { base64: String },
}

impl From<Value<'_>> for Cell {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(number),
            Value::Text(text) => Self::Text(text.into_owned()),
            Value::Blob(bytes) => Self::Blob { base64: base64(bytes) },
        }
    }
}

impl Cell {
    fn into_value(self) -> Option<Value<'static>> {
        Some(match self {
            Self::Null => Value::Null,
            Self::Integer(number) => number.into(),
            Self::Text(text) => text.into(),
            Self::Blob { base64 } => from_base64(&base64).ok()?.into(),
        })
    }
}

/// The hash of the lines so far.
struct Chain(Digest);

impl Chain {
    fn new() -> Self {
        Self(Digest([0; 32]))
    }

    fn add(&mut self, line: &[u8]) {
        self.0 = Digest::of_parts(&[&self.0.0, line]);
    }
}

/// Writes a backup of a store, which may be serving, and returns how many entries it holds.
pub async fn back_up(store: &Location, out: impl Write + Send + 'static) -> Result<u64> {
    let mut session = Session::new(store, Access::Read);
    let failed = |error: io::Error| Error::Unusable(format!("cannot write the backup: {error}"));
    blocking(move || {
        let (mut out, mut chain, mut entries) = (BufWriter::new(out), Chain::new(), 0);
        let mut write = |line: &Line| {
            let text = serde_json::to_string(line).map_err(|error| failed(error.into()))?;
            chain.add(text.as_bytes());
            writeln!(out, "{text}").map_err(failed).map(|()| chain.0)
        };
        let hash = session.transact(Mode::Snapshot, |tx| {
            if marks::standing(tx)? == Standing::Filling {
                Standing::Filling.admits()?;
            }
            let mut hash = write(&Line::CustodyStoreBackup { version: VERSION })?;
            for table in TABLES {
                copy::rows(tx, table, "TRUE", |row| {
                    entries += u64::from(table == "entries");
                    hash =
                        write(&Line::Row(table.into(), row.into_iter().map(Cell::from).collect()))?;
                    Ok(())
                })?;
            }
            Ok::<_, Error>(hash)
        })?;
        write(&Line::End(hash))?;
        out.flush().map_err(failed).map(|()| entries)
    })
    .await
}

/// Fills an empty store from a backup, and returns how many entries it holds. The store serves once
/// it has been compared with its log.
pub async fn restore(backup: impl Read + Send + 'static, store: &Location) -> Result<u64> {
    let store = store.clone();
    blocking(move || {
        let (mut target, mut chain) = (None, Chain::new());
        for (text, number) in BufReader::new(backup).lines().zip(1..) {
            let bad =
                |problem: &str| Error::Unusable(format!("line {number} of the backup {problem}"));
            let text = text.map_err(|error| bad(&format!("cannot be read: {error}")))?;
            let text = text.trim_start_matches('\u{feff}');
            match (serde_json::from_str(text), &mut target) {
                (Ok(Line::CustodyStoreBackup { version }), None) if version == VERSION => {
                    target = Some(Target::begin(&store)?);
                }
                (Ok(Line::CustodyStoreBackup { .. }), None) => {
                    return Err(bad(
                        "names another version; restore it with the Custody that wrote it",
                    ));
                }
                (_, None) => return Err(bad("is not the header that `custody backup` writes")),
                (Ok(Line::Row(table, cells)), Some(target)) => {
                    let table = TABLES.into_iter().find(|known| *known == table);
                    let row = table.zip(cells.into_iter().map(Cell::into_value).collect());
                    let (table, row) = row.ok_or_else(|| bad("is damaged"))?;
                    target.add(table, row)?;
                }
                (Ok(Line::End(hash)), Some(_)) if hash == chain.0 => {
                    return target.map_or(Ok(0), |target| target.finish(Standing::Restored));
                }
                (Ok(Line::End(_)), _) => return Err(bad("shows that the backup has been altered")),
                _ => return Err(bad("is damaged or cut short")),
            }
            chain.add(text.as_bytes());
        }
        Err(Error::Unusable("the backup is cut short: it has no last line".into()))
    })
    .await
}
