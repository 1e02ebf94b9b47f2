-- Join: take a newcomer if the Gini index of "either is present" is strictly lower than that of each.
-- The same rule joins a pair and extends a union.
--
-- candidates(wider, current, newcomer): purities from gini.sql; a higher purity is a lower index.
-- Gives (taken), in the same order.
SELECT
    (wider.whole, wider.rest::HUGEINT * current.denominator)
        > (current.whole, current.rest::HUGEINT * wider.denominator)
    AND (wider.whole, wider.rest::HUGEINT * newcomer.denominator)
        > (newcomer.whole, newcomer.rest::HUGEINT * wider.denominator) AS taken
FROM candidates
