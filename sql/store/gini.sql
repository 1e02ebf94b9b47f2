-- The Gini index that `meta.features` shows for present-or-absent features other than MSG's.
--
-- counted(class_counts): the samples of each class that have the feature, or NULL. $totals: all samples.
-- Gives (gini), in the same order.
SELECT CASE WHEN class_counts IS NOT NULL THEN gini_index(class_counts, $totals) END AS gini
FROM counted
