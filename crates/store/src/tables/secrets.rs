//! Stores encrypted copies of the gateway's sealing secret, as metadata whose value is their order.

use custody_sql::{Result, Tx, values};

/// A name is this prefix and the encrypted copy.
const PREFIX: &str = "wrapped secret ";

pub(crate) fn add(tx: &mut Tx, wrapped: &[String]) -> Result<()> {
    for (position, text) in (list(tx)?.len() as u64..).zip(wrapped) {
        let key = format!("{PREFIX}{text}");
        let insert = "INSERT INTO marks VALUES ($1, $2) ON CONFLICT DO NOTHING";
        tx.execute(insert, &values![&key, position])?;
    }
    Ok(())
}

pub(crate) fn list(tx: &mut Tx) -> Result<Vec<String>> {
    let like = format!("{PREFIX}%");
    let keys: Vec<String> =
        tx.all("SELECT name FROM marks WHERE name LIKE $1 ORDER BY value", &values![&like])?;
    Ok(keys.iter().filter_map(|key| Some(key.strip_prefix(PREFIX)?.to_owned())).collect())
}
