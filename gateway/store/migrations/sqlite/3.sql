-- What people have allowed for good, each for one rule, principal and project.
CREATE TABLE exceptions (
    -- A digest of all that it covers.
    key TEXT NOT NULL,
    -- The one session in which it holds. Empty once it is confirmed.
    session TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    time TEXT NOT NULL,
    expires TEXT,
    answered_by TEXT NOT NULL,
    principal TEXT NOT NULL,
    project TEXT NOT NULL,
    rule TEXT NOT NULL,
    tool TEXT NOT NULL,
    action TEXT NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (key, session)
) STRICT;

-- For stored exceptions and those in files. Each gateway has rows of its own, so that none waits for another.
CREATE TABLE exception_uses (
    id TEXT NOT NULL,
    gateway TEXT NOT NULL,
    last TEXT NOT NULL,
    PRIMARY KEY (id, gateway)
) STRICT;
