-- In: $1, a JSON list with an object for each live version. Out: featstore.versions, under the views below.
CREATE TABLE featstore.versions AS
SELECT unnest(version) FROM unnest(from_json($1, '[{
    "name": "VARCHAR", "version": "INTEGER", "latest": "BOOLEAN", "kind": "VARCHAR", "stale": "BOOLEAN",
    "created": "TIMESTAMP", "featstore": "VARCHAR", "sha256": "VARCHAR", "command": "VARCHAR",
    "data": "VARCHAR", "alphabet": "VARCHAR", "samples": "BIGINT", "features": "BIGINT",
    "classes": "MAP(VARCHAR, BIGINT)", "positive": "VARCHAR", "groups": ["VARCHAR"],
    "sources": [{"path": "VARCHAR", "sha256": "VARCHAR"}], "inputs": ["VARCHAR"], "dataset": "VARCHAR",
    "steps": "MAP(VARCHAR, VARCHAR)", "seed": "BIGINT", "fit_on": "VARCHAR", "fitted_samples": "BIGINT",
    "protocol": "VARCHAR", "notes": ["VARCHAR"]
}]')) AS listed(version);
