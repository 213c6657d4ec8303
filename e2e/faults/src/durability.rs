//! Checks the sixth promise: the keys and the evidence that existed between faults still exist at
//! the end.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use custody_evidence::Digest;
use custody_evidence::published::Checkpoint;
use custody_store::{Filter, Order, Query, Seq};

use crate::environment::Readers;

/// Each root covers all earlier leaves, and the fifth promise ties every leaf to an entry of the
/// store. So the newest of each kind stands for all before it.
#[derive(Default)]
pub struct Snapshots {
    identities: BTreeSet<(String, Digest)>,
    entries: Vec<(Seq, Digest)>,
    roots: Vec<(u64, Digest)>,
    countersigned: Vec<Checkpoint>,
}

impl Snapshots {
    /// Records the keys, and the newest evidence of the store, the log and the witness.
    pub async fn record(&mut self, readers: &Readers) -> Result<()> {
        let entry = entry_before(readers, None).await?.context("the store is empty")?;
        let head = readers.log.head().await?.head;
        let latest = readers.witness.latest(&readers.tenant).await?;
        self.countersigned.push(latest.context("the witness has signed nothing yet")?);
        self.identities.extend(readers.identities.clone());
        self.entries.push(entry);
        self.roots.push((head.tree_size, head.root_hash));
        Ok(())
    }

    /// Returns a line that says how much was compared.
    pub async fn check(&self, readers: &Readers) -> Result<String> {
        let is_lost = |(name, was): &&(String, Digest)| readers.identities.get(name) != Some(was);
        let lost: BTreeSet<_> = self.identities.iter().filter(is_lost).map(|it| &it.0).collect();
        let mut lost: Vec<_> = lost.into_iter().cloned().collect();
        for &(seq, hash) in &self.entries {
            if entry_before(readers, Some(seq + 1)).await? != Some((seq, hash)) {
                lost.push(format!("the store's entry {seq}"));
            }
        }
        for &(size, root) in &self.roots {
            if readers.log.root(size).await.ok() != Some(root) {
                lost.push(format!("the log's first {size} leaves"));
            }
        }
        for signed in &self.countersigned {
            let now = readers.witness.at(&readers.tenant, signed.tree_size).await?;
            // A quiet tree is signed again, with a later time.
            if now.is_none_or(|now| now.root_hash != signed.root_hash) {
                lost.push(format!("the witness's copy of size {}", signed.tree_size));
            }
        }
        ensure!(lost.is_empty(), "these are gone or changed: {}", lost.join(", "));
        let (identities, moments) = (self.identities.len(), self.entries.len());
        Ok(format!("{identities} keys, tokens and volumes, and the evidence of {moments} moments"))
    }
}

/// The number and the hash of the store's newest entry below `cursor`.
async fn entry_before(readers: &Readers, cursor: Option<Seq>) -> Result<Option<(Seq, Digest)>> {
    let query = Query { filter: Filter::default(), order: Order::NewestFirst, cursor, limit: 1 };
    let entries = readers.store.page(&query).await?.entries;
    Ok(entries.first().map(|entry| (entry.seq, entry.envelope.leaf_hash())))
}
