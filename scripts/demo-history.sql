-- Four months of made-up incidents for the demo, on a cluster named "sample-data". Every title
-- starts with "[Sample]". No command was run for any of them.

-- Appends to the hash chain, as Entry::hash_after does.
CREATE FUNCTION pg_temp.add_entry(incident bigint, at timestamptz, actor text, kind text, summary text, output bytea = NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    entry entries;
    previous text;
BEGIN
    SELECT chain_length + 1, chain_head INTO entry.position, previous FROM incidents WHERE id = incident;
    SELECT nextval('entries_id_seq'), incident, at, actor, kind, summary
    INTO entry.id, entry.incident_id, entry.at, entry.actor, entry.kind, entry.summary;
    IF output IS NOT NULL THEN
        entry.sha256 = encode(sha256(output), 'hex');
        entry.stderr_sha256 = encode(sha256(''), 'hex');
        entry.script_sha256 = entry.stderr_sha256;
    END IF;
    SELECT encode(sha256(convert_to('[' || string_agg(field::text, ',' ORDER BY place) || ']', 'UTF8')), 'hex') INTO entry.hash
    FROM jsonb_array_elements(jsonb_build_array(
        previous, entry.id, incident, entry.position, round(extract(epoch FROM at) * 1000000)::bigint, actor, kind, summary,
        NULL, NULL, NULL, NULL, entry.sha256, entry.stderr_sha256, entry.script_sha256, NULL))
        WITH ORDINALITY AS fields (field, place);
    INSERT INTO entries SELECT entry.*;
    INSERT INTO entry_bytes SELECT entry.id, output, '', '' WHERE output IS NOT NULL;
    UPDATE incidents SET chain_length = entry.position, chain_head = entry.hash WHERE id = incident;
END $$;

-- A finished run of one step, with its change.
CREATE FUNCTION pg_temp.add_change(it incidents, at timestamptz, operation text, title text, loss jsonb)
RETURNS void LANGUAGE sql AS $$
    WITH run AS (
        INSERT INTO runs (incident_id, book, params, status, position, started_by, started_at, ended_at, background, wake_at)
        VALUES (it.id, jsonb_build_object('main', 'sample', 'runbooks', jsonb_build_object('sample', jsonb_build_object(
                    'format', 1, 'id', 'sample', 'title', 'Sample run',
                    'steps', jsonb_build_array(jsonb_build_object('id', 'act', 'title', title, 'act', operation))))),
                '{}', 'succeeded', 1, it.owner, at, at, false, NULL) RETURNING id),
    step AS (
        INSERT INTO steps (run_id, position, status, started_at, ended_at, ended_by)
        SELECT id, 0, 'done', at, at, it.owner FROM run RETURNING id)
    INSERT INTO changes (incident_id, step_id, operation, args, effect, state, plan, nodes, unmet, plan_hash,
                         confirmed_by, confirmed_at, sent_at, settled_at)
    SELECT it.id, id, operation, '{}', CASE loss WHEN '[]' THEN 'change' ELSE 'destroy' END, 'succeeded',
           jsonb_build_object('title', '[Sample] ' || title, 'targets', jsonb_build_array(jsonb_build_object(
               'key', coalesce(it.jobs[1], it.nodes[1]), 'label', title, 'nodes', it.nodes, 'loss', loss,
               'commands', jsonb_build_object('place', 'head', 'guard', 'true', 'command', '# sample data: nothing was sent')))),
           it.nodes, '[]', '', it.owner, at, at, at FROM step;
    SELECT pg_temp.add_entry(it.id, at, it.owner, 'change', '[Sample] ' || title || ': succeeded.');
$$;

CREATE TEMPORARY TABLE stories (kind, symptom, category, fault, cause, resolution, output, kills, usual_hours) AS VALUES
    ('drained', 'drained: NHC: /scratch is full', 'storage', 'ours', 'Ended jobs left their files in /scratch.',
     'Cleaned /scratch and resumed the node.', '/dev/sdb1 ext4 1.8T 1.8T 0 100% /scratch', false, 5),
    ('not-responding', 'stopped responding', 'network', 'ours', 'The link to the rack switch went up and down.',
     'Replaced the cable.', 'kernel: mlx5_core 0000:3b:00.0 eth0: Link down', false, 14),
    ('high-load', 'has more load than its cores can carry', 'user-job', 'not-ours', 'A job started 64 threads on 8 cores.',
     'Ended the job. Its owner now sets OMP_NUM_THREADS.', 'load average: 71.20, 69.84, 66.03', true, 2),
    ('high-load', 'has more load than its cores can carry', 'storage', 'not-ours', 'Jobs waited on a remote storage element that hung.',
     'Ended the stuck job, and told the remote site.', 'xrdcp: [ERROR] Operation expired (source)', true, 4),
    ('low-memory', 'drained: Low RealMemory', 'hardware', 'ours', 'A memory module failed, and the firmware turned it off.',
     'Replaced the module in slot B2.', 'EDAC MC1: 412 CE memory read error on DIMM_B2', false, 50),
    ('prolog-error', 'drained: Prolog error', 'configuration', 'ours', 'The prolog could not reach the CVMFS proxy.',
     'Restarted autofs and resumed the node.', 'Probing /cvmfs/cms.cern.ch... Failed!', false, 3),
    ('kill-task-failed', 'drained: Kill task failed', 'storage', 'unknown', 'A process hung on the NFS home folders.',
     'Rebooted the node.', 'nfs: server home01 not responding, still trying', true, 8);

DO $$
DECLARE
    story record;
    it incidents;
    opened timestamptz = date_trunc('second', now()) - interval '120 days';
    acted timestamptz;
    ended timestamptz;
    node text;
    submitter text;
BEGIN
    PERFORM setseed(0.42);
    LOOP
        opened = opened + make_interval(mins => (2200 * random())::int);
        EXIT WHEN opened > now() - interval '3 hours';
        SELECT * INTO story FROM stories ORDER BY random() LIMIT 1;
        -- Cubed, so that a few nodes and submitters come back often.
        node = 'sample' || lpad((1 + floor(40 * random() ^ 3))::text, 2, '0');
        submitter = 'sample-user' || 1 + floor(9 * random() ^ 3);
        acted = opened + make_interval(mins => (3 + 90 * random() ^ 2)::int);
        ended = least(acted + make_interval(mins => (story.usual_hours * (15 + 90 * random()))::int), now() - interval '1 hour');
        INSERT INTO incidents (sample, cluster, scheduler, kind, signature, title, severity, nodes, jobs, owner, cause_category,
                               cause, fault, resolution, opened_by, opened_at, resolved_at)
        VALUES (true, 'sample-data', 'slurm', story.kind, CASE story.kind WHEN 'high-load' THEN node ELSE story.symptom END,
                format('[Sample] %s %s', node, story.symptom), 'normal', ARRAY[node],
                ARRAY(SELECT (extract(epoch FROM opened)::bigint / 60 % 1000000)::text WHERE story.kills),
                (ARRAY['operator', 'operator', 'lead'])[1 + floor(3 * random())], story.category, story.cause, story.fault,
                story.resolution, 'nodetriage', opened, ended)
        RETURNING * INTO it;
        INSERT INTO episodes (incident_id, kind, subject, symptom, began_at, ended_at)
        VALUES (it.id, story.kind, node, story.symptom, opened, ended);
        PERFORM pg_temp.add_entry(it.id, opened, 'nodetriage', 'status', 'Opened: ' || it.title);
        PERFORM pg_temp.add_entry(it.id, opened, 'nodetriage', 'note', 'This is sample data, made up for the demo.');
        PERFORM pg_temp.add_entry(it.id, acted, it.owner, 'attachment', '[Sample] What the node showed',
            convert_to(E'(sample data)\n' || story.output || E'\n', 'UTF8'));
        PERFORM pg_temp.add_entry(it.id, acted, it.owner, 'cause', format('Cause (%s; fault: %s): %s', story.category, story.fault, story.cause));
        IF story.kills THEN
            PERFORM pg_temp.add_change(it, acted, 'scheduler.end_jobs', 'End job ' || it.jobs[1], jsonb_build_array(jsonb_build_object(
                'job', it.jobs[1], 'name', 'sample', 'owner', submitter, 'cores', 8,
                'started', opened - make_interval(hours => (20 * random())::int))));
        END IF;
        IF story.kind <> 'high-load' THEN
            PERFORM pg_temp.add_change(it, ended, 'scheduler.resume', 'Resume ' || node, '[]');
        END IF;
        PERFORM pg_temp.add_entry(it.id, ended, it.owner, 'status', 'Resolved: ' || story.resolution);
    END LOOP;
    UPDATE incidents SET flagged = true
    WHERE id IN (SELECT id FROM incidents WHERE sample AND fault = 'not-ours' ORDER BY id DESC LIMIT 3);
END $$;
