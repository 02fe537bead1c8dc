-- People.


-- The log.


-- Spending and rates.


-- Replicas.

-- What each of `gateways` says of itself, as JSON.
CREATE TABLE gateway_reports (
    id TEXT NOT NULL PRIMARY KEY,
    report TEXT NOT NULL
) STRICT;


-- Questions.
