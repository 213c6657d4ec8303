//! Stores the revocations of grants. Digests are numbered in the order of their commits, so that a
//! replica can ask for the new ones.

use custody_sql::{Command, Result, Tx, values};

use crate::Revoked;

const NEWEST: &str = "SELECT COALESCE(MAX(number), 0) FROM revoked_digests";

pub(crate) fn add(tx: &mut Tx, revocations: &[Revoked]) -> Result<()> {
    let (mut digests, mut names) = (Vec::new(), Vec::new());
    for revocation in revocations {
        match revocation {
            Revoked::Digest(digest) => digests.push(values![digest, None::<u64>]),
            Revoked::Name(name) => names.push(values![name]),
        }
    }
    tx.lock("revocations")?;
    let insert = |table| format!("INSERT INTO {table} VALUES {{rows}} ON CONFLICT DO NOTHING");
    tx.queue(Command::rows(insert("revoked_digests"), digests))?;
    tx.queue(Command::rows(insert("revoked_names"), names))?;
    let number = format!("UPDATE revoked_digests SET number = ({NEWEST}) + 1 WHERE number IS NULL");
    tx.write(&number, &[]).map(drop)
}

/// Every revocation, and the highest number.
pub(crate) fn list(tx: &mut Tx) -> Result<(Vec<Revoked>, u64)> {
    let digests = tx.all("SELECT digest FROM revoked_digests", &[])?.into_iter();
    let names = tx.all("SELECT name FROM revoked_names", &[])?.into_iter();
    let all = digests.map(Revoked::Digest).chain(names.map(Revoked::Name)).collect();
    Ok((all, tx.one(NEWEST, &[])?))
}

/// The digests whose number is above `after`, and the highest number.
pub(crate) fn after(tx: &mut Tx, after: u64) -> Result<(Vec<Revoked>, u64)> {
    let newest = tx.write(NEWEST, &[])?;
    let digests =
        tx.write("SELECT digest FROM revoked_digests WHERE number > $1", &values![after])?;
    tx.commit()?;
    Ok((digests.all()?.into_iter().map(Revoked::Digest).collect(), newest.one()?))
}
