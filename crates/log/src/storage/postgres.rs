//! A tree in Postgres.
//!
//! A batch is one statement and one row. The statement takes its positions from the tenant's row in
//! `custody_log_trees`, whose lock puts the batches of all replicas in one order.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::Digest;
use custody_evidence::merkle::Nodes;
use custody_log_client::Leaf;
use deadpool_postgres::{Object, Pool};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row};

use super::{Position, Storage, TILE_HEIGHT, TILE_WIDTH, pack, unpack};
use crate::LogError;

/// The tables. Hashes do not compress, and `substring` reads uncompressed values in part.
pub const SCHEMA: &[&str] = &["
    CREATE TABLE custody_log_trees (
        tenant_id TEXT PRIMARY KEY, size BIGINT NOT NULL, frozen_size BIGINT, frozen_root BYTEA);
    CREATE TABLE custody_log_leaves (
        tenant_id TEXT, first BIGINT, hashes BYTEA NOT NULL, PRIMARY KEY (tenant_id, first));
    ALTER TABLE custody_log_leaves ALTER COLUMN hashes SET STORAGE EXTERNAL;
    CREATE TABLE custody_log_nodes (
        tenant_id TEXT, tier BIGINT, position BIGINT, hash BYTEA NOT NULL,
        PRIMARY KEY (tenant_id, tier, position));
"];

/// A server may be set to acknowledge commits before they are durable; this one commit is not.
const APPEND: &str = "
    WITH grown AS (
        UPDATE custody_log_trees SET size = size + length($2::bytea) / 32
        WHERE tenant_id = $1 AND CASE WHEN $5 THEN size = $3::bigint
        ELSE frozen_size IS NULL AND $4::bytea IS NOT DISTINCT FROM (
            SELECT substring(hashes FROM (($3::bigint - 1 - first) * 32 + 1)::int FOR 32)
            FROM custody_log_leaves WHERE tenant_id = $1 AND first < $3
            ORDER BY first DESC LIMIT 1) END
        RETURNING size - length($2::bytea) / 32 AS first)
    INSERT INTO custody_log_leaves SELECT $1, first, $2 FROM grown
    RETURNING first, CASE WHEN current_setting('synchronous_commit') = 'off'
        THEN set_config('synchronous_commit', 'on', true) END";

const LEAVES: &str = "
    SELECT substring(hashes FROM (greatest($2::bigint - first, 0) * 32 + 1)::int
                            FOR (($3::bigint - greatest($2, first)) * 32)::int)
    FROM custody_log_leaves
    WHERE tenant_id = $1 AND first < $3 AND first >= (
        SELECT max(first) FROM custody_log_leaves WHERE tenant_id = $1 AND first <= $2)
    ORDER BY first";

/// Tier 1 is brought up to date once in this many leaves, so that no reader has much of it to make.
const SUMMARY_EVERY: u64 = 16 * TILE_WIDTH;

/// agent-custody keeps its trees in `log_leaves`. Trees that began empty beside them would be a
/// second history under the same key and ids. An empty table counts, as its server may be running.
pub async fn refuse_foreign_log(client: &Client) -> Result<(), LogError> {
    if client.query_one("SELECT to_regclass('log_leaves') IS NULL", &[]).await?.try_get(0)? {
        return Ok(());
    }
    Err(LogError::invalid(
        "this database holds an agent-custody log in the table log_leaves, and a new log beside it \
         would sign a second history; stop that log, and bring each tenant's leaves into another \
         database with `custody log-admin import`, as \"Coming from agent-custody\" in the manual shows",
    ))
}

/// How long the server may take to answer. Keep-alives do not end a wait for one that has frozen.
pub const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// The outcome of work on `client` that was given [`QUERY_TIMEOUT`]. A connection that is still
/// waiting for an answer does not go back to its pool.
pub fn in_time<T>(
    outcome: Result<Result<T, tokio_postgres::Error>, Elapsed>,
    client: Object,
) -> Result<T, LogError> {
    let Ok(answer) = outcome else {
        drop(Object::take(client));
        return Err(LogError::storage("Postgres does not answer"));
    };
    Ok(answer?)
}

pub struct PostgresStorage {
    pool: Pool,
    tenant: String,
}

impl PostgresStorage {
    pub async fn open(pool: Pool, tenant: &str) -> Result<Self, LogError> {
        let storage = Self { pool, tenant: tenant.to_owned() };
        let create = "INSERT INTO custody_log_trees VALUES ($1, 0) ON CONFLICT DO NOTHING";
        storage.query(create, &[]).await?;
        Ok(storage)
    }

    /// Runs a statement whose `$1` is the tenant.
    async fn query(&self, sql: &str, rest: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, LogError> {
        let client = self.pool.get().await?;
        let tenant: &(dyn ToSql + Sync) = &self.tenant;
        let params = [&[tenant], rest].concat();
        let query = async { client.query(&client.prepare_cached(sql).await?, &params).await };
        in_time(timeout(QUERY_TIMEOUT, query).await, client)
    }

    async fn leaves(&self, range: Range<u64>) -> Result<Vec<Digest>, LogError> {
        let mut leaves = Vec::new();
        for row in self.query(LEAVES, &[&(range.start as i64), &(range.end as i64)]).await? {
            leaves.extend(unpack(row.try_get(0)?));
        }
        if leaves.len() as u64 != range.end - range.start {
            return Err(LogError::storage(format!("{} lacks leaves {range:?}", self.tenant)));
        }
        Ok(leaves)
    }

    /// Reads interior hashes, making and storing those that nobody has needed yet.
    async fn interior(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>, LogError> {
        let select = "SELECT position, hash FROM custody_log_nodes
                      WHERE tenant_id = $1 AND tier = $2 AND position >= $3 AND position < $4";
        let (start, end) = (range.start as i64, range.end as i64);
        let mut known = HashMap::new();
        for row in self.query(select, &[&i64::from(tier), &start, &end]).await? {
            let position = row.try_get::<_, i64>(0)? as u64;
            known.extend(unpack(row.try_get(1)?).map(|hash| (position, hash)));
        }
        if let Some(first) = range.clone().find(|position| !known.contains_key(position)) {
            known.extend((first..).zip(self.summarise(tier, first..range.end).await?));
        }
        Ok(range.map(|position| known[&position]).collect())
    }

    async fn summarise(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>, LogError> {
        let below = self.hashes(tier - 1, range.start * TILE_WIDTH..range.end * TILE_WIDTH).await?;
        let root = |tile: &[Digest]| {
            let Ok(root) = tile.node(TILE_HEIGHT, 0);
            root
        };
        let roots: Vec<_> = below.chunks(TILE_WIDTH as usize).map(root).collect();
        let insert = "INSERT INTO custody_log_nodes
                      SELECT $1::text, $2::bigint, $3::bigint + n, substring($4::bytea FROM n * 32 + 1 FOR 32)
                      FROM generate_series(0, length($4::bytea) / 32 - 1) AS n ON CONFLICT DO NOTHING";
        let packed = pack(roots.iter().copied());
        self.query(insert, &[&i64::from(tier), &(range.start as i64), &packed]).await?;
        Ok(roots)
    }
}

#[async_trait]
impl Storage for PostgresStorage {
    async fn size(&self) -> Result<u64, LogError> {
        let rows =
            self.query("SELECT size FROM custody_log_trees WHERE tenant_id = $1", &[]).await?;
        Ok(rows.first().map_or(Ok(0_i64), |row| row.try_get(0))? as u64)
    }

    async fn hashes(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>, LogError> {
        match tier {
            _ if range.is_empty() => Ok(Vec::new()),
            0 => self.leaves(range).await,
            _ => self.interior(tier, range).await,
        }
    }

    async fn append(&self, at: Position, leaves: Arc<[Leaf]>) -> Result<Option<u64>, LogError> {
        let hashes = pack(leaves.iter().map(|leaf| leaf.hash));
        let (size, last_leaf, is_exact) = match at {
            Position::After { size, last_leaf } => {
                (size, last_leaf.map(|hash| hash.0.to_vec()), false)
            }
            Position::Exactly(size) => (size, None, true),
        };
        let rows = self.query(APPEND, &[&hashes, &(size as i64), &last_leaf, &is_exact]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let first = row.try_get::<_, i64>(0)? as u64;
        let summarised = |size| size / SUMMARY_EVERY * SUMMARY_EVERY / TILE_WIDTH;
        let due = summarised(first)..summarised(first + leaves.len() as u64);
        if !due.is_empty()
            && let Err(error) = self.summarise(1, due).await
        {
            tracing::warn!("interior hashes are left for their first reader to make: {error}");
        }
        Ok(Some(first))
    }

    async fn frozen(&self) -> Result<Option<(u64, Digest)>, LogError> {
        let select = "SELECT frozen_size, frozen_root FROM custody_log_trees
                      WHERE tenant_id = $1 AND frozen_size IS NOT NULL";
        let Some(row) = self.query(select, &[]).await?.pop() else { return Ok(None) };
        let size = row.try_get::<_, i64>(0)? as u64;
        Ok(unpack(row.try_get(1)?).next().map(|root| (size, root)))
    }

    async fn set_frozen(&self, lacking: Option<(u64, Digest)>) -> Result<(), LogError> {
        let update = "INSERT INTO custody_log_trees VALUES ($1, 0, $2, $3)
                      ON CONFLICT (tenant_id) DO UPDATE SET frozen_size = $2, frozen_root = $3";
        let (size, root) = lacking.map(|(size, root)| (size as i64, root.0.to_vec())).unzip();
        self.query(update, &[&size, &root]).await.map(drop)
    }
}
