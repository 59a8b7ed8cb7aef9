-- One row that names the transaction which wrote it. A restore writes the row anew, in another.
CREATE TABLE restore_mark (written_in text NOT NULL);
INSERT INTO restore_mark VALUES (pg_current_xact_id()::xid::text);
