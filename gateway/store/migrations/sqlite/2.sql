-- The notes of where things came from are read together, for a whole session.
CREATE INDEX notes_of_session ON memories (principal, session) WHERE kind = 'provenance';

-- Each definition of a tool that a principal's agent has declared.
CREATE TABLE tools (
    principal TEXT NOT NULL,
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    -- Empty for a tool that is no server's.
    server TEXT NOT NULL,
    first TEXT NOT NULL,
    last TEXT NOT NULL,
    invisible TEXT NOT NULL,
    -- From that time up to this definition, the tool has had `logged` events.
    counted_since TEXT NOT NULL,
    logged INTEGER NOT NULL,
    description TEXT NOT NULL,
    fields TEXT NOT NULL,
    PRIMARY KEY (principal, agent, name, digest)
) STRICT;
