-- Incidents :first to :last of a made-up history of :size. The newest 40 are open. The product's
-- own triggers index them. The hash chains are not valid, and no page checks them.
SET synchronous_commit = off;

CREATE TEMPORARY TABLE made AS
SELECT id, kind, symptom, 'n' || lpad((1 + id * 37 % 100)::text, 5, '0') AS node, id > :size - 40 AS open,
       now() - (:size - id) * interval '20 minutes' AS at
FROM generate_series(:first, :last) id JOIN (VALUES
    (0, 'drained', 'drained: NHC: /scratch is full'), (1, 'low-memory', 'drained: Low RealMemory'),
    (2, 'high-load', 'drained: load above its cores'), (3, 'prolog-error', 'drained: Prolog error'),
    (4, 'kill-task-failed', 'drained: Kill task failed'), (5, 'drained', 'drained: disk errors'),
    (6, 'not-responding', 'drained: link down')) AS stories (story, kind, symptom) ON story = id % 7
ORDER BY id;

INSERT INTO incidents (id, cluster, scheduler, kind, signature, title, severity, nodes, jobs, owner, cause, opened_by,
                       opened_at, resolved_at, chain_length) OVERRIDING SYSTEM VALUE
SELECT id, 'main', 'slurm', kind, symptom, node || ' ' || symptom, 'normal', ARRAY[node], '{}', 'bench',
       'A part failed, serial sn' || id || 'x', 'nodetriage', at, CASE WHEN NOT open THEN at + interval '10 minutes' END, 5
FROM made;

INSERT INTO episodes (incident_id, kind, subject, symptom, began_at, ended_at)
SELECT id, kind, node, symptom, at, at FROM made;

INSERT INTO entries (id, incident_id, position, at, actor, kind, summary, host, command, exit_status, sha256, hash)
SELECT id * 5 + position, id, position, at, 'bench', what, summary, CASE what WHEN 'evidence' THEN node END,
       CASE what WHEN 'evidence' THEN 'df /scratch' END, 0, CASE what WHEN 'evidence' THEN md5(node) END, md5(id::text)
FROM made, LATERAL (VALUES
    (1, 'status', 'Opened'), (2, 'run', 'Started'), (3, 'evidence', ''), (4, 'note', 'Told the vendor about ' || node),
    (5, 'status', 'Resolved')) AS story (position, what, summary);

INSERT INTO entry_bytes SELECT id * 5 + 3, convert_to('/dev/sdb1 ' || id % 1000 || 'G /scratch', 'UTF8'), '', 'df' FROM made;

INSERT INTO readings (id, incident_id, probe, at, evidence, outcome) OVERRIDING SYSTEM VALUE
SELECT id, id, 'node.file_systems', at, ARRAY[id * 5 + 3], '{"certainty": "none", "summary": "No file system hangs."}' FROM made;

INSERT INTO runs (id, incident_id, book, params, status, position, started_by, ended_at, background, wake_at) OVERRIDING SYSTEM VALUE
SELECT id, id, '{"main": "look", "runbooks": {"look": {"format": 1, "id": "look", "title": "Look",
                 "steps": [{"id": "look", "title": "File systems", "probe": "node.file_systems"}]}}}',
       '{}', 'succeeded', 1, 'bench', at, false, NULL FROM made;

INSERT INTO steps (run_id, position, status, ended_at, reading_id) SELECT id, 0, 'done', at, id FROM made;

-- Nobody has marked any as read.
INSERT INTO notices (incident_id, kind, text, at, dispatched_at)
SELECT id, CASE id % 10 WHEN 0 THEN 'ready' ELSE 'incident' END, node || ' ' || symptom, at, at FROM made;
