-- Times are milliseconds since 1970. Every table that a call writes to has an ascending integer key,
-- so a batch of calls touches only the last pages of each.

-- Named numbers that describe the store as a whole.
CREATE TABLE marks (name TEXT PRIMARY KEY, value BIGINT NOT NULL);

CREATE TABLE owners (id BIGINT PRIMARY KEY, expires BIGINT);

CREATE TABLE intents (
    ticket BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    id BYTEA NOT NULL,
    time BIGINT NOT NULL,
    agent TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    authorization_seq BIGINT,
    authorized BIGINT NOT NULL,
    has_claims BIGINT NOT NULL,
    salts TEXT,
    predicate TEXT NOT NULL
);

-- The bodies are in a table of their own, so that a search reads little.
CREATE TABLE entries (
    seq BIGINT PRIMARY KEY,
    kind BIGINT NOT NULL,
    id BYTEA NOT NULL,
    time BIGINT NOT NULL,
    agent TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    status TEXT
);

CREATE TABLE bodies (
    seq BIGINT PRIMARY KEY,
    salts TEXT,
    envelope TEXT NOT NULL,
    payload BYTEA NOT NULL
);

CREATE TABLE chunks (
    chunk BIGINT PRIMARY KEY,
    earliest BIGINT NOT NULL,
    latest BIGINT NOT NULL,
    terms BYTEA NOT NULL
);

CREATE TABLE outbox (seq BIGINT PRIMARY KEY, owner BIGINT NOT NULL, log_size BIGINT NOT NULL);

-- `uses` counts the proofs under a head.
CREATE TABLE heads (
    head BIGINT PRIMARY KEY,
    tree_size BIGINT NOT NULL,
    uses BIGINT NOT NULL,
    envelope TEXT NOT NULL
);

CREATE TABLE proofs (
    seq BIGINT PRIMARY KEY,
    leaf_index BIGINT NOT NULL,
    head BIGINT NOT NULL,
    hashes BYTEA NOT NULL
);
CREATE INDEX proofs_by_leaf ON proofs (leaf_index);

-- The value that the last statement of each kind and key announced.
CREATE TABLE stated (
    kind BIGINT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (kind, key)
);

CREATE TABLE revoked_digests (digest BYTEA PRIMARY KEY);
CREATE TABLE revoked_names (name TEXT PRIMARY KEY);

CREATE TABLE facts (session BYTEA PRIMARY KEY, expires BIGINT NOT NULL, ids TEXT NOT NULL);
CREATE INDEX facts_by_expiry ON facts (expires);

CREATE TABLE notes (
    key BYTEA PRIMARY KEY,
    sender BYTEA NOT NULL,
    expires BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX notes_by_expiry ON notes (expires);
CREATE INDEX notes_by_sender ON notes (sender, expires);

-- `receipt` is the latest round of the call that spent it.
CREATE TABLE spent (
    approval BYTEA PRIMARY KEY,
    receipt BYTEA NOT NULL UNIQUE,
    rounds BIGINT NOT NULL
);

CREATE TABLE requests (
    id BYTEA PRIMARY KEY,
    time BIGINT NOT NULL,
    agent TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    call BYTEA NOT NULL UNIQUE,
    party BYTEA NOT NULL,
    state BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    spent_by BYTEA UNIQUE,
    sealed TEXT NOT NULL
);
CREATE INDEX requests_by_expiry ON requests (expires);
CREATE INDEX requests_by_party ON requests (party, state);

CREATE TABLE operations (
    key BYTEA PRIMARY KEY,
    binding BYTEA NOT NULL,
    receipt BYTEA NOT NULL UNIQUE,
    time BIGINT NOT NULL,
    budget TEXT NOT NULL,
    amount BIGINT NOT NULL,
    is_forgotten_unsent BIGINT NOT NULL,
    taken BIGINT NOT NULL,
    settled_by BYTEA,
    settlement_seq BIGINT,
    settlement TEXT,
    outcome TEXT,
    sealed TEXT NOT NULL
);
CREATE INDEX open_operations ON operations (time) WHERE outcome IS NULL;

-- One row for each budget, currency and day.
CREATE TABLE budgets (budget TEXT PRIMARY KEY, used BIGINT NOT NULL);

CREATE TABLE quotas (
    key BYTEA PRIMARY KEY,
    total BIGINT NOT NULL,
    minute_ends BIGINT NOT NULL,
    in_minute BIGINT NOT NULL,
    has_refused BIGINT NOT NULL
);

-- Rows stay uncompressed up to a page, because compressing a receipt costs more than the rest of its
-- call. Tables that are often empty are never truncated, because that takes an exclusive lock.
ALTER TABLE bodies SET (toast_tuple_target = 8160);
ALTER TABLE intents SET (toast_tuple_target = 8160, vacuum_truncate = off);
ALTER TABLE outbox SET (vacuum_truncate = off);
