-- What a probe found, as values. Null for a reading that an older release stored, or whose bytes were purged.
ALTER TABLE readings ADD COLUMN facts jsonb;
