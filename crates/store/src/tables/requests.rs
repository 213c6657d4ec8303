//! Stores the requests for a human's approval.

use custody_evidence::Time;
use custody_evidence::receipt::Summary;
use custody_sql::{Decode, Result, Row, Tx, values};
use uuid::Uuid;

use crate::{Request, RequestState};

/// This is more than a human would work through, and keeps one agent from crowding out the others.
const MAX_PENDING: u64 = 100;

const SUMMARY: &str = "id, time, agent, principal, tool, NULL";
const USABLE: &str = "expires > $1 AND spent_by IS NULL";

impl Decode for Request {
    fn decode(row: &mut Row) -> Result<Self> {
        let (summary, call, party, is_decided, expires, sealed) = row.read()?;
        let state = if is_decided { RequestState::Decided } else { RequestState::Pending };
        Ok(Self { summary, call, former_call: None, party, state, expires, sealed })
    }
}

fn select(by: &str) -> String {
    format!(
        "SELECT {SUMMARY}, call, party, state, expires, sealed FROM requests
         WHERE {USABLE} AND {by} = $2"
    )
}

pub(crate) fn open(tx: &mut Tx, request: &Request) -> Result<Option<Request>> {
    let Request { summary, call, former_call, party, state, expires, sealed } = request;
    for call in [call].into_iter().chain(former_call) {
        if let Some(existing) = tx.optional(&select("call"), &values![Time::now(), call])? {
            return Ok(Some(existing));
        }
    }
    let count = "SELECT COUNT(*) FROM requests WHERE party = $1 AND state = 0 AND call <> $2";
    if tx.one::<u64>(count, &values![party, call])? >= MAX_PENDING {
        return Ok(None);
    }
    let Summary { id, time, agent, principal, tool, .. } = summary;
    let unusable = format!("DELETE FROM requests WHERE NOT ({USABLE}) AND call = $2");
    tx.write(&unusable, &values![Time::now(), call])?;
    tx.require(
        "INSERT INTO requests VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL, $10)
         ON CONFLICT DO NOTHING",
        &values![id, *time, agent, principal, tool, call, party, *state as i64, *expires, sealed],
    )?;
    Ok(Some(Request { former_call: None, ..request.clone() }))
}

pub(crate) fn get(tx: &mut Tx, id: &Uuid) -> Result<Option<Request>> {
    tx.optional(&select("id"), &values![Time::now(), id])
}

pub(crate) fn pending(tx: &mut Tx) -> Result<Vec<Summary>> {
    let sql = format!("SELECT {SUMMARY} FROM requests WHERE {USABLE} AND state = 0 ORDER BY time");
    tx.all(&sql, &values![Time::now()])
}

/// Also succeeds if an earlier attempt has stored this very amendment.
pub(crate) fn amend(tx: &mut Tx, amended: &Request, was: &str) -> Result<bool> {
    let Request { summary, state, expires, sealed, .. } = amended;
    let changed = tx.write(
        "UPDATE requests SET state = $3, expires = $4, sealed = $5
         WHERE id = $1 AND (state = 0 AND sealed = $2 OR state = $3 AND sealed = $5) RETURNING state",
        &values![&summary.id, was, *state as i64, *expires, sealed],
    )?;
    tx.commit()?;
    Ok(changed.optional::<u64>()?.is_some())
}

pub(crate) fn expire(tx: &mut Tx) -> Result<()> {
    tx.write("DELETE FROM requests WHERE expires <= $1", &values![Time::now()]).map(drop)
}

pub(crate) fn any_expired(tx: &mut Tx) -> Result<bool> {
    tx.one("SELECT COUNT(*) FROM requests WHERE expires <= $1", &values![Time::now()])
}
