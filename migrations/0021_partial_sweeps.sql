-- Some queue could not be read, so the counts of jobs are too low.
ALTER TABLE sweeps ADD COLUMN is_partial boolean NOT NULL DEFAULT false;
