-- Functions on every featstore connection.

-- Every window of length k, in order: kgrams('ACGT', 3) is ['ACG', 'CGT'].
CREATE MACRO kgrams(sequence, k) AS
    [substr(sequence, i, k) FOR i IN range(1, length(sequence) - k + 2)];

-- IUPAC codes are complemented too: reverse_complement('AACR') is 'YGTT'.
CREATE MACRO reverse_complement(sequence) AS
    reverse(translate(upper(sequence), 'ACGTURYKMBDHV', 'TGCAAYRMKVHDB'));

-- The share of G and C among the known bases, or NULL if there are none.
CREATE MACRO gc_content(sequence) AS
    (length(sequence) - length(translate(sequence, 'GCgc', '')))
    / nullif(length(sequence) - length(translate(sequence, 'ACGTUacgtu', '')), 0);

-- Gini impurity of one group, from its class counts: gini([2, 2]) is 0.5.
CREATE MACRO gini(counts) AS
    coalesce(1 - list_sum([n::DOUBLE * n FOR n IN counts]) / nullif(list_sum(counts)::DOUBLE ** 2, 0), 0);

-- A feature's Gini index, from the class counts of the sequences that have it and of all sequences.
CREATE MACRO gini_index(present, totals) AS
    (list_sum(present) * gini(present)
     + (list_sum(totals) - list_sum(present)) * gini([n - present[i] FOR n, i IN totals]))
    / list_sum(totals);
