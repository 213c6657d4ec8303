-- The session that each caller has at each upstream, so that every replica uses the same one.
CREATE TABLE sessions (
    key BLOB PRIMARY KEY,
    upstream BLOB NOT NULL,
    expires INTEGER NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX sessions_by_upstream ON sessions (upstream, expires);
CREATE INDEX sessions_by_expiry ON sessions (expires);

-- The first release looks for the version here, and this makes it refuse the store as a newer one.
PRAGMA user_version = 2;
