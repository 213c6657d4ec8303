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
    super::metadata::names_after(tx, PREFIX)
}
