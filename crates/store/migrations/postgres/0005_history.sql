-- What the rules remember of each caller's earlier calls. `session` is empty for what belongs to the
-- caller as a whole. `who` describes the owner, and `source` the call that set a label, both as JSON.
CREATE TABLE history (
    owner BYTEA NOT NULL,
    session TEXT NOT NULL,
    kind BIGINT NOT NULL,
    name TEXT NOT NULL,
    item TEXT NOT NULL,
    amount BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    source TEXT,
    who TEXT NOT NULL,
    PRIMARY KEY (owner, session, kind, name, item)
);
