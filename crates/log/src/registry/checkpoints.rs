//! Stores the published checkpoints: the first at each size, and the newest one.

use std::collections::HashMap;

use custody_evidence::Envelope;
use custody_evidence::note::Note;
use custody_evidence::published::Checkpoint;
use custody_log_client::SignedHead;
use custody_sql::sql;
use serde::Deserialize;

use super::Registry;
use crate::{LogError, Result};

const PAGE_ROWS: u64 = 1000;

/// A checkpoint, as a signed tree head and as a C2SP note.
#[derive(Clone, PartialEq)]
pub(crate) struct StoredCheckpoint {
    pub tenant: String,
    pub signed: SignedHead,
    /// The note has the cosignatures gathered so far.
    pub note: Note,
}

#[derive(Deserialize)]
struct Row {
    tenant_id: String,
    envelope: String,
    note: String,
}

impl StoredCheckpoint {
    fn read(row: Row) -> Result<Self> {
        let envelope = Envelope::parse(row.envelope).map_err(LogError::storage)?;
        Ok(Self {
            tenant: row.tenant_id,
            signed: SignedHead::read(envelope).map_err(LogError::storage)?,
            note: row.note.parse().map_err(LogError::storage)?,
        })
    }

    pub fn size(&self) -> u64 {
        self.signed.head.tree_size
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::new(&self.tenant, &self.signed.head, Envelope::clone(&self.signed.envelope))
    }
}

impl Registry {
    /// The tenant's newest checkpoint.
    pub async fn latest_checkpoint(&self, tenant: &str) -> Result<Option<Checkpoint>> {
        Ok(self.latest(tenant).await?.map(|latest| latest.checkpoint()))
    }

    pub(crate) async fn latest(&self, tenant: &str) -> Result<Option<StoredCheckpoint>> {
        let select = sql!("SELECT * FROM custody_log_latest WHERE tenant_id = $1", tenant);
        self.db.row(select).await?.map(StoredCheckpoint::read).transpose()
    }

    pub(crate) async fn latest_of_all(&self) -> Result<HashMap<String, StoredCheckpoint>> {
        let rows: Vec<Row> = self.db.rows(sql!("SELECT * FROM custody_log_latest")).await?;
        rows.into_iter()
            .map(|row| Ok((row.tenant_id.clone(), StoredCheckpoint::read(row)?)))
            .collect()
    }

    /// The next page of the tenant's checkpoints, from size `smallest` up.
    pub(crate) async fn checkpoints(
        &self,
        tenant: &str,
        smallest: u64,
    ) -> Result<Vec<StoredCheckpoint>> {
        let select = "SELECT * FROM custody_log_checkpoints
                      WHERE tenant_id = $1 AND tree_size >= $2 ORDER BY tree_size LIMIT $3";
        let rows = self.db.rows(sql!(select, tenant, smallest, PAGE_ROWS)).await?;
        rows.into_iter().map(StoredCheckpoint::read).collect()
    }

    pub(crate) async fn checkpoint_at(
        &self,
        tenant: &str,
        size: u64,
    ) -> Result<Option<StoredCheckpoint>> {
        let select =
            "SELECT * FROM custody_log_checkpoints WHERE tenant_id = $1 AND tree_size = $2";
        self.db.row(sql!(select, tenant, size)).await?.map(StoredCheckpoint::read).transpose()
    }

    /// Stores a checkpoint, unless a larger one is there.
    pub(crate) async fn save_checkpoint(&self, published: &StoredCheckpoint) -> Result<()> {
        let latest =
            "INSERT INTO custody_log_latest VALUES ($1, $2, $3, $4) ON CONFLICT (tenant_id)
                      DO UPDATE SET tree_size = $2, envelope = $3, note = $4
                      WHERE custody_log_latest.tree_size <= $2";
        let listed = "INSERT INTO custody_log_checkpoints VALUES ($1, $2, $3, $4)
                      ON CONFLICT (tenant_id, tree_size) DO UPDATE SET note = $4";
        let StoredCheckpoint { tenant, signed, note } = published;
        let [latest, listed] = [latest, listed].map(|text| {
            sql!(text, tenant.as_str(), published.size(), signed.envelope.leaf(), note.to_string())
        });
        self.db.change(latest, vec![listed]).await?;
        Ok(())
    }
}
