-- Those that are disabled or have been erased.
CREATE TABLE names (
    -- The name's HMAC under `key`.
    digest TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    key TEXT NOT NULL,
    -- Null once it is erased.
    principal TEXT COLLATE "C",
    state TEXT NOT NULL,
    erased TEXT,
    -- Random, and new with each change.
    revision BIGINT NOT NULL
);

CREATE TABLE uses (
    principal TEXT COLLATE "C" NOT NULL,
    -- A key's id, or the kind of any other credential.
    credential TEXT COLLATE "C" NOT NULL,
    agent TEXT COLLATE "C" NOT NULL,
    version TEXT COLLATE "C" NOT NULL,
    member_of TEXT NOT NULL,
    last TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (principal, credential, agent, version)
);

-- The blocks of the log whose requests have been added up. A block is 16,384 positions.
CREATE TABLE spending_blocks (
    block BIGINT NOT NULL PRIMARY KEY,
    earliest TEXT COLLATE "C" NOT NULL,
    latest TEXT COLLATE "C" NOT NULL,
    -- Those that had a principal, or were erased.
    events BIGINT NOT NULL
);

CREATE TABLE spending (
    block BIGINT NOT NULL,
    -- A JSON array, or empty if the events do not have the groups.
    group_list TEXT COLLATE "C" NOT NULL,
    principal TEXT COLLATE "C" NOT NULL,
    project TEXT COLLATE "C" NOT NULL,
    model TEXT COLLATE "C" NOT NULL,
    agent TEXT COLLATE "C" NOT NULL,
    events BIGINT NOT NULL,
    requests BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    hidden_requests BIGINT NOT NULL,
    side_requests BIGINT NOT NULL,
    estimated_requests BIGINT NOT NULL,
    family_priced_requests BIGINT NOT NULL,
    unpriced_requests BIGINT NOT NULL,
    unreported_requests BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    budget_estimate_usd DOUBLE PRECISION NOT NULL
);

CREATE INDEX spending_by_block ON spending (block);

-- Only gateways that share a store use these two. An account is a principal, or a group as a pool.
CREATE TABLE rates (
    principal TEXT COLLATE "C" NOT NULL,
    pool TEXT COLLATE "C" NOT NULL,
    per_minute BIGINT NOT NULL,
    -- When its requests will have been paid off, in microseconds of the database's clock.
    clear_at BIGINT NOT NULL,
    PRIMARY KEY (principal, pool, per_minute)
);

CREATE TABLE open_requests (
    principal TEXT COLLATE "C" NOT NULL,
    pool TEXT COLLATE "C" NOT NULL,
    per_minute BIGINT NOT NULL,
    gateway TEXT COLLATE "C" NOT NULL,
    requests BIGINT NOT NULL,
    PRIMARY KEY (principal, pool, per_minute, gateway)
);

-- What each of `gateways` says of itself, as JSON.
CREATE TABLE gateway_reports (
    id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    report TEXT COLLATE "C" NOT NULL
);
