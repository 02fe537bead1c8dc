-- The notes of where things came from are read together, for a whole session.
CREATE INDEX notes_of_session ON memories (principal, session) WHERE kind = 'provenance';
