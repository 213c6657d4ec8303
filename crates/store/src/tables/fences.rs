//! Keeps a commit that was given up on from taking effect later.
//!
//! A whole transaction goes to Postgres in one message, which a pooler, the network or a paused server
//! can hold back for any time. So a process that opens a new connection first puts up a fence against
//! its earlier ones, and the function `may_write` fails each transaction that has one against its own.

use std::time::Duration;

use custody_evidence::Time;
use custody_sql::{Dialect, Result, Tx, values};

/// No message is held back for longer than this.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Once this has committed, all that `owner` sent on its connections up to `connection` has ended.
pub(crate) fn put_up(tx: &mut Tx, owner: i64, connection: u64) -> Result<()> {
    if tx.dialect() == Dialect::Sqlite {
        return Ok(());
    }
    tx.write("SELECT COUNT(*) FROM pg_advisory_xact_lock($1)", &values![owner])?;
    let insert = "INSERT INTO fences VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    tx.write(insert, &values![owner, connection, Time::now().plus(LIFETIME)]).map(drop)
}
