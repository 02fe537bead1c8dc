CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    writer TEXT NOT NULL,
    seq INTEGER NOT NULL,
    line TEXT NOT NULL
) STRICT;

CREATE TABLE memories (
    key BLOB NOT NULL PRIMARY KEY,
    kind TEXT NOT NULL,
    principal TEXT NOT NULL,
    written INTEGER NOT NULL DEFAULT (unixepoch()),
    value TEXT NOT NULL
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
