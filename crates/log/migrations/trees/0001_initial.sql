-- This is for Postgres only. Hashes do not compress, and `substring` can read just a part of an
-- uncompressed value, so they are stored uncompressed.

CREATE TABLE custody_log_trees (
    tenant_id TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    frozen_size BIGINT,
    frozen_root BYTEA
);

CREATE TABLE custody_log_leaves (
    tenant_id TEXT,
    first BIGINT,
    hashes BYTEA NOT NULL,
    PRIMARY KEY (tenant_id, first)
);
ALTER TABLE custody_log_leaves ALTER COLUMN hashes SET STORAGE EXTERNAL;

CREATE TABLE custody_log_nodes (
    tenant_id TEXT,
    tier BIGINT,
    position BIGINT,
    hash BYTEA NOT NULL,
    PRIMARY KEY (tenant_id, tier, position)
);
