//! Stores what each upstream has offered last.

use custody_sql::{Result, Tx, values};

pub(crate) fn all(tx: &mut Tx) -> Result<Vec<(String, String)>> {
    tx.all("SELECT upstream, sealed FROM catalogs ORDER BY upstream", &[])
}

pub(crate) fn set(tx: &mut Tx, upstream: &str, sealed: Option<&str>) -> Result<()> {
    let upsert = "INSERT INTO catalogs VALUES ($1, $2)
                  ON CONFLICT (upstream) DO UPDATE SET sealed = $2";
    match sealed {
        Some(sealed) => tx.write(upsert, &values![upstream, sealed]).map(drop),
        None => tx.write("DELETE FROM catalogs WHERE upstream = $1", &values![upstream]).map(drop),
    }
}
