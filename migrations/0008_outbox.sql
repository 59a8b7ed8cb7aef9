-- Mail and webhook calls, from the transaction that asks for them until their fate is known.
CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- What it stands for, so that a double click sends once.
    key text NOT NULL,
    incident_id bigint REFERENCES incidents,
    channel text NOT NULL,
    -- Addresses, or the fingerprint of a webhook, whose URL is a secret.
    recipients text[] NOT NULL,
    subject text NOT NULL,
    message_id text,
    -- Dropped once it is settled. An incident's timeline keeps its own copy, which a purge can reach.
    payload bytea,
    state text NOT NULL DEFAULT 'queued',
    tries integer NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT now(),
    last_words text,
    queued_by text NOT NULL,
    queued_at timestamptz NOT NULL DEFAULT now(),
    settled_at timestamptz
);
CREATE UNIQUE INDEX ON outbox (key) WHERE state <> 'refused';
CREATE INDEX ON outbox (key, id);
CREATE INDEX ON outbox (due_at) WHERE state = 'queued';
CREATE INDEX ON outbox (incident_id);

ALTER TABLE drafts
    -- The names of the lists that it goes to. Null means the site's usual list.
    ADD COLUMN lists text[],
    -- It quotes raw evidence, so only operators may read it.
    ADD COLUMN private boolean NOT NULL DEFAULT false;

ALTER TABLE incidents ADD COLUMN presented_at timestamptz;
CREATE INDEX ON incidents (opened_at) WHERE flagged OR presented_at IS NOT NULL;

ALTER TABLE notices ADD COLUMN dispatched_at timestamptz;
UPDATE notices SET dispatched_at = at;
CREATE INDEX ON notices (dispatched_at);

ALTER TABLE register ADD COLUMN overdue_told boolean NOT NULL DEFAULT false;
