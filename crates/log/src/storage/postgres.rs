//! Stores a tree in Postgres.
//!
//! A batch is one statement and one row. The statement takes its positions from the tenant's row in
//! `custody_log_trees`, whose lock puts the batches of all replicas in one order.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use custody_evidence::Digest;
use custody_evidence::merkle::Nodes;
use custody_log_client::Leaf;
use custody_sql::{Migration, PostgresPool, Row, Schema, Tx, values};

use super::{Position, Storage, TILE_HEIGHT, TILE_WIDTH, pack, unpack};
use crate::{LogError, Result};

const SCHEMA: Schema = Schema {
    component: "log trees",
    // Beside a SQLite registry, the trees are files.
    migrations: &[Migration {
        sqlite: "",
        postgres: include_str!("../../migrations/trees/0001_initial.sql"),
    }],
};

/// The statement turns `synchronous_commit` on for itself, in case the server has it off.
const APPEND: &str = "
    WITH grown AS (
        UPDATE custody_log_trees SET size = size + length($2::bytea) / 32
        WHERE tenant_id = $1 AND CASE WHEN $5::bigint = 1 THEN size = $3::bigint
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
const TIER_1_INTERVAL: u64 = 16 * TILE_WIDTH;

/// Creates or migrates the tables of the trees.
pub fn migrate(db: &mut Tx) -> Result<()> {
    // agent-custody keeps its trees in `log_leaves`. New trees beside them would be a second history
    // under the same key and ids. An empty table counts too, because its server may be running.
    if db.one("SELECT COUNT(to_regclass('log_leaves'))", &[])? {
        return Err(LogError::invalid(
            "this database holds an agent-custody log in the table log_leaves, and a new log beside it \
             would sign a second history; stop that log, and bring each tenant's leaves into another \
             database with `custody log-admin import`, as \"Coming from agent-custody\" in the manual shows",
        ));
    }
    Ok(SCHEMA.migrate(db)?)
}

pub struct PostgresStorage {
    pool: PostgresPool,
    tenant: String,
}

impl PostgresStorage {
    pub async fn open(pool: PostgresPool, tenant: &str) -> Result<Self> {
        let create = "INSERT INTO custody_log_trees VALUES ($1, 0) ON CONFLICT DO NOTHING";
        pool.query::<Row>(create, &values![tenant]).await?;
        Ok(Self { pool, tenant: tenant.to_owned() })
    }

    async fn leaves(&self, range: Range<u64>) -> Result<Vec<Digest>> {
        let params = values![&self.tenant, range.start, range.end];
        let batches: Vec<Vec<u8>> = self.pool.query(LEAVES, &params).await?;
        let leaves: Vec<_> = batches.iter().flat_map(|batch| unpack(batch)).collect();
        if leaves.len() as u64 != range.end - range.start {
            return Err(LogError::storage(format!("{} lacks leaves {range:?}", self.tenant)));
        }
        Ok(leaves)
    }

    /// Reads interior hashes. Those that nobody has needed yet are computed and stored.
    async fn interior(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>> {
        let select = "SELECT position, hash FROM custody_log_nodes
                      WHERE tenant_id = $1 AND tier = $2 AND position >= $3 AND position < $4";
        let params = values![&self.tenant, u64::from(tier), range.start, range.end];
        let mut known: HashMap<u64, Digest> =
            HashMap::from_iter(self.pool.query(select, &params).await?);
        if let Some(first) = range.clone().find(|position| !known.contains_key(position)) {
            known.extend((first..).zip(self.build_tier(tier, first..range.end).await?));
        }
        Ok(range.map(|position| known[&position]).collect())
    }

    /// Computes the hashes at `range` of `tier` from the tier below, and stores them.
    async fn build_tier(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>> {
        let below = self.hashes(tier - 1, range.start * TILE_WIDTH..range.end * TILE_WIDTH).await?;
        let root = |tile: &[Digest]| {
            let Ok(root) = tile.node(TILE_HEIGHT, 0);
            root
        };
        let roots: Vec<_> = below.chunks(TILE_WIDTH as usize).map(root).collect();
        let insert = "INSERT INTO custody_log_nodes
                      SELECT $1::text, $2::bigint, $3::bigint + n, substring($4::bytea FROM n * 32 + 1 FOR 32)
                      FROM generate_series(0, length($4::bytea) / 32 - 1) AS n ON CONFLICT DO NOTHING";
        let params =
            values![&self.tenant, u64::from(tier), range.start, pack(roots.iter().copied())];
        self.pool.query::<Row>(insert, &params).await?;
        Ok(roots)
    }
}

#[async_trait]
impl Storage for PostgresStorage {
    async fn size(&self) -> Result<u64> {
        let select = "SELECT size FROM custody_log_trees WHERE tenant_id = $1";
        Ok(self.pool.query(select, &values![&self.tenant]).await?.pop().unwrap_or(0))
    }

    async fn hashes(&self, tier: u32, range: Range<u64>) -> Result<Vec<Digest>> {
        match tier {
            _ if range.is_empty() => Ok(Vec::new()),
            0 => self.leaves(range).await,
            _ => self.interior(tier, range).await,
        }
    }

    async fn append(&self, at: Position, leaves: Arc<[Leaf]>) -> Result<Option<u64>> {
        let hashes = pack(leaves.iter().map(|leaf| leaf.hash));
        let (size, last_leaf, is_exact) = match &at {
            Position::After { size, last_leaf } => (*size, last_leaf.as_ref(), false),
            Position::Exactly(size) => (*size, None, true),
        };
        let params = values![&self.tenant, hashes, size, last_leaf, is_exact];
        let Some(first) = self.pool.query(APPEND, &params).await?.pop() else { return Ok(None) };
        let tier_1_len = |size: u64| size / TIER_1_INTERVAL * TIER_1_INTERVAL / TILE_WIDTH;
        let due = tier_1_len(first)..tier_1_len(first + leaves.len() as u64);
        if !due.is_empty()
            && let Err(error) = self.build_tier(1, due).await
        {
            tracing::warn!("interior hashes are left for their first reader to make: {error}");
        }
        Ok(Some(first))
    }

    async fn frozen(&self) -> Result<Option<(u64, Digest)>> {
        let select = "SELECT frozen_size, frozen_root FROM custody_log_trees
                      WHERE tenant_id = $1 AND frozen_size IS NOT NULL";
        Ok(self.pool.query(select, &values![&self.tenant]).await?.pop())
    }

    async fn set_frozen(&self, missing: Option<(u64, Digest)>) -> Result<()> {
        let update = "INSERT INTO custody_log_trees VALUES ($1, 0, $2, $3)
                      ON CONFLICT (tenant_id) DO UPDATE SET frozen_size = $2, frozen_root = $3";
        let (size, root) = missing.unzip();
        self.pool.query::<Row>(update, &values![&self.tenant, size, root.as_ref()]).await?;
        Ok(())
    }
}
