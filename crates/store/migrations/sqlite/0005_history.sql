-- What the rules remember of each caller's earlier calls. `session` is empty for what belongs to the
-- caller as a whole. `who` describes the owner, and `source` the call that set a label, both as JSON.
CREATE TABLE history (
    owner BLOB NOT NULL,
    session TEXT NOT NULL,
    kind INTEGER NOT NULL,
    name TEXT NOT NULL,
    item TEXT NOT NULL,
    amount INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    source TEXT,
    who TEXT NOT NULL,
    PRIMARY KEY (owner, session, kind, name, item)
) WITHOUT ROWID;

PRAGMA user_version = 5;
