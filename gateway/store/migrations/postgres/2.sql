-- The notes of where things came from are read together, for a whole session.
CREATE INDEX notes_of_session ON memories (principal, session) WHERE kind = 'provenance';

-- Each definition of a tool that a principal's agent has declared.
CREATE TABLE tools (
    principal TEXT COLLATE "C" NOT NULL,
    agent TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    digest TEXT COLLATE "C" NOT NULL,
    -- Empty for a tool that is no server's.
    server TEXT COLLATE "C" NOT NULL,
    first TEXT COLLATE "C" NOT NULL,
    last TEXT COLLATE "C" NOT NULL,
    invisible TEXT COLLATE "C" NOT NULL,
    -- From that time up to this definition, the tool has had `logged` events.
    counted_since TEXT COLLATE "C" NOT NULL,
    logged BIGINT NOT NULL,
    description TEXT COLLATE "C" NOT NULL,
    fields TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (principal, agent, name, digest)
);
