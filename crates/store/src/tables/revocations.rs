//! Stores the revocations of grants.

use custody_sql::{Result, Tx, values};

use crate::Revoked;

pub(crate) fn add(tx: &mut Tx, revocations: &[Revoked]) -> Result<()> {
    let (mut digests, mut names) = (Vec::new(), Vec::new());
    for revocation in revocations {
        match revocation {
            Revoked::Digest(digest) => digests.push(values![digest]),
            Revoked::Name(name) => names.push(values![name]),
        }
    }
    tx.execute_all("INSERT INTO revoked_digests VALUES ($1) ON CONFLICT DO NOTHING", digests)?;
    tx.execute_all("INSERT INTO revoked_names VALUES ($1) ON CONFLICT DO NOTHING", names)?;
    Ok(())
}

pub(crate) fn list(tx: &mut Tx) -> Result<Vec<Revoked>> {
    let digests = tx.all("SELECT digest FROM revoked_digests", &[])?.into_iter();
    let names = tx.all("SELECT name FROM revoked_names", &[])?.into_iter();
    Ok(digests.map(Revoked::Digest).chain(names.map(Revoked::Name)).collect())
}
