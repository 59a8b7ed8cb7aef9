//! An API token acts as its account, with that account's present role or its own, whichever is lower.

use sqlx::PgConnection;

use super::{
    Actor, Role,
    accounts::{normal_name, record},
    hash_secret, new_secret, sso,
};
use crate::{
    cluster::{Time, TokenId},
    error::{Error, Result},
    input,
};

pub struct Token {
    pub id: TokenId,
    pub user_name: String,
    pub label: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub role: Option<Role>,
}

/// Returns the secret, which is not stored.
pub async fn issue(db: &mut PgConnection, name: &str, label: &str, origin: &str) -> Result<String> {
    let name = normal_name(name);
    sso::refuse(db, &name, "gets only the tokens that its owner makes, which expire").await?;
    insert(db, &name, label, None, origin).await
}

/// One that a person makes for their own account. A change of groups shows only at a visit, so single sign-on gets less.
pub async fn issue_own(db: &mut PgConnection, by: &Actor, label: &str, days: &str, role: Role) -> Result<String> {
    let most = if sso::is_from_it(db, &by.name).await? { 30 } else { 365 };
    let days = days.trim().parse().ok().filter(|days| (1..=most).contains(days));
    let days = days.ok_or_else(|| Error::invalid(format!("Give a number of days from 1 to {most}.")))?;
    if role > by.role {
        return Err(Error::invalid(format!("A token of yours can have at most your role, {}.", by.role)));
    }
    insert(db, &by.name, label, Some((chrono::Utc::now() + chrono::TimeDelta::days(days), role)), &by.name).await
}

async fn insert(
    db: &mut PgConnection,
    name: &str,
    label: &str,
    limits: Option<(Time, Role)>,
    origin: &str,
) -> Result<String> {
    let (secret, (expires_at, role)) = (format!("nt_{}", new_secret()), limits.unzip());
    lock_enabled(db, name).await?;
    let query = sqlx::query_scalar!(
        "INSERT INTO tokens (secret_hash, user_name, label, expires_at, role) VALUES ($1, $2, $3, $4, $5) RETURNING id",
        hash_secret(&secret),
        name,
        input::line("label", label)?,
        expires_at,
        role as _,
    );
    let id: TokenId = query.fetch_one(&mut *db).await?;
    record(db, name, &format!("token {id} issued"), origin).await?;
    Ok(secret)
}

/// For a form, which a reload or a double click sends again.
pub async fn refuse_second(db: &mut PgConnection, name: &str, label: &str) -> Result<()> {
    let (name, label) = (normal_name(name), input::line("label", label)?);
    lock_enabled(db, &name).await?;
    match list(db).await?.iter().find(|token| token.user_name == name && token.label == label) {
        Some(Token { id, .. }) => Err(Error::conflict(format!(
            "No token was issued, because {name} already has token {id} for “{label}”. It cannot be shown again. \
             If you have not copied it, revoke it and issue another. For a second one, say in other words what it is for."
        ))),
        None => Ok(()),
    }
}

/// Until the transaction ends, the account is not disabled and gets no other token.
async fn lock_enabled(db: &mut PgConnection, name: &str) -> Result<()> {
    let query = sqlx::query_scalar!("SELECT disabled FROM users WHERE name = $1 FOR NO KEY UPDATE", name);
    match query.fetch_optional(db).await?.ok_or(Error::NotFound("account"))? {
        true => Err(Error::conflict(format!("The account {name} is disabled. Enable it first."))),
        false => Ok(()),
    }
}

pub(super) async fn revoke_all(db: &mut PgConnection, name: &str, origin: &str) -> sqlx::Result<()> {
    let query = sqlx::query_scalar!(
        "UPDATE tokens SET revoked_at = now() WHERE user_name = $1 AND revoked_at IS NULL RETURNING id",
        name,
    );
    let revoked: Vec<TokenId> = query.fetch_all(&mut *db).await?;
    for id in revoked {
        record(db, name, &format!("token {id} revoked"), origin).await?;
    }
    Ok(())
}

pub async fn revoke(db: &mut PgConnection, id: TokenId, origin: &str) -> Result<()> {
    let query = sqlx::query_scalar!(
        "UPDATE tokens SET revoked_at = now() WHERE id = $1 AND revoked_at IS NULL RETURNING user_name",
        id.0,
    );
    let name: String = query.fetch_optional(&mut *db).await?.ok_or(Error::NotFound("token"))?;
    Ok(record(db, &name, &format!("token {id} revoked"), origin).await?)
}

pub async fn list(db: &mut PgConnection) -> sqlx::Result<Vec<Token>> {
    sqlx::query_as!(
        Token,
        r#"SELECT id, user_name, label, created_at, expires_at, role AS "role: Role" FROM tokens
           WHERE revoked_at IS NULL AND coalesce(expires_at > now(), true) ORDER BY id"#
    )
    .fetch_all(db)
    .await
}

pub async fn actor(db: &mut PgConnection, secret: &str) -> sqlx::Result<Option<Actor>> {
    let query = sqlx::query!(
        r#"SELECT name, users.role, tokens.role AS "most: Role" FROM tokens JOIN users ON name = user_name
           WHERE secret_hash = $1 AND revoked_at IS NULL AND NOT disabled AND coalesce(expires_at > now(), true)"#,
        hash_secret(secret),
    );
    query.map(|row| Actor { name: row.name, role: row.role.min(row.most.unwrap_or(row.role)) }).fetch_optional(db).await
}
