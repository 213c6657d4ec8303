-- The session that each caller has at each upstream, so that every replica uses the same one.
CREATE TABLE sessions (
    key BYTEA PRIMARY KEY,
    upstream BYTEA NOT NULL,
    expires BIGINT NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX sessions_by_upstream ON sessions (upstream, expires);
CREATE INDEX sessions_by_expiry ON sessions (expires);
