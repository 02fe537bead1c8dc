-- What people have allowed for good, each for one rule, principal and project.
CREATE TABLE exceptions (
    -- A digest of all that it covers.
    key TEXT COLLATE "C" NOT NULL,
    -- The one session in which it holds. Empty once it is confirmed.
    session TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL UNIQUE,
    time TEXT COLLATE "C" NOT NULL,
    expires TEXT COLLATE "C",
    answered_by TEXT COLLATE "C" NOT NULL,
    principal TEXT COLLATE "C" NOT NULL,
    project TEXT COLLATE "C" NOT NULL,
    rule TEXT COLLATE "C" NOT NULL,
    tool TEXT COLLATE "C" NOT NULL,
    action TEXT COLLATE "C" NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (key, session)
);

-- For stored exceptions and those in files. Each gateway has rows of its own, so that none waits for another.
CREATE TABLE exception_uses (
    id TEXT COLLATE "C" NOT NULL,
    gateway TEXT COLLATE "C" NOT NULL,
    last TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (id, gateway)
);
