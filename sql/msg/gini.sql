-- The Gini index of splitting N sequences into those with a feature and those without, with no rounding.
--
-- The index is 1 - purity / N, where each of the two groups adds to the purity its squared class counts
-- over its size. An empty group adds 0. The purity is given as `whole` + `rest` / `denominator`, which
-- keeps every product within 128 bits for up to two billion sequences.
--
-- counted(present, absent): the sequences with and without each feature, by class.
-- Gives (whole, rest, denominator), in the same order.
WITH groups AS (
    SELECT
        greatest(list_sum(present)::BIGINT, 1) AS n_with,
        greatest(list_sum(absent)::BIGINT, 1) AS n_without,
        list_sum([n::BIGINT * n FOR n IN present])::BIGINT AS squares_with,
        list_sum([n::BIGINT * n FOR n IN absent])::BIGINT AS squares_without
    FROM counted
),
fractions AS (
    SELECT
        squares_with // n_with + squares_without // n_without AS whole,
        (squares_with % n_with) * n_without + (squares_without % n_without) * n_with AS rest,
        n_with * n_without AS denominator
    FROM groups
)
SELECT whole + rest // denominator AS whole, rest % denominator AS rest, denominator
FROM fractions
