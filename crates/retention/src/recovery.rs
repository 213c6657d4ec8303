//! Puts entries that a store has lost back into it, from a receipts directory or an export.

use std::collections::HashSet;
use std::path::Path;

use custody_evidence::head::{Proof, TreeHead};
use custody_evidence::statement::{Event, Statement};
use custody_evidence::{Digest, PublicKey};
use custody_review::Source;
use custody_store::{Database, Entry, Filter, Kind, Order, Query, Records};

use crate::{Error, Result};

const PAGE_SIZE: usize = 500;

/// The outcome of [`reimport`].
pub struct Reimported {
    /// How many entries were added to the store.
    pub adopted: usize,
    /// How many were left out, because they belong to another key or log.
    pub foreign: usize,
}

/// Adds the entries in `dir` that the store lacks, if one of `keys` signed them and its log has them.
pub async fn reimport(store: &Database, dir: &Path, keys: &[PublicKey]) -> Result<Reimported> {
    let source = Source::directory(dir).await?;
    let log =
        store.newest_head().await?.and_then(|head| TreeHead::read(&head).ok()).map(|head| head.log);
    let is_ours = |entry: &Entry| {
        let is_proven = |proof: &Proof| {
            TreeHead::read(&proof.tree_head).is_ok_and(|head| {
                log.as_ref().is_none_or(|log| *log == head.log)
                    && head.includes(&entry.envelope.leaf_hash(), &proof.inclusion)
            })
        };
        entry.envelope.signer(keys).is_some() && entry.proof.as_ref().is_some_and(is_proven)
    };
    let mut pruned = HashSet::new();
    for records in [store as &dyn Records, source.calls()] {
        add_pruned(records, &mut pruned).await?;
    }
    let (mut next, mut adopted, mut foreign) = (0, 0, 0);
    loop {
        let entries = source.calls().leaves(next, PAGE_SIZE).await?;
        let Some(last) = entries.last().and_then(|entry| entry.proof.as_ref()) else { break };
        next = last.inclusion.leaf_index + 1;
        let (mut ours, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_ours);
        ours.retain(|entry| !pruned.contains(&entry.envelope.leaf_hash()));
        adopted += store.adopt(ours).await?;
        foreign += others.len();
    }
    Ok(Reimported { adopted, foreign })
}

/// Collects the leaves that were pruned on purpose, which must not come back.
async fn add_pruned(records: &dyn Records, pruned: &mut HashSet<Digest>) -> Result<()> {
    let filter = Filter { kind: Some(Kind::Pruning), ..Filter::default() };
    let mut query = Query { filter, order: Order::OldestFirst, cursor: None, limit: PAGE_SIZE };
    loop {
        let page = records.page(&query).await?;
        for entry in &page.entries {
            if let Event::Pruning { leaves, .. } =
                Statement::read(&entry.envelope).map_err(Error::io)?.event
            {
                pruned.extend(leaves.iter().map(|leaf| leaf.hash));
            }
        }
        query.cursor = Some(page.cursor);
        if !page.more {
            return Ok(());
        }
    }
}
