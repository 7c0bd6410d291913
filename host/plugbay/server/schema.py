"""Format 1 of the server's database, in SQL that SQLite and PostgreSQL both take.

Times are ISO 8601 text in UTC. A `sealed` column opens only in its own row.
"""

FORMAT = 1

# A query must repeat this term for SQLite to use the index of the calls that have not ended.
OPEN = "status IN ('running', 'pending')"

SCHEMA = f"""
CREATE TABLE server (format INTEGER NOT NULL, id TEXT NOT NULL, secret BLOB NOT NULL);
CREATE TABLE organisations (name TEXT PRIMARY KEY);
CREATE TABLE allowed (
    organisation TEXT NOT NULL REFERENCES organisations,
    package TEXT NOT NULL,
    PRIMARY KEY (organisation, package)
);
CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    organisation TEXT NOT NULL REFERENCES organisations,
    balance BIGINT NOT NULL,
    roles TEXT NOT NULL  -- with spaces between
);
CREATE INDEX members ON accounts (organisation);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL REFERENCES accounts,
    created TEXT NOT NULL,
    revoked TEXT,
    hash TEXT NOT NULL UNIQUE
);
CREATE TABLE model_calls (
    account TEXT NOT NULL REFERENCES accounts,
    id TEXT NOT NULL,
    started TEXT NOT NULL,
    PRIMARY KEY (account, id)
);
CREATE TABLE ledger (
    account TEXT NOT NULL REFERENCES accounts,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    created TEXT NOT NULL,
    amount BIGINT NOT NULL,
    model TEXT,
    input_tokens BIGINT,
    output_tokens BIGINT,
    estimated BOOLEAN NOT NULL,
    run TEXT,
    PRIMARY KEY (account, kind, id)
);
CREATE INDEX charges_of_runs ON ledger (account, run, created) WHERE run IS NOT NULL;
CREATE TABLE audit (
    organisation TEXT NOT NULL,
    id TEXT NOT NULL,  -- the time, and a random suffix
    sealed BLOB NOT NULL,
    PRIMARY KEY (organisation, id)
);
CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    account TEXT NOT NULL REFERENCES accounts,
    name TEXT NOT NULL,
    seen TEXT NOT NULL,
    stream TEXT,  -- while it is connected
    announced BIGINT NOT NULL,  -- how many catalogues it has sent
    removed TEXT,
    token TEXT NOT NULL REFERENCES tokens,  -- that enrolled it
    hash TEXT NOT NULL UNIQUE,
    position BIGINT NOT NULL  -- of its last request
);
CREATE INDEX devices_of_accounts ON devices (account) WHERE removed IS NULL;
CREATE TABLE catalogues (device TEXT PRIMARY KEY, sealed BLOB NOT NULL);
CREATE TABLE uploads (
    key TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    conversation TEXT,
    created TEXT NOT NULL,
    size BIGINT NOT NULL,  -- so far
    sealed BLOB  -- its size and digest, once it is whole
);
CREATE INDEX uploads_of_accounts ON uploads (account, size);
CREATE INDEX uploads_of_conversations ON uploads (conversation) WHERE conversation IS NOT NULL;
CREATE TABLE chunks (
    upload TEXT NOT NULL, seq BIGINT NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (upload, seq)
);
CREATE TABLE conversations (
    key TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    uid TEXT NOT NULL,  -- never used again, as its key can be
    created TEXT NOT NULL,
    updated TEXT NOT NULL,
    run TEXT NOT NULL  -- its last
);
CREATE INDEX conversations_of_accounts ON conversations (account, created);
CREATE TABLE entries (
    uid TEXT NOT NULL, seq BIGINT NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (uid, seq)
);
CREATE TABLE runs (
    key TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    conversation TEXT NOT NULL,
    uid TEXT NOT NULL,
    created TEXT NOT NULL,
    status TEXT NOT NULL,
    stopping BOOLEAN NOT NULL,
    wakes BIGINT NOT NULL,
    rested BIGINT NOT NULL,  -- it has work to do while this is under wakes
    began BIGINT NOT NULL,  -- the number of its first entry
    waited BIGINT NOT NULL,  -- of the entry where it last waited, or else of the first
    ended BIGINT,  -- of its last
    sealed BLOB NOT NULL
);
CREATE INDEX open_runs ON runs (account) WHERE ended IS NULL;
CREATE INDEX runs_of_conversations ON runs (conversation);
CREATE TABLE inbox (
    run TEXT NOT NULL, id TEXT NOT NULL, sealed BLOB NOT NULL, PRIMARY KEY (run, id)
);
CREATE TABLE calls (
    key TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    conversation TEXT,
    run TEXT,
    token TEXT NOT NULL,  -- that made it
    device TEXT NOT NULL,
    created TEXT NOT NULL,
    status TEXT NOT NULL,
    position BIGINT,  -- of the request that its device has yet to answer
    sent BOOLEAN NOT NULL,  -- whether the device may have that request
    deadline TEXT,
    needs_approval BOOLEAN NOT NULL,
    sealed BLOB NOT NULL
);
CREATE INDEX requests ON calls (device, position) WHERE position IS NOT NULL;
CREATE INDEX deadlines ON calls (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX open_calls ON calls (account, created) WHERE {OPEN};
CREATE INDEX approvals ON calls (account, created) WHERE needs_approval;
CREATE INDEX calls_of_conversations ON calls (conversation, status) WHERE conversation IS NOT NULL;
CREATE TABLE inputs (call TEXT PRIMARY KEY, sealed BLOB NOT NULL)
"""
