-- The sequences of each class that hold both a newcomer and any member of the union it would join.
-- A union is over sequences, so the wider union counts: the union's + the newcomer's - these.
-- Overlaps are far fewer than unions where k-grams are rare.
--
-- kgram_index(kgram, slice, label, bits): see kgrams/class_counts.sql.
-- offers(candidate, member, newcomer): a row for each member; a pair has one.
-- Gives (candidate, label, n). Counts add up over blocks.
WITH indexed AS MATERIALIZED (
    SELECT kgram, slice, label, bits::BIT AS bits FROM kgram_index
),
by_slice AS (
    SELECT candidate, a.label, bit_count(bit_or(a.bits & b.bits)) AS n
    FROM offers
    JOIN indexed AS a ON a.kgram = member
    -- One key for both columns, or the planner may first pair all the rows of each slice.
    JOIN indexed AS b ON (b.kgram::BIGINT << 32 | b.slice) = (newcomer::BIGINT << 32 | a.slice)
    GROUP BY candidate, a.label, a.slice
)
SELECT candidate, label, sum(n)::INTEGER AS n
FROM by_slice
GROUP BY candidate, label
