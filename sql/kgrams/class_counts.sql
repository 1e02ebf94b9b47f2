-- Count: for every k-gram, the sequences of each class that contain it.
--
-- kgram_index(kgram, slice, label, bits): one block of sequences, cut into slices of one class each,
--     with a bit for each sequence of the slice. Rows of zeros are left out.
-- Gives (kgram, label, n). Counts add up over blocks.
SELECT kgram, label, sum(bit_count(bits::BIT))::INTEGER AS n
FROM kgram_index
GROUP BY kgram, label
