ALTER TABLE tokens
    ADD COLUMN expires_at timestamptz,
    -- The most that it may do. Its account's role bounds it too.
    ADD COLUMN role text;

-- Each change of a node's state. Idle, busy and overloaded are all 'idle', so that a healthy node adds no row.
CREATE TABLE node_states (
    cluster text NOT NULL,
    node text NOT NULL,
    state text NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX node_states_by_node ON node_states (cluster, node, at);

CREATE FUNCTION lasting_state(node jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN node->>'state' IN ('busy', 'overloaded') THEN 'idle' ELSE coalesce(node->>'state', 'unknown') END
$$;
CREATE FUNCTION note_state() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO node_states VALUES (NEW.cluster, NEW.name, lasting_state(NEW.node));
    RETURN NULL;
END $$;
CREATE TRIGGER first_state AFTER INSERT ON nodes FOR EACH ROW EXECUTE FUNCTION note_state();
CREATE TRIGGER next_state AFTER UPDATE OF node ON nodes FOR EACH ROW
    WHEN (lasting_state(OLD.node) <> lasting_state(NEW.node)) EXECUTE FUNCTION note_state();
INSERT INTO node_states SELECT cluster, name, lasting_state(node) FROM nodes;

-- What has been committed for the audit, and is not in the log yet.
CREATE TABLE audit_to_log (
    entry_id bigint,
    account_event_id bigint,
    -- As in `policy_events`.
    policy_event_key bigint,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE FUNCTION queue_for_the_log() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit_to_log VALUES (CASE WHEN TG_TABLE_NAME = 'entries' THEN NEW.id END,
                                     CASE WHEN TG_TABLE_NAME = 'account_events' THEN NEW.id END);
    RETURN NULL;
END $$;
CREATE TRIGGER to_log AFTER INSERT ON entries FOR EACH ROW
    WHEN (NEW.kind IN ('change', 'confirmation', 'waiver', 'takeover', 'purge')) EXECUTE FUNCTION queue_for_the_log();
CREATE TRIGGER to_log AFTER INSERT ON account_events FOR EACH ROW EXECUTE FUNCTION queue_for_the_log();

CREATE VIEW policy_events AS
SELECT -id * 2 - number AS key, at, who, nullif(cluster, '') AS cluster,
       trim(did || ' ' || coalesce(nullif(policy, ''), 'all policies') || '. ' || said) AS summary
FROM policy_stops, LATERAL (VALUES (0, stopped_at, stopped_by, 'Stopped', why), (1, started_at, started_by, 'Started', ''))
    AS acts (number, at, who, did, said)
WHERE at IS NOT NULL;
CREATE FUNCTION queue_policy_event() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit_to_log (policy_event_key) VALUES (-NEW.id * 2 - (TG_OP = 'UPDATE')::int);
    RETURN NULL;
END $$;
CREATE TRIGGER to_log AFTER INSERT OR UPDATE ON policy_stops FOR EACH ROW EXECUTE FUNCTION queue_policy_event();
