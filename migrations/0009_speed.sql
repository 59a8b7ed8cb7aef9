-- Of `node` and `jobs` as a sweep last wrote them, so that the next sends only the rows that differ.
ALTER TABLE nodes ADD COLUMN digest bigint;

-- Every page looks for unread notices, and must not pass over those that have lapsed.
CREATE INDEX ON notices (incident_id);
CREATE INDEX ON notices (id) WHERE kind = 'overdue';
