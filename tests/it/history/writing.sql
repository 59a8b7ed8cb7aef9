-- Short ways to write a history. They need only the first four migrations.

CREATE FUNCTION incident(id bigint, kind text, opened timestamptz, resolved timestamptz = NULL, nodes text[] = '{}', jobs text[] = '{}')
RETURNS void LANGUAGE sql AS $$
    INSERT INTO incidents (id, cluster, scheduler, kind, title, severity, nodes, jobs, opened_by, opened_at, resolved_at)
    OVERRIDING SYSTEM VALUE VALUES (id, 'lab', 'slurm', kind, 'Case ' || id, 'low', nodes, jobs, 'nodetriage', opened, resolved)
$$;

CREATE FUNCTION entry(incident bigint, at timestamptz, actor text, kind text, summary text, output bytea = NULL)
RETURNS void LANGUAGE sql AS $$
    WITH longer AS (UPDATE incidents SET chain_length = chain_length + 1 WHERE id = incident RETURNING chain_length),
    added AS (INSERT INTO entries (incident_id, position, at, actor, kind, summary, hash)
              SELECT incident, chain_length, at, actor, kind, summary, '' FROM longer RETURNING id)
    INSERT INTO entry_bytes SELECT id, output, '', '' FROM added WHERE output IS NOT NULL
$$;

-- In a run of its own, which waits for a person if the change was not sent.
CREATE FUNCTION change(incident bigint, sent timestamptz, state text, targets jsonb) RETURNS void LANGUAGE sql AS $$
    WITH run AS (
        INSERT INTO runs (incident_id, book, params, status, started_by, ended_at, background, wake_at)
        VALUES (incident, '{"main": "r", "runbooks": {"r": {"format": 1, "id": "r", "title": "R", "steps": [{"id": "s", "act": "scheduler.resume"}]}}}',
                '{}', CASE WHEN sent IS NULL THEN 'waiting' ELSE 'succeeded' END, 'lead', sent, false, NULL) RETURNING id),
    step AS (INSERT INTO steps (run_id, position, status)
             SELECT id, 0, CASE WHEN sent IS NULL THEN 'waiting' ELSE 'done' END FROM run RETURNING id)
    INSERT INTO changes (incident_id, step_id, operation, args, effect, state, plan, nodes, unmet, plan_hash, sent_at, settled_at)
    SELECT incident, id, 'scheduler.resume', '{}', 'change', state,
           jsonb_build_object('title', 'Change of ' || incident, 'targets', (
               SELECT coalesce(jsonb_agg('{"label": "", "commands": {"place": "head", "guard": "", "command": ""}}' || target
                   || jsonb_build_object('loss', ARRAY(
                       SELECT '{"name": "", "cores": 0}' || loss FROM jsonb_array_elements(target->'loss') loss))), '[]')
               FROM jsonb_array_elements(targets) target)), '{}', '[]', '', sent, sent FROM step
$$;
