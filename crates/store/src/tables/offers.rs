//! Records the tools that upstreams have offered, as metadata whose value is when each was first seen.

use custody_evidence::Time;
use custody_sql::{Command, Result, Tx, values};
use serde::{Deserialize, Serialize};

use crate::Reader;

/// A name is this prefix and the offer as JSON.
const PREFIX: &str = "offered ";

/// A tool, as an upstream once listed it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// The upstream's name.
    pub upstream: String,
    /// What the upstream calls the tool.
    pub own_name: String,
    /// What agents called it then.
    pub name: String,
}

impl Reader {
    /// Every tool that an upstream has ever offered.
    pub async fn offers(&self) -> crate::Result<Vec<Offer>> {
        self.read(list).await
    }
}

pub(crate) fn add(tx: &mut Tx, offers: &[Offer]) -> Result<()> {
    let keys: Vec<_> =
        offers.iter().map(|offer| format!("{PREFIX}{}", serde_json::json!(offer))).collect();
    let now = Time::now();
    let rows = keys.iter().map(|key| values![key, now]);
    tx.queue(Command::rows("INSERT INTO marks VALUES {rows} ON CONFLICT DO NOTHING", rows))
        .map(drop)
}

fn list(tx: &mut Tx) -> Result<Vec<Offer>> {
    let texts = super::metadata::names_after(tx, PREFIX)?;
    Ok(texts.iter().filter_map(|text| serde_json::from_str(text).ok()).collect())
}
