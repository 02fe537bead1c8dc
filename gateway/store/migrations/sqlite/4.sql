-- Those that are disabled or have been erased.
CREATE TABLE names (
    -- The name's HMAC under `key`.
    digest TEXT NOT NULL PRIMARY KEY,
    key TEXT NOT NULL,
    -- Null once it is erased.
    principal TEXT,
    state TEXT NOT NULL,
    erased TEXT,
    -- Random, and new with each change.
    revision INTEGER NOT NULL
) STRICT;

CREATE TABLE uses (
    principal TEXT NOT NULL,
    -- A key's id, or the kind of any other credential.
    credential TEXT NOT NULL,
    agent TEXT NOT NULL,
    version TEXT NOT NULL,
    member_of TEXT NOT NULL,
    last TEXT NOT NULL,
    PRIMARY KEY (principal, credential, agent, version)
) STRICT;

-- The blocks of the log whose requests have been added up. A block is 16,384 positions.
CREATE TABLE spending_blocks (
    block INTEGER NOT NULL PRIMARY KEY,
    earliest TEXT NOT NULL,
    latest TEXT NOT NULL,
    -- Those that had a principal, or were erased.
    events INTEGER NOT NULL
) STRICT;

CREATE TABLE spending (
    block INTEGER NOT NULL,
    -- A JSON array, or empty if the events do not have the groups.
    group_list TEXT NOT NULL,
    principal TEXT NOT NULL,
    project TEXT NOT NULL,
    model TEXT NOT NULL,
    agent TEXT NOT NULL,
    events INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    hidden_requests INTEGER NOT NULL,
    side_requests INTEGER NOT NULL,
    estimated_requests INTEGER NOT NULL,
    family_priced_requests INTEGER NOT NULL,
    unpriced_requests INTEGER NOT NULL,
    unreported_requests INTEGER NOT NULL,
    cost_usd REAL NOT NULL,
    budget_estimate_usd REAL NOT NULL
) STRICT;

CREATE INDEX spending_by_block ON spending (block);

-- Only gateways that share a store use these two. An account is a principal, or a group as a pool.
CREATE TABLE rates (
    principal TEXT NOT NULL,
    pool TEXT NOT NULL,
    per_minute INTEGER NOT NULL,
    -- When its requests will have been paid off, in microseconds of the database's clock.
    clear_at INTEGER NOT NULL,
    PRIMARY KEY (principal, pool, per_minute)
) STRICT;

CREATE TABLE open_requests (
    principal TEXT NOT NULL,
    pool TEXT NOT NULL,
    per_minute INTEGER NOT NULL,
    gateway TEXT NOT NULL,
    requests INTEGER NOT NULL,
    PRIMARY KEY (principal, pool, per_minute, gateway)
) STRICT;

-- What each of `gateways` says of itself, as JSON.
CREATE TABLE gateway_reports (
    id TEXT NOT NULL PRIMARY KEY,
    report TEXT NOT NULL
) STRICT;
