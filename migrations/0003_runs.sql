CREATE TABLE runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES incidents,
    -- Set for a run that a `run` step started.
    parent_step_id bigint,
    -- The runbook as it was at the start, with those that it can start.
    book jsonb NOT NULL,
    params jsonb NOT NULL,
    status text NOT NULL DEFAULT 'active',
    position integer NOT NULL DEFAULT 0,
    started_by text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    assignee text,
    -- Nobody has touched it yet, so it yields to runs that a person is watching.
    background boolean NOT NULL,
    wake_at timestamptz DEFAULT now(),
    lease_until timestamptz,
    -- Rises with every claim and every act of a person. A worker writes only under its own.
    epoch bigint NOT NULL DEFAULT 0
);
CREATE INDEX ON runs (incident_id);
CREATE INDEX ON runs (parent_step_id);
CREATE INDEX ON runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX ON runs (id) WHERE ended_at IS NULL;

-- One row for each try of a step. A form names the row, so a stale form finds it closed.
CREATE TABLE steps (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id bigint NOT NULL REFERENCES runs,
    position integer NOT NULL,
    status text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    ended_at timestamptz,
    ended_by text,
    reading_id bigint REFERENCES readings,
    -- For steps that have no reading.
    outcome jsonb
);
CREATE INDEX ON steps (run_id, position);
ALTER TABLE runs ADD FOREIGN KEY (parent_step_id) REFERENCES steps;

CREATE TABLE changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES incidents,
    step_id bigint NOT NULL UNIQUE REFERENCES steps,
    operation text NOT NULL,
    args jsonb NOT NULL,
    effect text NOT NULL,
    state text NOT NULL,
    plan jsonb NOT NULL,
    -- The nodes of the plan.
    nodes text[] NOT NULL,
    -- The needs for which no evidence could be had. A waiver covers exactly these.
    unmet jsonb NOT NULL,
    -- Stands for the plan and its unmet needs. A confirmation must quote it.
    plan_hash text NOT NULL,
    -- Why the operator is asked again, or why the change failed.
    notice text,
    confirmed_by text,
    confirmed_at timestamptz,
    waiver_reason text,
    sent_at timestamptz,
    checking_since timestamptz,
    reached_since timestamptz,
    read_back jsonb NOT NULL DEFAULT '[]',
    -- The targets whose guard refused, and those whose command reported an error.
    skipped text[] NOT NULL DEFAULT '{}',
    errored text[] NOT NULL DEFAULT '{}',
    settled_at timestamptz
);
CREATE INDEX ON changes (id) WHERE settled_at IS NULL;
CREATE INDEX ON changes (settled_at);
CREATE INDEX ON changes (incident_id);

CREATE TABLE attempts (
    id text PRIMARY KEY,
    change_id bigint NOT NULL REFERENCES changes,
    place jsonb NOT NULL,
    progress text NOT NULL DEFAULT 'waiting',
    last_words text
);
CREATE INDEX ON attempts (change_id);

CREATE TABLE locks (
    cluster text NOT NULL,
    node text NOT NULL,
    incident_id bigint NOT NULL REFERENCES incidents,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (cluster, node)
);
CREATE INDEX ON locks (incident_id);

CREATE TABLE register (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES incidents,
    change_id bigint NOT NULL REFERENCES changes,
    cluster text NOT NULL,
    node text NOT NULL,
    subject text NOT NULL,
    kind text NOT NULL,
    why text NOT NULL,
    earlier text NOT NULL,
    undo text NOT NULL,
    undo_args jsonb NOT NULL,
    owner text NOT NULL,
    made_at timestamptz NOT NULL DEFAULT now(),
    review_at timestamptz NOT NULL,
    closed_at timestamptz,
    closed_how text
);
CREATE INDEX ON register (cluster, node) WHERE closed_at IS NULL;
CREATE INDEX ON register (incident_id);

-- Wakes the workers of every instance. They also poll, because a notification can be lost.
CREATE FUNCTION wake_workers() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NOTIFY nodetriage;
    RETURN NULL;
END $$;

CREATE TRIGGER wake AFTER INSERT OR UPDATE OF wake_at ON runs
    FOR EACH ROW WHEN (NEW.wake_at <= now()) EXECUTE FUNCTION wake_workers();
CREATE TRIGGER wake AFTER UPDATE OF due_at ON sweeps
    FOR EACH ROW WHEN (NEW.due_at <= now()) EXECUTE FUNCTION wake_workers();
