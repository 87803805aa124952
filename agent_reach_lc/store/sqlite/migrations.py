"""The store's format. Its version is the number of steps here; a released step never changes.

A row whose `keep_until` is NULL is never pruned.
"""

APPLICATION_ID = 0x52454143

STEPS = [
    """
    CREATE TABLE writes (
        id TEXT NOT NULL UNIQUE, key TEXT, fingerprint TEXT NOT NULL, hold_until REAL NOT NULL,
        keep_until REAL, size INTEGER NOT NULL, record TEXT NOT NULL
    );
    CREATE INDEX writes_by_key ON writes (key) WHERE key IS NOT NULL;
    CREATE INDEX writes_by_fingerprint ON writes (fingerprint, hold_until);
    CREATE INDEX writes_unresolved ON writes (size) WHERE keep_until IS NULL;
    CREATE TABLE write_units (
        write_id TEXT NOT NULL REFERENCES writes (id) ON DELETE CASCADE,
        unit TEXT NOT NULL, attempt TEXT NOT NULL, PRIMARY KEY (write_id, unit)
    ) WITHOUT ROWID;
    CREATE INDEX write_units_by_unit ON write_units (unit, attempt);
    CREATE TABLE cache (
        key TEXT NOT NULL UNIQUE, stored_at REAL NOT NULL, generation INTEGER NOT NULL,
        keep_until REAL, size INTEGER NOT NULL, result TEXT NOT NULL
    );
    CREATE TABLE generations (upstream TEXT PRIMARY KEY, generation INTEGER NOT NULL);
    CREATE TABLE meters (key TEXT NOT NULL UNIQUE, keep_until REAL, size INTEGER NOT NULL, state TEXT NOT NULL);
    CREATE TABLE outcomes (
        day TEXT NOT NULL, tool_id TEXT NOT NULL, outcome TEXT NOT NULL, count INTEGER NOT NULL,
        PRIMARY KEY (day, tool_id, outcome)
    ) WITHOUT ROWID;
    CREATE TABLE events (keep_until REAL, size INTEGER NOT NULL, event TEXT NOT NULL);
    CREATE TABLE shapes (key TEXT PRIMARY KEY, shape TEXT NOT NULL);
    CREATE TABLE results (
        handle TEXT NOT NULL UNIQUE, principal TEXT NOT NULL,
        keep_until REAL, size INTEGER NOT NULL, result TEXT NOT NULL
    );
    CREATE TABLE documents (
        kind TEXT NOT NULL, key TEXT NOT NULL, keep_until REAL NOT NULL, body TEXT NOT NULL, UNIQUE (kind, key)
    );
    CREATE INDEX documents_by_expiry ON documents (keep_until);
    CREATE TABLE intents (
        intent TEXT NOT NULL, tool_id TEXT NOT NULL, principal TEXT NOT NULL, at REAL NOT NULL,
        is_taught INTEGER NOT NULL, UNIQUE (tool_id, principal, intent)
    );
    CREATE TABLE vectors (key TEXT NOT NULL UNIQUE, keep_until REAL, size INTEGER NOT NULL, vector BLOB NOT NULL)
    """,
]

# Heads are apart from bodies, so that a listing reads few pages.
TRACE_STEPS = [
    """
    CREATE TABLE heads (
        id INTEGER PRIMARY KEY, trace_id TEXT NOT NULL, principal TEXT NOT NULL, at REAL NOT NULL,
        labels TEXT NOT NULL, summary TEXT NOT NULL
    );
    CREATE INDEX heads_by_trace ON heads (trace_id);
    CREATE TABLE bodies (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE tallies (
        day TEXT NOT NULL, tool_id TEXT NOT NULL, counter TEXT NOT NULL, amount INTEGER NOT NULL,
        PRIMARY KEY (day, tool_id, counter)
    ) WITHOUT ROWID
    """,
]
