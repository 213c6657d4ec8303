//! Stores encrypted copies of the gateway's sealing secret, as metadata whose value is their order.

use custody_sql::{Result, Tx, values};

/// A name is this prefix and the encrypted copy.
const PREFIX: &str = "wrapped secret ";

pub(crate) fn add(tx: &mut Tx, wrapped: &[String]) -> Result<()> {
    tx.lock(PREFIX)?;
    for text in wrapped {
        let insert = "INSERT INTO marks SELECT $1, COUNT(*) FROM marks WHERE name LIKE $2
                      ON CONFLICT DO NOTHING";
        tx.write(insert, &values![format!("{PREFIX}{text}"), format!("{PREFIX}%")])?;
    }
    Ok(())
}

pub(crate) fn list(tx: &mut Tx) -> Result<Vec<String>> {
    super::metadata::names_after(tx, PREFIX)
}
