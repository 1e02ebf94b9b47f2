-- How a version's Parquet files become its views. Each argument is a list of files from its manifest.
CREATE SCHEMA long;
CREATE SCHEMA meta;
CREATE SCHEMA featstore;

-- Hive partitioning is off, or a folder named label=x would overwrite the labels.
CREATE MACRO featstore.files(paths) AS TABLE
    FROM read_parquet(paths, hive_partitioning = false, union_by_name = true);

-- NAME: a row for each sample.
CREATE MACRO featstore.wide(samples) AS TABLE
    SELECT * EXCLUDE (featstore_row) FROM featstore.files(samples);

-- long.NAME: a row for each value. Names are joined before the lists are opened,
-- so a filter on `feature` reads one row group of each tile.
CREATE MACRO featstore.dense(samples, features, tiles) AS TABLE
    WITH cells AS (
        SELECT feature, first + generate_subscripts("values", 1) - 1 AS featstore_row, unnest("values") AS value
        FROM featstore.files(tiles) JOIN (SELECT position, feature FROM featstore.files(features)) USING (position)
    )
    SELECT id, label, feature, CASE WHEN NOT isnan(value::DOUBLE) THEN value END AS value
    FROM cells JOIN (SELECT featstore_row, id, label FROM featstore.files(samples)) USING (featstore_row);

CREATE MACRO featstore.sparse(samples, features, tiles) AS TABLE
    WITH cells AS (
        SELECT feature, first + unnest("rows") AS featstore_row, unnest("values") AS value
        FROM featstore.files(tiles) JOIN (SELECT position, feature FROM featstore.files(features)) USING (position)
    )
    SELECT id, label, feature, CASE WHEN NOT isnan(value::DOUBLE) THEN value END AS value
    FROM cells JOIN (SELECT featstore_row, id, label FROM featstore.files(samples)) USING (featstore_row);

-- meta.features, meta.scores and the like: one file from each version, under its name and number.
CREATE MACRO featstore.gathered(paths, names, versions) AS TABLE
    SELECT names[file_index::INT + 1] AS name, versions[file_index::INT + 1] AS version, *
    FROM read_parquet(paths, hive_partitioning = false, union_by_name = true);
