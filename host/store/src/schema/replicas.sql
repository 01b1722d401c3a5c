CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE credentials (
    caller TEXT NOT NULL,
    name TEXT NOT NULL,
    revision INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    sealed TEXT NOT NULL,
    PRIMARY KEY (caller, name)
);

CREATE TABLE temporaries (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,           -- a hash
    expires_at INTEGER NOT NULL, -- in milliseconds since 1970
    sealed TEXT NOT NULL,
    PRIMARY KEY (kind, key)
);
CREATE INDEX temporaries_by_expiry ON temporaries (expires_at);

CREATE TABLE call_counts (
    caller TEXT PRIMARY KEY,
    minute INTEGER NOT NULL, -- since 1970
    this_minute INTEGER NOT NULL,
    last_minute INTEGER NOT NULL
);

CREATE TABLE kept_results (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    caller TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    sealed TEXT NOT NULL
);

-- An entry stays under the limits that it was written with, which are `days` and `max_bytes`.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    time INTEGER NOT NULL, -- in microseconds since 1970
    stream TEXT NOT NULL,
    days INTEGER NOT NULL,
    max_bytes INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    entry TEXT NOT NULL,
    outcome TEXT
);
CREATE INDEX audit_by_time ON audit (time, id);
CREATE INDEX audit_by_expiry ON audit (expires_at);
CREATE INDEX audit_by_limits ON audit (stream, days, max_bytes, time, bytes);
