"""The SQL that featstore runs, shipped as `featstore.sql`."""
