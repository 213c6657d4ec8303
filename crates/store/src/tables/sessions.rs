//! Stores the session that each caller has at each upstream, so that replicas share it.

use std::time::Duration;

use custody_evidence::{Digest, Time};
use custody_sql::{Command, Result, Tx, values};

/// Nobody sweeps an upstream that has left the settings, so any sweep deletes rows this long expired.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A replica's request for the session of one caller at one upstream.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionClaim {
    /// Identifies the upstream.
    pub upstream: Digest,
    /// Identifies the caller at that upstream.
    pub key: Digest,
    /// A session to remove, if it is the one that is kept.
    pub stale: Option<String>,
    /// A session to keep, unless one is kept already.
    pub offered: Option<String>,
    /// How long from now the session is kept.
    pub lifetime: Duration,
}

/// The sessions of an upstream after a sweep.
#[derive(Clone, Debug, PartialEq)]
pub struct SweptSessions {
    /// The sessions that remain.
    pub live: Vec<String>,
    /// The sessions that this sweep removed.
    pub expired: Vec<String>,
}

pub(crate) fn claim(tx: &mut Tx, claim: &SessionClaim) -> Result<Option<String>> {
    let SessionClaim { upstream, key, stale, offered, lifetime } = claim;
    let expires = Time::now().plus(*lifetime);
    if let Some(stale) = stale {
        tx.write("DELETE FROM sessions WHERE key = $1 AND sealed = $2", &values![key, stale])?;
    }
    if let Some(offered) = offered {
        tx.write(
            "INSERT INTO sessions VALUES ($1, $2, $3, $4) ON CONFLICT (key) DO NOTHING",
            &values![key, upstream, expires, offered],
        )?;
    }
    let renew = "UPDATE sessions SET expires = $2 WHERE key = $1 RETURNING sealed";
    let kept = tx.write(renew, &values![key, expires])?;
    tx.commit()?;
    kept.optional()
}

pub(crate) fn sweep(
    tx: &mut Tx,
    upstream: &Digest,
    used: &[Digest],
    lifetime: Duration,
) -> Result<SweptSessions> {
    let now = Time::now();
    let renew =
        format!("UPDATE sessions SET expires = {} WHERE {{keys}}", now.plus(lifetime).millis());
    tx.queue(Command::matching(renew, &["key"], used.iter().map(|key| values![key])))?;
    let expired = tx.write(
        "DELETE FROM sessions WHERE upstream = $1 AND expires <= $2 RETURNING sealed",
        &values![upstream, now],
    )?;
    let abandoned = now.millis() - ABANDONED_AFTER.as_millis() as i64;
    tx.write("DELETE FROM sessions WHERE expires <= $1", &values![abandoned])?;
    let live = tx.write("SELECT sealed FROM sessions WHERE upstream = $1", &values![upstream])?;
    tx.commit()?;
    Ok(SweptSessions { live: live.all()?, expired: expired.all()? })
}
