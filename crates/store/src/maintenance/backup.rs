//! Backs up and restores a store. A backup is a snapshot as lines of JSON, the same for both
//! databases: a header, each row, and a hash of those lines. It is a stream, so it can leave a pod
//! without a shell.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use custody_evidence::Digest;
use custody_evidence::encoding::{base64, from_base64};
use custody_sql::{Mode, Value};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::copy::{self, RELEASED_TABLES, TABLES, Target};
use crate::connect::{self, Access};
use crate::session::{Session, blocking};
use crate::tables::{Layout, metadata};
use crate::{Error, Location, Result, StoreState};

/// The format's version. It changes whenever a table in a backup does.
const VERSION: usize = 2;
/// The version of the first release, which a store that has not been migrated still gets.
const RELEASED_VERSION: usize = 1;
const INITIAL_HASH: Digest = Digest([0; 32]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    CustodyStoreBackup { version: usize },
    Row(String, Vec<Json>),
    End(Digest),
}

fn to_json(value: Value<'_>) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Integer(number) => number.into(),
        Value::Text(text) => text.into(),
        Value::Blob(bytes) => json!({ "base64": base64(bytes) }),
    }
}

fn from_json(cell: Json) -> Option<Value<'static>> {
    Some(match cell {
        Json::Null => Value::Null,
        Json::Number(number) => number.as_i64()?.into(),
        Json::String(text) => text.into(),
        blob => from_base64(blob["base64"].as_str()?).ok()?.into(),
    })
}

/// Extends `hash`, which covers the earlier lines, to cover `line` too.
fn chain(hash: Digest, line: &str) -> Digest {
    Digest::of_parts(&[&hash.0, line.as_bytes()])
}

/// Writes a backup of a store, which may be serving, and returns how many entries it holds.
pub async fn back_up(store: &Location, out: impl Write + Send + 'static) -> Result<u64> {
    let mut session = Session::new(store, Access::Read);
    let failed = |error: io::Error| Error::Unusable(format!("cannot write the backup: {error}"));
    blocking(move || {
        let (mut out, mut hash, mut entries) = (BufWriter::new(out), INITIAL_HASH, 0);
        let mut write = |line: &Line| {
            let text = serde_json::to_string(line).map_err(|error| failed(error.into()))?;
            hash = chain(hash, &text);
            writeln!(out, "{text}").map_err(failed).map(|()| hash)
        };
        let hash = session.transact(Mode::Snapshot, |tx| {
            if metadata::state(tx)? == StoreState::Filling {
                StoreState::Filling.check_serving()?;
            }
            let (version, tables) = match connect::layout(tx)? {
                Layout::Released => (RELEASED_VERSION, RELEASED_TABLES),
                Layout::Current => (VERSION, &TABLES[..]),
            };
            let mut hash = write(&Line::CustodyStoreBackup { version })?;
            for &table in tables {
                copy::rows(tx, table, "TRUE", |row| {
                    entries += u64::from(table == "entries");
                    hash = write(&Line::Row(table.into(), row.into_iter().map(to_json).collect()))?;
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
        let (mut target, mut hash, mut is_released) = (None, INITIAL_HASH, false);
        for (text, number) in BufReader::new(backup).lines().zip(1..) {
            let bad =
                |problem: &str| Error::Unusable(format!("line {number} of the backup {problem}"));
            let text = text.map_err(|error| bad(&format!("cannot be read: {error}")))?;
            let text = text.trim_start_matches('\u{feff}');
            match (serde_json::from_str(text), &mut target) {
                (
                    Ok(Line::CustodyStoreBackup { version: version @ RELEASED_VERSION..=VERSION }),
                    None,
                ) => {
                    is_released = version == RELEASED_VERSION;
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
                    let row = table.zip(cells.into_iter().map(from_json).collect());
                    let (table, mut row): (_, Vec<_>) = row.ok_or_else(|| bad("is damaged"))?;
                    if is_released {
                        row.extend(copy::added_columns(table));
                    }
                    target.add(table, row)?;
                }
                (Ok(Line::End(expected)), Some(_)) if expected == hash => {
                    return target.map_or(Ok(0), |target| target.finish(StoreState::Restored));
                }
                (Ok(Line::End(_)), _) => return Err(bad("shows that the backup has been altered")),
                _ => return Err(bad("is damaged or cut short")),
            }
            hash = chain(hash, text);
        }
        Err(Error::Unusable("the backup is cut short: it has no last line".into()))
    })
    .await
}
