-- Who has confirmed the run's later steps in advance, and for which nodes. Its children inherit it.
ALTER TABLE runs ADD COLUMN advance jsonb;

CREATE TABLE notices (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident_id bigint NOT NULL REFERENCES incidents,
    kind text NOT NULL,
    text text NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);

-- The newest notice that the user has marked as read.
ALTER TABLE users ADD COLUMN notices_read bigint NOT NULL DEFAULT 0;
