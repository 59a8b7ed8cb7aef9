-- An account is opened either by a password or by the identity that the proxy sends, never by both.
ALTER TABLE users
    ALTER password_hash DROP NOT NULL,
    ADD identity text,
    ADD CONSTRAINT one_way_in CHECK ((identity IS NULL) <> (password_hash IS NULL));
