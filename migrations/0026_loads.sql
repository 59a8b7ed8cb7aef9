-- Loads change at every sweep and states rarely, so a cluster's loads are one row.
CREATE TABLE node_loads (
    cluster text PRIMARY KEY,
    names text[] NOT NULL,
    loads float8[] NOT NULL
);
ALTER TABLE node_loads ALTER names SET STORAGE EXTERNAL, ALTER loads SET STORAGE EXTERNAL;
