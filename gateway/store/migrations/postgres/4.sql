-- People.


-- The log.


-- Spending and rates.


-- Replicas.

-- What each of `gateways` says of itself, as JSON.
CREATE TABLE gateway_reports (
    id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    report TEXT COLLATE "C" NOT NULL
);


-- Questions.
