//! The gateway's sealing secret, in encrypted copies. Each copy is a mark, whose value is its position.

use custody_sql::{Result, Tx, values};

/// Followed by the encrypted copy.
const PREFIX: &str = "wrapped secret ";

pub(crate) fn add(tx: &mut Tx, wrapped: &[String]) -> Result<()> {
    for (position, text) in (list(tx)?.len() as u64..).zip(wrapped) {
        let mark = format!("{PREFIX}{text}");
        let insert = "INSERT INTO marks VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.execute(insert, &values![&mark, position])?;
    }
    Ok(())
}

pub(crate) fn list(tx: &mut Tx) -> Result<Vec<String>> {
    let like = format!("{PREFIX}%");
    let marks: Vec<String> =
        tx.all("SELECT name FROM marks WHERE name LIKE $1 ORDER BY value", &values![&like])?;
    Ok(marks.iter().filter_map(|mark| Some(mark.strip_prefix(PREFIX)?.to_owned())).collect())
}
