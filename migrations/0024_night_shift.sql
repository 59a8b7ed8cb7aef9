-- The policy on whose authority a change was confirmed.
ALTER TABLE changes ADD COLUMN policy text;

-- What a policy has made of a run's question. The budgets are counted from these rows.
CREATE TABLE policy_decisions (
    run_id bigint PRIMARY KEY REFERENCES runs,
    incident_id bigint NOT NULL REFERENCES incidents,
    position integer NOT NULL,
    policy text NOT NULL,
    is_shadow boolean NOT NULL,
    verdict text NOT NULL,
    choice text,
    -- The choice's label, or why a person must decide.
    said text NOT NULL,
    nodes text[] NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX policy_decisions_by_time ON policy_decisions (at);
CREATE INDEX policy_decisions_by_incident ON policy_decisions (incident_id);

-- A row without a cluster and a policy stops all policies.
CREATE TABLE policy_stops (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cluster text NOT NULL,
    policy text NOT NULL,
    why text NOT NULL,
    stopped_by text NOT NULL,
    stopped_at timestamptz NOT NULL DEFAULT now(),
    started_by text,
    started_at timestamptz
);
CREATE UNIQUE INDEX policy_stops_in_force ON policy_stops (cluster, policy) WHERE started_at IS NULL;

-- A rolling update that has been paused or stopped. `seen` are the failed runs that a person has gone on from.
CREATE TABLE rollouts (
    run_id bigint PRIMARY KEY REFERENCES runs,
    state text NOT NULL,
    why text NOT NULL,
    seen bigint[] NOT NULL
);

-- The latest of each set of labels that Alertmanager has sent.
CREATE TABLE alerts (
    labels_sha256 text PRIMARY KEY,
    name text NOT NULL,
    host text NOT NULL,
    summary text NOT NULL,
    starts_at timestamptz,
    is_firing boolean NOT NULL,
    node text,
    incident_id bigint REFERENCES incidents,
    -- Why it is in no incident.
    unplaced text,
    heard_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX alerts_by_incident ON alerts (incident_id) WHERE is_firing;
