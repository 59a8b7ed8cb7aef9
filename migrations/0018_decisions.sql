-- The run that has put an episode to a person, or is about to. An episode without a row waits for a question.
CREATE TABLE asked (
    episode_id bigint PRIMARY KEY REFERENCES episodes ON DELETE CASCADE,
    run_id bigint NOT NULL REFERENCES runs,
    -- A person has chosen to leave it as it is until this day.
    left_until date,
    -- That day has gone into the incident's `known_until`.
    silenced boolean NOT NULL DEFAULT false
);

INSERT INTO asked (episode_id, run_id)
SELECT DISTINCT ON (episodes.id) episodes.id, runs.id
FROM episodes JOIN incidents ON incidents.id = episodes.incident_id JOIN runs ON runs.incident_id = incidents.id
WHERE resolved_at IS NULL AND episodes.ended_at IS NULL AND episodes.kind = incidents.kind
  AND parent_step_id IS NULL AND started_by = 'nodetriage'
  AND (about = 'cluster' OR EXISTS (SELECT FROM jsonb_each(params) WHERE value ? subject))
ORDER BY episodes.id, runs.id DESC;

-- What sweeps have seen of a run's nodes and jobs since it read them.
CREATE TABLE watches (
    run_id bigint PRIMARY KEY REFERENCES runs,
    notes jsonb NOT NULL
);

-- The runbook and step that wrote it.
ALTER TABLE drafts ADD COLUMN origin text;
