-- A drain of a node that is already out sends nothing, so its entry has a step but no change.
ALTER TABLE register ADD COLUMN step_id bigint REFERENCES steps, ALTER COLUMN change_id DROP NOT NULL;
UPDATE register SET step_id = changes.step_id FROM changes WHERE changes.id = change_id;
ALTER TABLE register ALTER COLUMN step_id SET NOT NULL;

CREATE FUNCTION take_step_from_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.step_id := (SELECT step_id FROM changes WHERE id = NEW.change_id);
    RETURN NEW;
END $$;
CREATE TRIGGER step_of_change BEFORE INSERT ON register
    FOR EACH ROW WHEN (NEW.change_id IS NOT NULL) EXECUTE FUNCTION take_step_from_change();

-- The run that no other started, at or above this one.
CREATE FUNCTION top_run(bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    WITH RECURSIVE line (id) AS (
        SELECT $1
        UNION SELECT run_id FROM line JOIN runs USING (id) JOIN steps ON steps.id = parent_step_id)
    SELECT min(id) FROM line
$$;

-- Nothing would ever settle a change whose step has ended, and it would block its nodes.
UPDATE changes SET state = 'dismissed', settled_at = now(),
    notice = CASE WHEN sent_at IS NULL THEN 'Nothing was sent.' ELSE 'Its step failed first. It may have taken effect.' END
WHERE settled_at IS NULL AND step_id IN (SELECT id FROM steps WHERE ended_at IS NOT NULL);
