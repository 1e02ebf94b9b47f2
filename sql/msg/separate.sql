-- Separate: a k-gram's category is the class with the highest fraction of its sequences containing it.
-- A tie goes to the first class.
--
-- counted(counts): each k-gram's sequences, by class.
-- $sizes: each class's sequences. All ones compares raw counts instead, the paper's literal rule.
-- Gives (category), from 0, in the same order.
WITH shared AS (
    SELECT [n / $sizes[label] FOR n, label IN counts] AS shares FROM counted
)
SELECT (list_position(shares, list_max(shares)) - 1)::INTEGER AS category
FROM shared
