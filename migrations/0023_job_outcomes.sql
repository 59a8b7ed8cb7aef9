-- How far each cluster's accounting has been read, and what the detector of black holes remembers.
CREATE TABLE accounting (
    cluster text PRIMARY KEY,
    mark text,
    failures jsonb NOT NULL,
    read_at timestamptz,
    problem jsonb
);

-- The jobs that have passed or failed on each node, by UTC day.
CREATE TABLE job_counts (
    cluster text NOT NULL,
    day date NOT NULL,
    node text NOT NULL,
    ended integer NOT NULL,
    failed integer NOT NULL,
    PRIMARY KEY (cluster, day, node)
);
