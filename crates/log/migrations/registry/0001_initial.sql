-- This is valid in both SQLite and Postgres. Times are RFC 3339 text, which sorts in time order.
-- Audit ids come from a counter, because the two databases have no common way to generate them.

CREATE TABLE custody_log_tenants (
    id TEXT PRIMARY KEY,
    log_id TEXT UNIQUE,
    plan TEXT NOT NULL,
    quota BIGINT,
    rate_limit BIGINT,
    created_at TEXT NOT NULL,
    disabled_at TEXT
);
CREATE UNIQUE INDEX custody_log_tenants_folded ON custody_log_tenants (lower(id));

CREATE TABLE custody_log_files (
    tenant_id TEXT PRIMARY KEY,
    path TEXT NOT NULL UNIQUE
);

CREATE TABLE custody_log_tokens (
    tenant_id TEXT NOT NULL,
    token_hash TEXT NOT NULL,
    label TEXT NOT NULL,
    created_at TEXT NOT NULL,
    revoked_at TEXT,
    last_used_at TEXT,
    PRIMARY KEY (tenant_id, token_hash)
);

CREATE TABLE custody_log_counter (
    last_id BIGINT NOT NULL
);
INSERT INTO custody_log_counter VALUES (0);

CREATE TABLE custody_log_audit (
    id BIGINT PRIMARY KEY,
    at TEXT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    tenant_id TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX custody_log_audit_by_tenant ON custody_log_audit (tenant_id, id);

CREATE TABLE custody_log_months (
    tenant_id TEXT NOT NULL,
    month TEXT NOT NULL,
    first BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, month)
);

CREATE TABLE custody_log_checkpoints (
    tenant_id TEXT NOT NULL,
    tree_size BIGINT NOT NULL,
    envelope TEXT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (tenant_id, tree_size)
);

CREATE TABLE custody_log_latest (
    tenant_id TEXT PRIMARY KEY,
    tree_size BIGINT NOT NULL,
    envelope TEXT NOT NULL,
    note TEXT NOT NULL
);

CREATE TABLE custody_log_policies (
    tenant_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    name TEXT NOT NULL,
    text TEXT NOT NULL,
    created_at TEXT NOT NULL,
    created_by TEXT NOT NULL,
    PRIMARY KEY (tenant_id, digest)
);
