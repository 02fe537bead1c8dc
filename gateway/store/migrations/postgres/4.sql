-- People.


-- The log.


-- Spending and rates.


-- Replicas.


-- Questions.
