use std::time::Duration;

use sqlx::{PgConnection, PgPool, PgTransaction};

use super::{
    Actor,
    accounts::{self, Edit, normal_name},
    hash_secret, new_secret, password,
};
use crate::{
    cluster::AccountEventId,
    error::{Error, Result},
};

const LIFE: Duration = Duration::from_hours(12);
const FAILURE_WINDOW: Duration = Duration::from_mins(10);
/// The limit for one name is per address, so that a stranger cannot lock an operator out.
const MAX_FAILURES_FOR_NAME: i64 = 5;
const MAX_FAILURES_FROM_ADDRESS: i64 = 50;

/// Returns the new session's secret.
pub async fn sign_in(pool: &PgPool, name: &str, password: &str, address: &str) -> Result<String> {
    let name = normal_name(name);
    let tried = try_password(pool, &name, password, address).await?;
    let (mut db, attempt) = tried.ok_or_else(|| Error::invalid("The name or the password is wrong."))?;
    let secret = open(&mut db, &name, attempt).await?;
    db.commit().await?;
    Ok(secret)
}

/// Ends the account's sessions, and returns the secret of a new one. A wrong `old` counts as a failed sign-in.
pub async fn change_password(pool: &PgPool, name: &str, old: &str, new: &str, address: &str) -> Result<String> {
    password::check_length(new)?;
    let tried = try_password(pool, name, old, address).await?;
    let (mut db, attempt) = tried.ok_or_else(|| Error::invalid("The present password is wrong."))?;
    accounts::edit(&mut db, name, Edit::Password(new), name).await?;
    let secret = open(&mut db, name, attempt).await?;
    db.commit().await?;
    Ok(secret)
}

/// If the password is right: a transaction in which it stays so, and the attempt's id.
async fn try_password(
    pool: &PgPool,
    name: &str,
    password: &str,
    address: &str,
) -> Result<Option<(PgTransaction<'static>, AccountEventId)>> {
    let attempt = count_attempt(pool, name, address).await?;
    let query = sqlx::query_scalar!(
        r#"SELECT password_hash AS "hash!" FROM users WHERE name = $1 AND identity IS NULL AND NOT disabled"#,
        name,
    );
    let hash: Option<String> = query.fetch_optional(pool).await?;
    if !password::matches(password, hash.clone()).await {
        return Ok(None);
    }
    // An admin may have reset it while it was being checked.
    let mut db = pool.begin().await?;
    // The table before the row, as `edit_as` takes them.
    sqlx::query!("LOCK TABLE users IN ROW EXCLUSIVE MODE").execute(&mut *db).await?;
    let query = sqlx::query!(
        "SELECT name FROM users WHERE name = $1 AND password_hash = $2 AND NOT disabled FOR NO KEY UPDATE",
        name,
        hash,
    );
    Ok(query.fetch_optional(&mut *db).await?.map(|_| (db, attempt)))
}

async fn open(db: &mut PgConnection, name: &str, attempt: AccountEventId) -> sqlx::Result<String> {
    let secret = new_secret();
    sqlx::query!(
        "WITH counted AS (UPDATE account_events SET event = 'signed in' WHERE id = $4),
              tidied AS (DELETE FROM sessions WHERE expires_at < now())
         INSERT INTO sessions VALUES ($1, $2, now() + $3::interval)",
        hash_secret(&secret),
        name,
        LIFE as _,
        attempt.0,
    )
    .execute(db)
    .await?;
    Ok(secret)
}

/// Counts as a failure from the start, so that guesses sent at once cannot outrun the limit.
async fn count_attempt(pool: &PgPool, name: &str, address: &str) -> Result<AccountEventId> {
    let mut db = pool.begin().await?;
    sqlx::query!("SELECT pg_advisory_xact_lock(1, hashtext($1))", address).execute(&mut *db).await?;
    let attempt = sqlx::query_scalar!(
        "INSERT INTO account_events (user_name, event, origin)
         SELECT $1, 'sign-in failed', $2 FROM account_events
         WHERE event = 'sign-in failed' AND origin = $2 AND at > now() - $3::interval
         HAVING count(*) FILTER (WHERE user_name = $1) < $4 AND count(*) < $5 RETURNING id",
        name,
        address,
        FAILURE_WINDOW as _,
        MAX_FAILURES_FOR_NAME,
        MAX_FAILURES_FROM_ADDRESS,
    )
    .fetch_optional(&mut *db)
    .await?;
    db.commit().await?;
    attempt.ok_or_else(|| Error::TooFast("Too many failed sign-ins. Try again in ten minutes.".into()))
}

pub async fn actor(db: &mut PgConnection, secret: &str) -> sqlx::Result<Option<Actor>> {
    let query = sqlx::query_as!(
        Actor,
        "SELECT name, role FROM sessions JOIN users ON name = user_name
         WHERE secret_hash = $1 AND expires_at > now() AND NOT disabled",
        hash_secret(secret),
    );
    query.fetch_optional(db).await
}

pub async fn sign_out(db: &mut PgConnection, secret: &str) -> sqlx::Result<()> {
    sqlx::query!("DELETE FROM sessions WHERE secret_hash = $1", hash_secret(secret)).execute(db).await.map(drop)
}

pub async fn forget_sign_ins(db: &mut sqlx::PgConnection, before: crate::cluster::Time) -> sqlx::Result<()> {
    let query =
        sqlx::query!("DELETE FROM account_events WHERE at < $1 AND event IN ('signed in', 'sign-in failed')", before);
    query.execute(db).await.map(drop)
}
