-- Holds the service's transaction at each boundary of a change until the test lets it pass, so the
-- product needs no failure points. A waiter shows itself in pg_stat_activity.

CREATE SCHEMA boundary;
CREATE TABLE boundary.passes (waiter text NOT NULL);

CREATE FUNCTION boundary.wait() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change bigint := NEW.id;
    name text;
BEGIN
    IF TG_TABLE_NAME = 'entries' THEN
        SELECT change_id INTO change FROM attempts WHERE 'fire ' || id = NEW.command;
    END IF;
    name := concat_ws(' ', 'waiting', TG_ARGV[0], change, pg_current_xact_id());
    PERFORM set_config('application_name', name, true);
    WHILE NOT EXISTS (SELECT FROM boundary.passes WHERE waiter = name) LOOP
        PERFORM pg_sleep(0.03);
    END LOOP;
    RETURN NEW;
END $$;

CREATE TRIGGER before_intent BEFORE UPDATE OF state ON changes FOR EACH ROW
    WHEN (OLD.state = 'confirmed' AND NEW.state = 'sending') EXECUTE FUNCTION boundary.wait('before-intent');

-- This one runs inside COMMIT, which PostgreSQL completes even if the service has died meanwhile.
CREATE CONSTRAINT TRIGGER after_intent AFTER UPDATE OF state ON changes INITIALLY DEFERRED FOR EACH ROW
    WHEN (OLD.state = 'confirmed' AND NEW.state = 'sending') EXECUTE FUNCTION boundary.wait('after-intent');

CREATE TRIGGER after_sending BEFORE INSERT ON entries FOR EACH ROW
    WHEN (NEW.command LIKE 'fire %') EXECUTE FUNCTION boundary.wait('after-sending');

CREATE TRIGGER before_result BEFORE UPDATE OF state ON changes FOR EACH ROW
    WHEN (OLD.state = 'checking' AND NEW.state IN ('succeeded', 'failed')) EXECUTE FUNCTION boundary.wait('before-result');
