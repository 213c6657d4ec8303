//! Chooses the two tree heads that enclose a period.

use std::sync::Arc;

use custody_evidence::head::{Proof, TreeHead};
use custody_evidence::merkle::Inclusion;
use custody_evidence::{Envelope, Time};
use custody_log_client::SignedHead;
use custody_store::{Filter, Order, Records};

use super::layout::Checkpoint;
use crate::source::Pages;
use crate::{Error, Logs, Result};

/// The time that an export must cover. Both ends belong to it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    /// Its start. If unset, it starts with the log.
    pub from: Option<Time>,
    /// Its end. If unset, it ends as late as completeness can be proven.
    pub to: Option<Time>,
}

pub(super) struct Bounds {
    /// The last head before the period, and the proof of a leaf under it, at which the export starts.
    pub older: Option<(SignedHead, Inclusion)>,
    pub newer: SignedHead,
    pub witnessed: Vec<Checkpoint>,
    /// How many leaves the store has beyond `newer`.
    pub later_leaves: u64,
}

fn read_head(envelope: impl Into<Arc<Envelope>>) -> Result<SignedHead> {
    SignedHead::read(envelope).map_err(Error::invalid)
}

impl Bounds {
    pub async fn find(records: &dyn Records, logs: &Logs, period: Period) -> Result<Self> {
        let newest = records.newest_head().await?;
        let newest =
            read_head(newest.ok_or_else(|| Error::invalid("nothing has been logged yet"))?)?;
        let size = newest.head.tree_size;
        let older = match period.from {
            Some(from) => bisect_heads(records, size, |head| head.timestamp < from).await?.0,
            None => None,
        };
        let read = |proof: Proof| read_head(proof.tree_head).map(|head| (head, proof.inclusion));
        let older = older.map(read).transpose()?;
        let seen = witnessed_heads(logs).await?;
        let newer = match period.to.filter(|to| *to < Time::now()) {
            Some(to) => head_after(records, logs, newest, to).await?,
            None => {
                let stored = seen.iter().filter(|seen| seen.head.tree_size <= size);
                stored.min_by_key(|seen| seen.head.tree_size).cloned().unwrap_or(newest)
            }
        };
        let needed =
            newer.head.tree_size.max(older.as_ref().map_or(0, |(older, _)| older.head.tree_size));
        let mut witnessed = Vec::new();
        for SignedHead { head, envelope } in
            seen.iter().filter(|seen| seen.head.tree_size >= needed)
        {
            let proof = logs.consistency(newer.head.tree_size, head.tree_size).await?;
            witnessed.extend(proof.map(|proof| Checkpoint::new(envelope, proof)));
        }
        if !logs.witnesses.is_empty() && (witnessed.is_empty() || newer.head.tree_size < needed) {
            let most = seen.iter().map(|seen| seen.head.tree_size).max().unwrap_or(0);
            return Err(Error::Invalid(format!(
                "the export needs {needed} leaves countersigned, and the witnesses have seen {most}; \
                 try again after their next round, or pass --unwitnessed"
            )));
        }
        let later_leaves = logs.size().await.max(size).saturating_sub(newer.head.tree_size);
        Ok(Self { older, newer, witnessed, later_leaves })
    }
}

/// Finds by bisection the last proof whose head is `early`, and the first whose head is not.
async fn bisect_heads(
    records: &dyn Records,
    size: u64,
    early: impl Fn(&TreeHead) -> bool,
) -> Result<(Option<Proof>, Option<Proof>)> {
    let (mut low, mut high, mut before, mut after) = (0, size, None, None);
    while low < high {
        let middle = low.midpoint(high);
        match records.leaves(middle, 1).await?.pop().and_then(|entry| entry.proof) {
            Some(proof) if early(&read_head(proof.tree_head.clone())?.head) => {
                (low, before) = (proof.inclusion.leaf_index.max(middle) + 1, Some(proof));
            }
            found => (high, after) = (middle, found.or(after)),
        }
    }
    Ok((before, after))
}

/// A head that was signed after `to`, if there is one, and covers every call that arrived by then.
async fn head_after(
    records: &dyn Records,
    logs: &Logs,
    newest: SignedHead,
    to: Time,
) -> Result<SignedHead> {
    let filter = Filter { to: Some(to), ..Filter::default() };
    let last = Pages::new(records, filter, Order::NewestFirst).next().await?.unwrap_or_default();
    let running = records.in_flight().await?.iter().any(|call| call.time <= to);
    let proofs =
        last.into_iter().map(|entry| entry.proof).collect::<Option<Vec<_>>>().filter(|_| !running);
    let unfinished = "calls of this period are still running or wait for the log; \
                      try again when `custody receipts list` shows none";
    let proofs = proofs.ok_or_else(|| Error::invalid(unfinished))?;
    let Some(after) =
        bisect_heads(records, newest.head.tree_size, |head| head.timestamp <= to).await?.1
    else {
        // Nothing was logged since, so only the log itself can say that it is still that size.
        let fresh = match &logs.reader {
            Some(reader) => Some(reader.head().await?),
            None => None,
        };
        return Ok(fresh.filter(|fresh| fresh.head.tree() == newest.head.tree()).unwrap_or(newest));
    };
    let latest = proofs
        .into_iter()
        .fold(after, |a, b| if b.inclusion.tree_size > a.inclusion.tree_size { b } else { a });
    read_head(latest.tree_head)
}

/// The latest head of each witness that answers.
async fn witnessed_heads(logs: &Logs) -> Result<Vec<SignedHead>> {
    let mut heads = Vec::new();
    for witness in &logs.witnesses {
        match witness.latest(&logs.tenant).await {
            Ok(latest) => {
                heads.extend(latest.map(|checkpoint| read_head(checkpoint.envelope)).transpose()?)
            }
            Err(error) => tracing::warn!("{error}"),
        }
    }
    heads.retain(|seen| seen.head.tree_size > 0);
    Ok(heads)
}
