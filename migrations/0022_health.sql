-- What each node usually has, and when a round last came by. `usual` is null until a reading has succeeded.
CREATE TABLE node_health (
    cluster text NOT NULL,
    node text NOT NULL,
    usual jsonb,
    visited_at timestamptz,
    PRIMARY KEY (cluster, node)
);

-- The history of each part. It holds no line of output, so a purge need not reach it.
CREATE TABLE faults (
    incident_id bigint NOT NULL REFERENCES incidents,
    node text NOT NULL,
    part text NOT NULL,
    rule text NOT NULL,
    -- Changes with each boot and each reset of a GPU.
    since_reset text NOT NULL,
    serial text,
    action text NOT NULL,
    is_hardware boolean NOT NULL,
    gpu_reset boolean NOT NULL,
    seen_at timestamptz NOT NULL,
    PRIMARY KEY (incident_id, node, part, rule, since_reset)
);

CREATE INDEX faults_by_node ON faults (node, seen_at);
CREATE INDEX changes_by_node ON changes USING gin (nodes);
