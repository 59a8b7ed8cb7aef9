-- What search, trends and "Seen before" read. Triggers keep it up, so no writer can forget to.

-- Made up for a demonstration. The trends say so.
ALTER TABLE incidents ADD COLUMN sample boolean NOT NULL DEFAULT false;

ALTER TABLE findings ADD COLUMN found_at timestamptz NOT NULL DEFAULT now();
UPDATE findings SET found_at = opened_at FROM incidents WHERE id = incident_id;

-- Each filter can read one page in order, and stop.
CREATE INDEX ON incidents (id) WHERE resolved_at IS NULL;
CREATE INDEX ON incidents (id) WHERE flagged;
CREATE INDEX ON incidents (opened_at, id);
CREATE INDEX ON incidents (lower(cluster), id);
CREATE INDEX ON incidents (lower(owner), id);
CREATE INDEX ON incidents (kind, id);
CREATE INDEX ON incidents (fault, id);
CREATE INDEX ON incidents (md5(cluster || ' ' || kind || ' ' || signature), id);

-- Subjects

-- The nodes, jobs and job owners that an incident is about, in lower case.
CREATE TABLE subjects (
    what text NOT NULL,
    name text NOT NULL,
    incident_id bigint NOT NULL,
    PRIMARY KEY (what, name, incident_id)
);
CREATE INDEX ON subjects (incident_id, what, name);

CREATE FUNCTION add_subjects(incident bigint, what text, names text[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO subjects SELECT what, lower(left(name, 300) COLLATE "C"), incident FROM unnest(names) name WHERE name <> ''
    ON CONFLICT DO NOTHING
$$;

-- The owners of the incident's own jobs in a table of jobs, and of the jobs judged to be stuck.
CREATE FUNCTION owners_in_reading(incident bigint, outcome jsonb) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(
        SELECT job->'cells'->>1
        FROM jsonb_path_query(outcome, '$.blocks[*].table ? (@.columns[0] == "Job" && @.columns[1] == "Owner").rows[*]') job
        WHERE job->'cells'->>0 IN (SELECT unnest(jobs) FROM incidents WHERE id = incident)
        UNION SELECT owner #>> '{}' FROM jsonb_path_query(outcome, '$.data.*[*] ? (@.suspect == true).owner') owner)
$$;

CREATE FUNCTION owners_in_plan(plan jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT DISTINCT owner #>> '{}' FROM jsonb_path_query(plan, '$.targets[*].loss[*].owner') owner)
$$;

-- Words

CREATE TABLE search_texts (
    incident_id bigint NOT NULL,
    -- 0 for the incident's own fields.
    entry_id bigint NOT NULL,
    -- From an entry's bytes, which only operators may read.
    raw boolean NOT NULL,
    words tsvector NOT NULL,
    PRIMARY KEY (incident_id, entry_id, raw)
);

-- Runs of letters and digits. PostgreSQL's own parser would keep a path or a host name in one
-- piece and drop XML tags, and without a locale lower() knows only ASCII.
CREATE FUNCTION search_words(content text) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT DISTINCT CASE WHEN octet_length(word) = length(word) THEN word ELSE translate(word,
            'ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÐÑÒÓÔÕÖØÙÚÛÜÝÞĂĄĆČĎĘĚĞŁŃŇŐŒŘŚŞŠȘȚŤŮŰŸŹŻŽΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩАБВГДЕЁЖЗИЙКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯ',
            'àáâãäåæçèéêëìíîïðñòóôõöøùúûüýþăąćčďęěğłńňőœřśşšșțťůűÿźżžαβγδεζηθικλμνξοπρστυφχψωабвгдеёжзийклмнопрстуфхцчшщъыьэюя') END
        FROM regexp_split_to_table(lower(content COLLATE "C"), '[^0-9a-z\u00c0-\u1fff\u3040-\ud7ff]+') word
        WHERE octet_length(word) BETWEEN 1 AND 200)
$$;

-- Each text also holds a mark for its block of 256 incidents, so that the index can be asked
-- for the newest matches only.
CREATE FUNCTION index_text(incident bigint, entry bigint, is_raw boolean, content text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO search_texts VALUES (incident, entry, is_raw, array_to_tsvector(search_words(content) || ('#' || incident / 256)))
    ON CONFLICT (incident_id, entry_id, raw) DO UPDATE SET words = excluded.words;
END $$;

-- Both ends of any bytes, less what is not UTF-8 of up to three bytes. It works on octal escapes.
CREATE FUNCTION readable_ends(bytes bytea, each_end integer) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT convert_from(decode(regexp_replace(replace(replace(encode(
        CASE WHEN length(bytes) <= 2 * each_end THEN bytes
             ELSE substring(bytes FOR each_end) || ' '::bytea || substring(bytes FROM length(bytes) - each_end + 1) END,
        'escape'), '\\', ' '), '\000', ' '),
        '(\\(?:30[2-7]|3[1-3].|340\\2[4-7].|355\\2[0-3].|3(?:4[1-7]|5[0-467])\\2..)\\2..)|\\...', '\1', 'g'), 'escape'), 'UTF8')
$$;

-- What is indexed

CREATE FUNCTION index_incident(it incidents) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM index_text(it.id, 0, false, concat_ws(' ', it.title, it.cause, it.resolution, it.ticket, left(it.diagnosis, 20000),
        array_to_string(it.nodes[:1000] || it.jobs[:1000], ' ')));
    PERFORM add_subjects(it.id, 'node', it.nodes), add_subjects(it.id, 'job', it.jobs);
    IF it.kind = 'held-jobs' AND it.signature <> '(various)' THEN
        PERFORM add_subjects(it.id, 'owner', ARRAY[split_part(it.signature, ' ', 1)]);
    END IF;
END $$;

CREATE FUNCTION index_entry(it entries) RETURNS void LANGUAGE sql AS $$
    SELECT index_text(it.incident_id, it.id, false, left(it.summary, 21000))
    WHERE it.kind IN ('note', 'cause', 'finding', 'attachment', 'waiver')
$$;

CREATE FUNCTION index_bytes(it entry_bytes) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM index_text(incident_id, id, true,
        readable_ends(it.stdout, CASE kind WHEN 'attachment' THEN 65536 ELSE 4096 END) || ' ' || readable_ends(it.stderr, 1024))
    FROM entries WHERE id = it.entry_id AND length(it.stdout) + length(it.stderr) > 0;
END $$;

CREATE FUNCTION keep_history() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CASE TG_TABLE_NAME
    WHEN 'incidents' THEN PERFORM index_incident(NEW);
    WHEN 'entries' THEN PERFORM index_entry(NEW);
    WHEN 'entry_bytes' THEN PERFORM index_bytes(NEW);
    WHEN 'readings' THEN PERFORM add_subjects(NEW.incident_id, 'owner', owners_in_reading(NEW.incident_id, NEW.outcome));
    WHEN 'changes' THEN PERFORM add_subjects(NEW.incident_id, 'owner', owners_in_plan(NEW.plan));
    END CASE;
    RETURN NULL;
END $$;

CREATE FUNCTION forget_purged_words() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM search_texts
    WHERE incident_id = (SELECT incident_id FROM entries WHERE id = OLD.entry_id) AND entry_id = OLD.entry_id AND raw;
    RETURN NULL;
END $$;

CREATE TRIGGER history AFTER INSERT OR UPDATE OF title, cause, resolution, ticket, diagnosis, nodes, jobs ON incidents
    FOR EACH ROW EXECUTE FUNCTION keep_history();
CREATE TRIGGER history AFTER INSERT ON entries FOR EACH ROW WHEN (NEW.summary <> '') EXECUTE FUNCTION keep_history();
CREATE TRIGGER history AFTER INSERT ON entry_bytes FOR EACH ROW EXECUTE FUNCTION keep_history();
CREATE TRIGGER history AFTER INSERT ON readings FOR EACH ROW EXECUTE FUNCTION keep_history();
CREATE TRIGGER history AFTER INSERT OR UPDATE OF sent_at ON changes
    FOR EACH ROW WHEN (NEW.sent_at IS NOT NULL) EXECUTE FUNCTION keep_history();
CREATE TRIGGER forget AFTER DELETE ON entry_bytes FOR EACH ROW EXECUTE FUNCTION forget_purged_words();

-- What the database holds already.
DO $$
BEGIN
    PERFORM index_incident(incidents) FROM incidents;
    PERFORM index_entry(entries) FROM entries;
    PERFORM index_bytes(entry_bytes) FROM entry_bytes;
    PERFORM add_subjects(incident_id, 'owner', owners_in_reading(incident_id, outcome)) FROM readings;
    PERFORM add_subjects(incident_id, 'owner', owners_in_plan(plan)) FROM changes WHERE sent_at IS NOT NULL;
    IF EXISTS (SELECT FROM incidents) THEN
        ANALYZE incidents, subjects, search_texts;
    END IF;
END $$;

-- Every search reads the whole pending list, so it is kept short.
CREATE INDEX ON search_texts USING gin (words) WITH (gin_pending_list_limit = 512);
