CREATE TABLE users (
    name text PRIMARY KEY,
    role text NOT NULL,
    password_hash text NOT NULL,
    disabled boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Sessions and tokens are stored as hashes, so a copy of the database signs nobody in.
CREATE TABLE sessions (
    secret_hash text PRIMARY KEY,
    user_name text NOT NULL REFERENCES users,
    expires_at timestamptz NOT NULL
);

CREATE TABLE tokens (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    secret_hash text NOT NULL UNIQUE,
    user_name text NOT NULL REFERENCES users,
    label text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- Sign-ins and account changes. The login rate limit counts the failures.
CREATE TABLE account_events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    user_name text NOT NULL,
    event text NOT NULL,
    origin text NOT NULL
);
CREATE INDEX ON account_events (at) WHERE event = 'sign-in failed';
