"""Format 1 of the server's database, in SQL that SQLite and PostgreSQL both take.

Times are ISO 8601 text in UTC. A `sealed` column opens only in its own row.
"""

from collections.abc import Iterator

FORMAT = 1

# A query must repeat this term for SQLite to use the index of the calls that have not ended.
OPEN = "status IN ('running', 'pending')"

SCHEMA = f"""
CREATE TABLE server (format INTEGER NOT NULL, id TEXT NOT NULL, secret BLOB NOT NULL);
CREATE TABLE organisations (
    name TEXT PRIMARY KEY,
    audited BIGINT NOT NULL DEFAULT 0,  -- how many entries its audit has
    latest TEXT NOT NULL DEFAULT '',  -- the ids of the last two
    previous TEXT NOT NULL DEFAULT ''
);
CREATE TABLE allowed (
    organisation TEXT NOT NULL REFERENCES organisations,
    package TEXT NOT NULL,
    PRIMARY KEY (organisation, package)
);
CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    organisation TEXT NOT NULL REFERENCES organisations,
    balance BIGINT NOT NULL,
    roles TEXT NOT NULL,  -- with spaces between
    used BIGINT NOT NULL  -- bytes of storage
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
    seq BIGINT NOT NULL,
    id TEXT NOT NULL,  -- the time, and a random suffix
    sealed BLOB NOT NULL,
    PRIMARY KEY (organisation, seq)
);
CREATE INDEX audit_times ON audit (organisation, id, seq);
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
    sealed BLOB  -- its size and digest, once it is whole
);
CREATE INDEX uploads_of_accounts ON uploads (account);
CREATE INDEX uploads_of_conversations ON uploads (conversation) WHERE conversation IS NOT NULL;
CREATE TABLE chunks (
    account TEXT NOT NULL,
    upload TEXT NOT NULL,
    seq BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (upload, seq)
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
    account TEXT NOT NULL,
    uid TEXT NOT NULL,
    seq BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (uid, seq)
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
    account TEXT NOT NULL,
    run TEXT NOT NULL,
    id TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (run, id)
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
CREATE TABLE inputs (account TEXT NOT NULL, call TEXT PRIMARY KEY, sealed BLOB NOT NULL)
"""

_COUNTED = "uploads", "chunks", "runs", "entries", "inbox", "calls", "inputs"
_ROW_BYTES = 256  # About what a row's plain columns and indexes take.


def counting() -> Iterator[tuple[str, str, str]]:
    """The triggers that keep `accounts.used`: each one's name, its event and its statement."""
    new, old = (f"COALESCE(LENGTH({row}.sealed), 0)" for row in ("NEW", "OLD"))
    changes = {
        "INSERT": f"{new} + {_ROW_BYTES} WHERE name = NEW.account",
        "UPDATE OF sealed": f"{new} - {old} WHERE name = NEW.account",
        "DELETE": f"-{old} - {_ROW_BYTES} WHERE name = OLD.account",
    }
    for table in _COUNTED:
        for event, change in changes.items():
            name = f"count_{table}_{event.split()[0].lower()}"
            yield name, f"AFTER {event} ON {table}", f"UPDATE accounts SET used = used + {change}"
