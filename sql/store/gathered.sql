-- The columns that each gathered `meta` view has even when it is empty. Stored files may add more.
CREATE TABLE featstore.features (
    name TEXT, version INT, feature TEXT, rank BIGINT, score DOUBLE, column_name TEXT, position BIGINT,
    gini DOUBLE, category TEXT, kgrams TEXT[], relevance DOUBLE, redundancy DOUBLE, enriched TEXT,
    class_counts MAP(TEXT, BIGINT), class_means MAP(TEXT, DOUBLE), effect DOUBLE, log2_fold_change DOUBLE,
    odds_ratio DOUBLE, p_value DOUBLE, q_value DOUBLE
);
CREATE TABLE featstore.genes (name TEXT, version INT, feature TEXT);
CREATE TABLE featstore.training (name TEXT, version INT, id TEXT);
CREATE TABLE featstore.scores (
    name TEXT, version INT, "row" BIGINT, features TEXT, prepare TEXT, "select" TEXT, model TEXT,
    accuracy DOUBLE, balanced_accuracy DOUBLE, mcc DOUBLE, auc DOUBLE
);
CREATE TABLE featstore.folds (name TEXT, version INT, "row" BIGINT, repeat BIGINT, fold BIGINT, accuracy DOUBLE);
CREATE TABLE featstore.predictions (
    name TEXT, version INT, "row" BIGINT, repeat BIGINT, fold BIGINT, id TEXT, label TEXT, predicted TEXT
);
CREATE TABLE featstore.selections (name TEXT, version INT, "row" BIGINT, feature TEXT, frequency DOUBLE);
