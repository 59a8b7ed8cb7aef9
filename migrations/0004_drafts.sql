ALTER TABLE incidents
    ADD COLUMN follows bigint REFERENCES incidents,
    -- To be presented at the next meeting.
    ADD COLUMN flagged boolean NOT NULL DEFAULT false;
CREATE INDEX ON incidents (follows) WHERE follows IS NOT NULL;

-- Mail that a runbook has written for a person to send.
CREATE TABLE drafts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES incidents,
    -- Account names. None means the site's list.
    recipients text[] NOT NULL,
    subject text NOT NULL,
    body text NOT NULL
);
CREATE INDEX ON drafts (incident_id);
