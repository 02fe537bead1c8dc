CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    -- Of this line and all that have ever come before it.
    bytes INTEGER NOT NULL,
    line TEXT NOT NULL
) STRICT;

-- On the line itself, so that no index can say what the signed text does not.
CREATE INDEX events_by_id ON events (line ->> 'id');
CREATE INDEX events_by_ref ON events (line ->> 'ref') WHERE line ->> 'ref' IS NOT NULL;
CREATE INDEX events_by_session ON events (line ->> 'session') WHERE line ->> 'session' IS NOT NULL;

-- The chains' last events that no checkpoint of another writer has named yet.
CREATE TABLE heads (
    writer TEXT NOT NULL PRIMARY KEY,
    head TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    session TEXT NOT NULL,
    principal TEXT NOT NULL,
    agent TEXT NOT NULL,
    cwd TEXT,
    first TEXT NOT NULL,
    last TEXT NOT NULL,
    position INTEGER NOT NULL DEFAULT 0,
    requests INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0,
    stopped INTEGER NOT NULL DEFAULT 0,
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    captured_bytes INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (session, principal)
) STRICT, WITHOUT ROWID;

CREATE INDEX sessions_by_use ON sessions (last);

CREATE TABLE memories (
    key BLOB NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,
    principal TEXT NOT NULL,
    -- The one that used it last.
    session TEXT NOT NULL,
    written TEXT NOT NULL,
    value TEXT NOT NULL
) STRICT;

CREATE TABLE captures (
    id TEXT NOT NULL UNIQUE,
    session TEXT NOT NULL,
    principal TEXT NOT NULL,
    sub_agent TEXT,
    about TEXT NOT NULL,
    request BLOB NOT NULL,
    reply BLOB
) STRICT;

CREATE INDEX captures_by_session ON captures (session);
CREATE INDEX captures_by_sub_agent ON captures (sub_agent) WHERE sub_agent IS NOT NULL;

CREATE TABLE pieces (
    key BLOB NOT NULL PRIMARY KEY,
    data BLOB NOT NULL
) STRICT;

CREATE TABLE questions (
    id TEXT NOT NULL PRIMARY KEY,
    answer TEXT,
    question TEXT NOT NULL
) STRICT;

CREATE INDEX open_questions ON questions (answer) WHERE answer IS NULL;

CREATE TABLE grants (
    id TEXT NOT NULL PRIMARY KEY,
    time TEXT NOT NULL,
    principal TEXT NOT NULL,
    session TEXT NOT NULL,
    tool TEXT NOT NULL,
    action TEXT NOT NULL,
    path TEXT NOT NULL,
    UNIQUE (principal, session, tool, action, path)
) STRICT;
