-- Disabling an account revokes its tokens. These would otherwise work again once it is enabled.
WITH revoked AS (
    UPDATE tokens SET revoked_at = now() FROM users
    WHERE name = user_name AND disabled AND revoked_at IS NULL RETURNING id, user_name)
INSERT INTO account_events (user_name, event, origin)
SELECT user_name, format('token %s revoked', id), 'nodetriage' FROM revoked ORDER BY id;

-- Stands for the form that opened it and for its sender, so that a double click opens one.
ALTER TABLE incidents ADD COLUMN form_hash text;
