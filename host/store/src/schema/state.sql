CREATE TABLE state_owners (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL,
    caller TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    UNIQUE (source, caller)
);
CREATE TABLE state (
    owner INTEGER NOT NULL,
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    expires_at INTEGER, -- in milliseconds since 1970
    writer TEXT,
    value BLOB NOT NULL,
    PRIMARY KEY (owner, space, key)
);
CREATE INDEX state_by_expiry ON state (expires_at) WHERE expires_at IS NOT NULL;
