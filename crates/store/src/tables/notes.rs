//! Stores small, short-lived messages that one replica leaves for another.

use std::time::Duration;

use custody_evidence::{Digest, Time};
use custody_sql::{Result, Tx, values};

const MAX_PER_SENDER: usize = 64;
const LIFETIME: Duration = Duration::from_secs(60);

pub(crate) fn leave(tx: &mut Tx, key: &Digest, sender: &Digest, sealed: &str) -> Result<()> {
    let now = Time::now();
    // The oldest are dropped, because a note that anybody waits for is taken within moments.
    tx.write(
        "DELETE FROM notes WHERE sender = $1 AND expires > $3 AND key NOT IN
             (SELECT key FROM notes WHERE sender = $1 AND expires > $3
              ORDER BY expires DESC LIMIT $2)",
        &values![sender, MAX_PER_SENDER - 1, now],
    )?;
    tx.write(
        "INSERT INTO notes VALUES ($1, $2, $3, $4)
         ON CONFLICT (key) DO UPDATE SET sender = $2, expires = $3, sealed = $4",
        &values![key, sender, now.plus(LIFETIME), sealed],
    )?;
    Ok(())
}

pub(crate) fn get(tx: &mut Tx, key: &Digest) -> Result<Option<String>> {
    tx.optional(
        "SELECT sealed FROM notes WHERE key = $1 AND expires > $2",
        &values![key, Time::now()],
    )
}

pub(crate) fn take(tx: &mut Tx, key: &Digest) -> Result<Option<String>> {
    let take = "DELETE FROM notes WHERE key = $1 AND expires > $2 RETURNING sealed";
    let taken = tx.write(take, &values![key, Time::now()])?;
    tx.commit()?;
    taken.optional()
}
