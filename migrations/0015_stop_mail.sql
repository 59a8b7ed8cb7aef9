ALTER TABLE outbox
    -- A courier has taken it, and has not stored the server's answer yet.
    ADD COLUMN in_hand boolean NOT NULL DEFAULT false,
    -- While it is in hand, it stays queued all the same: the server may be accepting it.
    ADD COLUMN stopped_by text;
DROP INDEX outbox_key_idx;
CREATE UNIQUE INDEX ON outbox (key) WHERE state IN ('queued', 'sent');

-- The length of the incident's timeline when the draft was written. A report's text says so itself.
ALTER TABLE drafts ADD COLUMN written_after integer NOT NULL DEFAULT 0;
UPDATE drafts SET written_after = coalesce(substring(body FROM 'record\s+has\s+([0-9]{1,9})\s+entries')::integer, 0);
