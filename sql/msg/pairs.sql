-- Pair: two k-grams of one category that differ at exactly one position are a candidate pair.
-- They agree once that position is masked, so this is an equi-join and no search over all pairs.
--
-- kgrams(number, family, length, category, code): `code` packs the letters, $bits for each.
--     Only k-grams of one family, such as those of one length, are comparable.
-- $positions: counted from the last letter, which is 0.
-- Gives at most $most rows of (first, second, position).
WITH masked AS (
    SELECT
        number, family, category, position, code,
        code & ~(((1::BIGINT << $bits) - 1) << ($bits * position)) AS rest
    FROM kgrams, unnest($positions) AS positions(position)
    WHERE position < length
)
SELECT a.number AS first, b.number AS second, position::TINYINT AS position
FROM masked AS a
JOIN masked AS b USING (family, category, position, rest)
WHERE a.code < b.code
LIMIT $most
