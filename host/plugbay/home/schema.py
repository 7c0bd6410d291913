"""Format 1 of a home's databases."""

HOME = """
    CREATE TABLE home (
        id TEXT NOT NULL,
        key_source TEXT NOT NULL,
        secret BLOB NOT NULL,
        key_id TEXT NOT NULL,  -- what its key source knows the master key by
        key_paths TEXT NOT NULL  -- a JSON array of every file that a rotation left a key in
    );
    CREATE TABLE packages (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        digest TEXT NOT NULL,
        name TEXT NOT NULL,
        version TEXT,
        folder TEXT NOT NULL,  -- empty once installed; else the working folder in development
        environments TEXT NOT NULL,  -- the ids of its locks and built wheels, with spaces between
        sealed BLOB NOT NULL,
        UNIQUE (name, folder, digest)
    );
    CREATE TABLE skills (name TEXT, package TEXT, PRIMARY KEY (name, package)) WITHOUT ROWID;
    CREATE TABLE vault (
        kind TEXT NOT NULL, owner BLOB NOT NULL, name BLOB NOT NULL, sealed BLOB NOT NULL,
        UNIQUE (kind, owner, name)
    );
    CREATE TABLE fences (name BLOB PRIMARY KEY, generation INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE resources (
        key BLOB PRIMARY KEY, account TEXT NOT NULL, revision INTEGER NOT NULL, label BLOB NOT NULL
    );
    CREATE TABLE snapshots (resource BLOB PRIMARY KEY, revision INTEGER NOT NULL, sealed BLOB);
    CREATE TABLE changes (
        resource BLOB NOT NULL, revision INTEGER NOT NULL, at INTEGER NOT NULL,
        run BLOB,  -- the call that made it or whose work it reverts, as a keyed digest
        sealed BLOB NOT NULL,
        PRIMARY KEY (resource, revision)
    );
    CREATE INDEX ledger ON changes (run) WHERE run IS NOT NULL
"""

# A query must repeat this term for SQLite to use the index that leaves out the common rows.
UNCOMMON = "status <> 'completed' AND status <> 'pruned'"

# An index by account or package would cost each call another page to write. Instead `blocks` says
# which of them each full block of calls has, and a listing reads only the blocks that can match.
BLOCK = 512
PACKAGE = "substr(tool, 1, instr(tool, '/') - 1)"


def contents(first: str, last: str) -> str:
    """The rows of `blocks` for those between two SQL expressions."""
    return f"""SELECT DISTINCT seq / {BLOCK}, account, {PACKAGE}, status = 'pruned' FROM calls
        WHERE seq >= ({first}) * {BLOCK} AND seq < ({last} + 1) * {BLOCK}"""


_FILLED = f"new.seq / {BLOCK} - 1"

TRACK = f"""
    CREATE TABLE calls (
        seq INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        account TEXT NOT NULL,
        tool TEXT NOT NULL,
        at INTEGER NOT NULL,  -- microseconds since 1970
        status TEXT NOT NULL,
        owner INTEGER,  -- the host that is running it
        request BLOB,
        receipt BLOB
    );
    CREATE INDEX uncommon_calls ON calls (status) WHERE {UNCOMMON};
    CREATE TABLE blocks (
        block INTEGER, account TEXT, package TEXT, is_pruned INTEGER,
        PRIMARY KEY (block, account, package, is_pruned)
    ) WITHOUT ROWID;
    CREATE TRIGGER block_filled AFTER INSERT ON calls WHEN new.seq % {BLOCK} = 0 BEGIN
        INSERT OR IGNORE INTO blocks {contents(_FILLED, _FILLED)};
    END;
    CREATE TABLE transcripts (
        conversation BLOB NOT NULL, seq INTEGER NOT NULL, account TEXT NOT NULL,
        at INTEGER NOT NULL, sealed BLOB NOT NULL,
        PRIMARY KEY (conversation, seq)
    );
    CREATE INDEX conversations ON transcripts (account, at) WHERE seq = 0;
    CREATE TABLE spools (id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE store (
        package TEXT NOT NULL, account TEXT NOT NULL, key BLOB NOT NULL, sealed BLOB NOT NULL,
        PRIMARY KEY (package, account, key)
    )
"""
