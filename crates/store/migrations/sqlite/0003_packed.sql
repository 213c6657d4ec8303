-- Existing rows stay as they are, so this takes no longer for a large store than for a small one.

-- A new intent has its predicate in `packed`, and that predicate's length in `size`.
ALTER TABLE intents RENAME COLUMN ticket TO number;
ALTER TABLE intents RENAME COLUMN authorization_seq TO precommitted;
ALTER TABLE intents ADD COLUMN size INTEGER;
ALTER TABLE intents ADD COLUMN packed BLOB;

-- The texts that many packed values repeat, such as a grant, each under the start of its digest.
CREATE TABLE shared_texts (id BLOB PRIMARY KEY, packed BLOB NOT NULL);

-- The envelopes of entries that were committed together, from entry `first` on.
CREATE TABLE body_batches (first INTEGER PRIMARY KEY, packed BLOB NOT NULL);

-- A tree head with the proofs under it, for entries from `first` to `last`. A row of `proofs` refers
-- to it by the negative of `first`.
CREATE TABLE proof_batches (
    first INTEGER PRIMARY KEY,
    last INTEGER NOT NULL,
    tree_size INTEGER NOT NULL,
    packed BLOB NOT NULL
);

CREATE TABLE mentions (
    bucket INTEGER NOT NULL,
    chunk INTEGER NOT NULL,
    postings BLOB NOT NULL,
    PRIMARY KEY (bucket, chunk)
);

CREATE TABLE watermarks (
    name TEXT,
    value INTEGER,
    survivors TEXT NOT NULL,
    PRIMARY KEY (name, value)
) WITHOUT ROWID;

-- SQLite keeps no dead rows, so these have nothing to leave out.
CREATE VIEW live_intents AS SELECT * FROM intents;
CREATE VIEW live_outbox AS SELECT * FROM outbox;

CREATE VIEW store_identity AS SELECT
    COALESCE((SELECT value FROM marks WHERE name = 'standing'), 0) AS state,
    COALESCE((SELECT value FROM marks WHERE name = 'recovered at'), 0) AS recovered_at,
    0 AS server_run;

CREATE TABLE fences (
    owner INTEGER,
    connection INTEGER,
    expires INTEGER NOT NULL,
    PRIMARY KEY (owner, connection)
) WITHOUT ROWID;

ALTER TABLE revoked_digests ADD COLUMN number INTEGER DEFAULT 0;
CREATE INDEX revoked_digests_by_number ON revoked_digests (number);

-- These two have a `version` only so that the same statements work on Postgres.
ALTER TABLE budgets RENAME TO old_budgets;
CREATE TABLE budgets (
    budget TEXT,
    used INTEGER NOT NULL,
    version INTEGER,
    PRIMARY KEY (budget, version)
) WITHOUT ROWID;
INSERT INTO budgets SELECT budget, used, 0 FROM old_budgets;
DROP TABLE old_budgets;

ALTER TABLE quotas RENAME TO old_quotas;
CREATE TABLE quotas (
    key BLOB,
    total INTEGER NOT NULL,
    minute_ends INTEGER NOT NULL,
    in_minute INTEGER NOT NULL,
    has_refused INTEGER NOT NULL,
    version INTEGER,
    expires INTEGER,
    PRIMARY KEY (key, version)
) WITHOUT ROWID;
INSERT INTO quotas SELECT key, total, minute_ends, in_minute, has_refused, 0, NULL FROM old_quotas;
DROP TABLE old_quotas;

PRAGMA user_version = 3;
