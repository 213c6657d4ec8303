-- Times are milliseconds since 1970. Every table that a call writes to has an ascending integer key,
-- so a batch of calls touches only the last pages of each.

-- Named numbers that describe the store as a whole.
CREATE TABLE marks (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE owners (id INTEGER PRIMARY KEY, expires INTEGER);

CREATE TABLE intents (
    ticket INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    id BLOB NOT NULL,
    time INTEGER NOT NULL,
    agent TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    authorization_seq INTEGER,
    authorized INTEGER NOT NULL,
    has_claims INTEGER NOT NULL,
    salts TEXT,
    predicate TEXT NOT NULL
);

-- The bodies are in a table of their own, so that a search reads little.
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY,
    kind INTEGER NOT NULL,
    id BLOB NOT NULL,
    time INTEGER NOT NULL,
    agent TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    status TEXT
);

CREATE TABLE bodies (
    seq INTEGER PRIMARY KEY,
    salts TEXT,
    envelope TEXT NOT NULL,
    payload BLOB NOT NULL
);

CREATE TABLE chunks (
    chunk INTEGER PRIMARY KEY,
    earliest INTEGER NOT NULL,
    latest INTEGER NOT NULL,
    terms BLOB NOT NULL
);

CREATE TABLE outbox (seq INTEGER PRIMARY KEY, owner INTEGER NOT NULL, log_size INTEGER NOT NULL);

-- `uses` counts the proofs under a head.
CREATE TABLE heads (
    head INTEGER PRIMARY KEY,
    tree_size INTEGER NOT NULL,
    uses INTEGER NOT NULL,
    envelope TEXT NOT NULL
);

CREATE TABLE proofs (
    seq INTEGER PRIMARY KEY,
    leaf_index INTEGER NOT NULL,
    head INTEGER NOT NULL,
    hashes BLOB NOT NULL
);
CREATE INDEX proofs_by_leaf ON proofs (leaf_index);

-- The value that the last statement of each kind and key announced.
CREATE TABLE stated (
    kind INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;

CREATE TABLE revoked_digests (digest BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE revoked_names (name TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE facts (session BLOB PRIMARY KEY, expires INTEGER NOT NULL, ids TEXT NOT NULL);
CREATE INDEX facts_by_expiry ON facts (expires);

CREATE TABLE notes (
    key BLOB PRIMARY KEY,
    sender BLOB NOT NULL,
    expires INTEGER NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX notes_by_expiry ON notes (expires);
CREATE INDEX notes_by_sender ON notes (sender, expires);

-- `receipt` is the latest round of the call that spent it.
CREATE TABLE spent (
    approval BLOB PRIMARY KEY,
    receipt BLOB NOT NULL UNIQUE,
    rounds INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE requests (
    id BLOB PRIMARY KEY,
    time INTEGER NOT NULL,
    agent TEXT NOT NULL,
    principal TEXT NOT NULL,
    tool TEXT NOT NULL,
    call BLOB NOT NULL UNIQUE,
    party BLOB NOT NULL,
    state INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    spent_by BLOB UNIQUE,
    sealed TEXT NOT NULL
);
CREATE INDEX requests_by_expiry ON requests (expires);
CREATE INDEX requests_by_party ON requests (party, state);

CREATE TABLE operations (
    key BLOB PRIMARY KEY,
    binding BLOB NOT NULL,
    receipt BLOB NOT NULL UNIQUE,
    time INTEGER NOT NULL,
    budget TEXT NOT NULL,
    amount INTEGER NOT NULL,
    is_forgotten_unsent INTEGER NOT NULL,
    taken INTEGER NOT NULL,
    settled_by BLOB,
    settlement_seq INTEGER,
    settlement TEXT,
    outcome TEXT,
    sealed TEXT NOT NULL
);
CREATE INDEX open_operations ON operations (time) WHERE outcome IS NULL;

-- One row for each budget, currency and day.
CREATE TABLE budgets (budget TEXT PRIMARY KEY, used INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE quotas (
    key BLOB PRIMARY KEY,
    total INTEGER NOT NULL,
    minute_ends INTEGER NOT NULL,
    in_minute INTEGER NOT NULL,
    has_refused INTEGER NOT NULL
) WITHOUT ROWID;
