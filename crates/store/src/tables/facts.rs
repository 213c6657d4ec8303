//! Stores the ids of the facts that each session has been served.

use std::time::Duration;

use custody_evidence::{Digest, Json, Time};
use custody_sql::{Error, Result, Tx, values};

const MAX_IDS: usize = 1000;
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn remember(tx: &mut Tx, session: &Digest, ids: Vec<String>) -> Result<()> {
    let stored: Option<(String, Time)> =
        tx.optional("SELECT ids, expires FROM facts WHERE session = $1", &values![session])?;
    let (text, now) = (stored.as_ref().map(|(text, _)| text), Time::now());
    let mut known = parse(text.filter(|_| stored.as_ref().is_some_and(|it| it.1 > now)))?;
    for id in ids {
        if known.len() < MAX_IDS && !known.contains(&id) {
            known.push(id);
        }
    }
    tx.require(
        "INSERT INTO facts VALUES ($1, $2, $3)
         ON CONFLICT (session) DO UPDATE SET expires = $2, ids = $3 WHERE facts.ids = $4",
        &values![session, now.plus(LIFETIME), Json::from(known).to_exact(), text],
    )
}

pub(crate) fn list(tx: &mut Tx, session: &Digest) -> Result<Vec<String>> {
    let text: Option<String> = tx.optional(
        "SELECT ids FROM facts WHERE session = $1 AND expires > $2",
        &values![session, Time::now()],
    )?;
    parse(text.as_ref())
}

fn parse(text: Option<&String>) -> Result<Vec<String>> {
    let ids = text.map_or(Ok(Vec::new()), |text| serde_json::from_str(text));
    ids.map_err(|error| Error::Damaged(format!("a session's fact ids: {error}")))
}
