-- Extend: each joined pair tries its category's other k-grams that differ from it at that same position,
-- once each, in alphabetical order. This lists them; join.sql decides each in its turn.
--
-- kgrams(number, family, length, category, code): see pairs.sql. The alphabet has $letters letters.
-- joined(pair, first, second, position)
-- Gives (pair, newcomer, letter).
WITH neighbours AS (
    SELECT
        pair, first, second, family, category, letter,
        code & ~(((1::BIGINT << $bits) - 1) << ($bits * position)) | (letter << ($bits * position)) AS code
    FROM joined
    JOIN kgrams ON number = first
    CROSS JOIN range($letters) AS alphabet(letter)
)
SELECT pair, number AS newcomer, letter::TINYINT AS letter
FROM neighbours
JOIN kgrams USING (family, category, code)
WHERE number NOT IN (first, second)
