-- Existing rows stay as they are, so this takes no longer for a large store than for a small one.

-- A new intent has its predicate in `packed`, and that predicate's length in `size`. The first
-- release reads `ticket` at the start of each write, so it can write nothing from here on.
ALTER TABLE intents RENAME COLUMN ticket TO number;
ALTER TABLE intents RENAME COLUMN authorization_seq TO precommitted;
ALTER TABLE intents ADD COLUMN size BIGINT, ADD COLUMN packed BYTEA;

-- Replicas take numbers from these without waiting for each other.
CREATE SEQUENCE entry_numbers;
CREATE SEQUENCE intent_numbers;
SELECT setval('entry_numbers', MAX(seq)) FROM entries;
SELECT setval('intent_numbers', MAX(number)) FROM intents;

-- The texts that many packed values repeat, such as a grant, each under the start of its digest.
CREATE TABLE shared_texts (id BYTEA PRIMARY KEY, packed BYTEA NOT NULL);

-- The envelopes of entries that were committed together, from entry `first` on.
CREATE TABLE body_batches (first BIGINT PRIMARY KEY, packed BYTEA NOT NULL);

-- A tree head with the proofs under it, for entries from `first` to `last`. A row of `proofs` refers
-- to it by the negative of `first`.
CREATE TABLE proof_batches (
    first BIGINT PRIMARY KEY,
    last BIGINT NOT NULL,
    tree_size BIGINT NOT NULL,
    packed BYTEA NOT NULL
);

CREATE TABLE mentions (
    bucket BIGINT,
    chunk BIGINT,
    postings BYTEA NOT NULL,
    PRIMARY KEY (bucket, chunk)
);

CREATE TABLE watermarks (name TEXT, value BIGINT, survivors TEXT NOT NULL, PRIMARY KEY (name, value));

-- These have all the rows of their tables, and find them without walking the dead ones.
CREATE VIEW live_intents AS
    SELECT * FROM intents WHERE number = ANY (CAST(
        (SELECT survivors FROM watermarks WHERE name = 'intents' ORDER BY value DESC LIMIT 1) AS BIGINT[]))
    UNION ALL SELECT * FROM intents
    WHERE number > (SELECT COALESCE(MAX(value), 0) FROM watermarks WHERE name = 'intents');
CREATE VIEW live_outbox AS
    SELECT * FROM outbox WHERE seq = ANY (CAST(
        (SELECT survivors FROM watermarks WHERE name = 'outbox' ORDER BY value DESC LIMIT 1) AS BIGINT[]))
    UNION ALL SELECT * FROM outbox
    WHERE seq > (SELECT COALESCE(MAX(value), 0) FROM watermarks WHERE name = 'outbox');

-- Postgres empties an unlogged table when it recovers from a crash, which may have lost commits.
CREATE UNLOGGED TABLE crash_marker (one BIGINT PRIMARY KEY, created BIGINT NOT NULL);

-- `server_run` changes whenever Postgres is started, or recovers from a crash.
CREATE VIEW store_identity AS SELECT
    COALESCE((SELECT value FROM marks WHERE name = 'standing'), 0) AS state,
    COALESCE((SELECT value FROM marks WHERE name = 'recovered at'), 0) AS recovered_at,
    CAST(EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1000 AS BIGINT)
        + COALESCE((SELECT created FROM crash_marker WHERE one = 1), 0) AS server_run;

CREATE TABLE fences (
    owner BIGINT,
    connection BIGINT,
    expires BIGINT NOT NULL,
    PRIMARY KEY (owner, connection)
);

-- Every write transaction begins with this check, so it is a function, whose plans Postgres keeps.
-- It is what `writer/observation.rs` requires on SQLite, and that no fence stands against the sender.
CREATE FUNCTION may_write(
    entry_seq BIGINT, entry_id BYTEA, entry_time BIGINT, state BIGINT, recovered_at BIGINT,
    server_run BIGINT, sender BIGINT, sender_connection BIGINT
) RETURNS BOOLEAN LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(sender);
    RETURN NOT EXISTS (SELECT 1 FROM fences WHERE owner = sender AND connection >= sender_connection)
        AND EXISTS (SELECT 1 FROM store_identity it WHERE it.state = may_write.state
            AND it.recovered_at = may_write.recovered_at AND it.server_run = may_write.server_run)
        AND (entry_seq = 0 OR EXISTS
            (SELECT 1 FROM entries WHERE seq = entry_seq AND id = entry_id AND time = entry_time));
END $$;

ALTER TABLE revoked_digests ADD COLUMN number BIGINT DEFAULT 0;
CREATE INDEX revoked_digests_by_number ON revoked_digests (number);

-- Each update raises `version`, which puts the live row after its dead ones in the index. It is then
-- found at once, however many of those an open snapshot keeps.
ALTER TABLE budgets ADD COLUMN version BIGINT NOT NULL DEFAULT 0,
    DROP CONSTRAINT budgets_pkey, ADD PRIMARY KEY (budget, version);
ALTER TABLE quotas ADD COLUMN version BIGINT NOT NULL DEFAULT 0, ADD COLUMN expires BIGINT,
    DROP CONSTRAINT quotas_pkey, ADD PRIMARY KEY (key, version);

-- Packed values are compressed already, so Postgres need not try.
ALTER TABLE body_batches ALTER packed SET STORAGE EXTERNAL;
ALTER TABLE intents ALTER packed SET STORAGE EXTERNAL;
ALTER TABLE proof_batches ALTER packed SET STORAGE EXTERNAL;

-- A long backup lets these two grow, and a vacuum should give that space back.
ALTER TABLE intents RESET (vacuum_truncate);
ALTER TABLE outbox RESET (vacuum_truncate);
