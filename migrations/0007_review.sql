-- The second person, and the hash of the plan that they saw.
ALTER TABLE changes ADD COLUMN approved_by text, ADD COLUMN approved_hash text;

-- A review counts only if it is later than the resolution, so reopening lapses it.
ALTER TABLE incidents ADD COLUMN reviewed_by text, ADD COLUMN reviewed_at timestamptz;

CREATE TABLE follow_ups (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES incidents,
    text text NOT NULL,
    owner text NOT NULL REFERENCES users,
    due date NOT NULL,
    done_by text
);
CREATE INDEX ON follow_ups (incident_id);

-- For the audit page.
CREATE INDEX ON entries (at) WHERE kind IN ('change', 'confirmation', 'waiver', 'takeover', 'purge');
CREATE INDEX ON account_events (at);
