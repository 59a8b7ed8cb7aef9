-- One stretch of one trouble of one node or job, from first seen to seen gone.
CREATE TABLE episodes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES incidents,
    -- Only its own source may end it.
    source text NOT NULL DEFAULT 'sweep',
    kind text NOT NULL,
    -- 'node', 'job' or 'cluster'.
    about text NOT NULL DEFAULT 'node',
    subject text NOT NULL,
    -- NULL where it was not kept.
    signature text,
    symptom text NOT NULL,
    began_at timestamptz NOT NULL,
    ended_at timestamptz,
    -- It ended because the node was taken out of the cluster.
    removed boolean NOT NULL DEFAULT false,
    -- A notice about it is still due.
    untold boolean NOT NULL DEFAULT false
);
CREATE INDEX ON episodes (incident_id);
CREATE UNIQUE INDEX ON episodes (incident_id, kind, subject) WHERE ended_at IS NULL;

-- Figures in a drain's reason do not make another cause.
UPDATE incidents SET signature = regexp_replace(signature, '[0-9]+([.,][0-9]+)*', '#', 'g') WHERE kind IN ('drained', 'offline');

INSERT INTO episodes (incident_id, kind, about, subject, signature, symptom, began_at, ended_at)
SELECT id, own_kind,
       CASE WHEN own_kind = 'held-jobs' THEN 'job' WHEN own_kind IN ('schedd-down', 'sweep-failed') THEN 'cluster' ELSE 'node' END,
       subject, CASE WHEN own_kind = kind THEN nullif(signature, '(various)') END, symptom, found_at, cleared_at
FROM findings JOIN incidents ON id = incident_id, split_part(key, ' ', 1) own_kind ORDER BY found_at, id, key;
DROP TABLE findings;

-- The jobs that an incident has seen, and what became of them.
CREATE TABLE incident_jobs (
    incident_id bigint NOT NULL REFERENCES incidents,
    job text NOT NULL,
    owner text NOT NULL,
    name text NOT NULL DEFAULT '',
    nodes text[] NOT NULL DEFAULT '{}',
    cores integer NOT NULL DEFAULT 0,
    started timestamptz,
    -- NULL for one that is known from a table of an earlier release. It is not followed.
    state text,
    verdict text,
    seen_at timestamptz NOT NULL,
    fate text,
    fate_at timestamptz,
    -- Its node was down when it left.
    down_node text,
    -- A notice has told its fate.
    told boolean NOT NULL DEFAULT false,
    PRIMARY KEY (incident_id, job)
);

INSERT INTO incident_jobs (incident_id, job, owner, name, nodes, verdict, seen_at)
SELECT incident_id, cells->>'Job', min(cells->>'Owner'), coalesce(min(cells->>'Name'), ''),
       array_remove(ARRAY[max(nullif(cells->>'Nodes', ''))], NULL),
       (array_agg(cells->>'Verdict' ORDER BY id DESC) FILTER (WHERE cells ? 'Verdict'))[1], max(at)
FROM readings, jsonb_path_query(outcome, '$.blocks[*].table ? (@.columns[0] == "Job" && @.columns[1] == "Owner")') shown,
     jsonb_array_elements(shown->'rows') line,
     LATERAL (SELECT jsonb_object_agg(heading, line->'cells'->(place::integer - 1)) AS cells
              FROM jsonb_array_elements_text(shown->'columns') WITH ORDINALITY columns (heading, place)) named
WHERE NOT shown @> '{"private": true}' AND cells->>'Job' IS NOT NULL AND cells->>'Owner' IS NOT NULL
GROUP BY 1, 2;

-- A search by owner finds the incident's own jobs, and those judged to be stuck.
CREATE FUNCTION index_job_owners() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_subjects(incident_id, 'owner', array_agg(DISTINCT seen.owner)) FROM seen
    WHERE verdict IN ('blocked on I/O', 'stalled')
       OR EXISTS (SELECT FROM subjects WHERE (what, subjects.name, subjects.incident_id) = ('job', lower(job COLLATE "C"), seen.incident_id))
    GROUP BY incident_id;
    RETURN NULL;
END $$;
CREATE TRIGGER history_of_new AFTER INSERT ON incident_jobs REFERENCING NEW TABLE AS seen EXECUTE FUNCTION index_job_owners();
CREATE TRIGGER history_of_known AFTER UPDATE ON incident_jobs REFERENCING NEW TABLE AS seen EXECUTE FUNCTION index_job_owners();

DROP TRIGGER history ON readings;
DROP FUNCTION owners_in_reading;
CREATE OR REPLACE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CASE TG_TABLE_NAME
    WHEN 'incidents' THEN PERFORM index_incident(NEW);
    WHEN 'entries' THEN PERFORM index_entry(NEW);
    WHEN 'entry_bytes' THEN PERFORM index_bytes(NEW);
    WHEN 'changes' THEN PERFORM add_subjects(NEW.incident_id, 'owner', owners_in_plan(NEW.plan));
    END CASE;
    RETURN NULL;
END $$;

ALTER TABLE incidents
    ADD COLUMN diagnosed_at timestamptz,
    ADD COLUMN reopened_at timestamptz,
    -- Set while the last sweep found all of its trouble gone.
    ADD COLUMN cleared_at timestamptz,
    -- A person wrote the title, so it stays as nodes join.
    ADD COLUMN retitled boolean NOT NULL DEFAULT false;
UPDATE incidents SET retitled = true
WHERE (resolved_at IS NULL OR kind = 'task')
  AND EXISTS (SELECT FROM entries WHERE incident_id = incidents.id AND kind = 'status' AND summary LIKE 'Title: %');
UPDATE incidents SET diagnosed_at = coalesce(
    (SELECT max(at) FROM readings WHERE incident_id = incidents.id AND outcome->'diagnosis'->>'sentence' = diagnosis), opened_at)
WHERE diagnosis IS NOT NULL;

-- What the last sweep made of an open incident, so that the next can tell what is news.
CREATE TABLE standings (
    incident_id bigint PRIMARY KEY REFERENCES incidents,
    -- Of all that the page says about its state.
    digest text NOT NULL DEFAULT '',
    -- The latest run whose end has been dealt with.
    ended_run bigint,
    -- The latest failed step that a notice has told.
    failed_step bigint
);
INSERT INTO standings (incident_id, ended_run, failed_step)
SELECT incident_id, max(id) FILTER (WHERE parent_step_id IS NULL AND ended_at IS NOT NULL),
       max((SELECT max(id) FROM steps WHERE run_id = runs.id AND runs.status = 'paused'))
FROM runs GROUP BY 1;

ALTER TABLE notices
    -- The step that it asks a person to look at.
    ADD COLUMN step_id bigint REFERENCES steps,
    ADD COLUMN answered boolean NOT NULL DEFAULT false;
UPDATE notices SET answered = true FROM incidents WHERE incidents.id = incident_id AND resolved_at IS NOT NULL AND notices.kind <> 'overdue';
CREATE INDEX ON notices (at) WHERE NOT answered AND kind <> 'incident';
CREATE INDEX ON notices (incident_id, at) WHERE kind = 'worse';
