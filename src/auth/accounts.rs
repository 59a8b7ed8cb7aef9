use sqlx::{PgConnection, PgPool};

use super::{Actor, Role, SERVICE, password, sso, tokens};
use crate::{
    cluster::{NoticeId, words},
    error::{Error, Result},
};

/// Room for the subject of a grid certificate.
pub(super) const MAX_NAME: usize = 255;

pub struct Account {
    pub name: String,
    pub role: Role,
    pub disabled: bool,
    /// Comes from single sign-on.
    pub sso: bool,
}

pub enum Edit<'a> {
    Password(&'a str),
    Role(Role),
    Disabled(bool),
}

pub(super) fn normal_name(typed: &str) -> String {
    words::shorten(&typed.to_lowercase(), MAX_NAME)
}

pub async fn add(db: &mut PgConnection, name: &str, role: Role, password: &str, origin: &str) -> Result<()> {
    let name = normal_name(name);
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
    if name.is_empty() || name.len() > 64 || !plain || name == SERVICE {
        return Err(Error::invalid(format!("A name has up to 64 letters, digits and . _ - @, and is not {SERVICE}.")));
    }
    let hash = password::hash(password).await?;
    let query = sqlx::query!(
        "INSERT INTO users (name, role, password_hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        &name,
        role as _,
        hash,
    );
    if query.execute(&mut *db).await?.rows_affected() == 0 {
        return Err(Error::conflict(format!("There is already an account named {name}.")));
    }
    Ok(record(db, &name, &format!("added as {role}"), origin).await?)
}

/// Also signs the account out everywhere. Disabling it revokes its tokens, so enabling it brings none back.
pub async fn edit(db: &mut PgConnection, name: &str, edit: Edit<'_>, origin: &str) -> Result<()> {
    let name = normal_name(name);
    if !matches!(edit, Edit::Disabled(_)) {
        sso::refuse(db, &name, "has no password here, and its groups decide its role").await?;
    }
    let (query, event) = match edit {
        Edit::Password(password) => (
            sqlx::query!("UPDATE users SET password_hash = $1 WHERE name = $2", password::hash(password).await?, &name),
            "password changed".into(),
        ),
        Edit::Role(role) => {
            (sqlx::query!("UPDATE users SET role = $1 WHERE name = $2", role as _, &name), format!("made {role}"))
        }
        Edit::Disabled(disabled) => (
            sqlx::query!("UPDATE users SET disabled = $1 WHERE name = $2", disabled, &name),
            if disabled { "disabled" } else { "enabled" }.into(),
        ),
    };
    if query.execute(&mut *db).await?.rows_affected() == 0 {
        return Err(Error::NotFound("account"));
    }
    sqlx::query!("DELETE FROM sessions WHERE user_name = $1", &name).execute(&mut *db).await?;
    record(db, &name, &event, origin).await?;
    if matches!(edit, Edit::Disabled(true)) {
        tokens::revoke_all(db, &name, origin).await?;
    }
    Ok(())
}

/// For an admin in the browser. The command line may leave no admin, because it can also make one.
pub async fn edit_as(pool: &PgPool, by: &Actor, name: &str, change: Edit<'_>) -> Result<()> {
    let mut db = pool.begin().await?;
    // Two admins who disable each other at once must take turns.
    sqlx::query!("LOCK TABLE users IN SHARE ROW EXCLUSIVE MODE").execute(&mut *db).await?;
    // A local admin is the way in when single sign-on is down.
    let admins = |accounts: Vec<Account>| {
        let admins =
            Vec::from_iter(accounts.into_iter().filter(|account| account.role == Role::Admin && !account.disabled));
        (!admins.is_empty(), admins.iter().any(|admin| !admin.sso))
    };
    let (_, had_local) = admins(list(&mut db).await?);
    edit(&mut db, name, change, &by.name).await?;
    let (has_any, has_local) = admins(list(&mut db).await?);
    if !has_any || (had_local && !has_local) {
        return Err(Error::conflict(
            "This is the last enabled admin with a password. Make someone else an admin first.",
        ));
    }
    Ok(db.commit().await?)
}

pub async fn list(db: &mut PgConnection) -> sqlx::Result<Vec<Account>> {
    sqlx::query_as!(Account, r#"SELECT name, role, disabled, identity IS NOT NULL AS "sso!" FROM users ORDER BY name"#)
        .fetch_all(db)
        .await
}

/// The names of those who can work on an incident.
pub async fn colleagues(db: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    let able = list(db).await?.into_iter().filter(|account| account.role >= Role::Operator && !account.disabled);
    Ok(able.map(|account| account.name).collect())
}

pub async fn colleague(db: &mut PgConnection, typed: &str) -> Result<String> {
    let name = normal_name(typed);
    let known = colleagues(db).await?.contains(&name);
    if known { Ok(name) } else { Err(Error::invalid(format!("No operator is named {name}."))) }
}

/// `origin` is who did it: an account's name, or "command line".
pub(super) async fn record(db: &mut PgConnection, name: &str, event: &str, origin: &str) -> sqlx::Result<()> {
    let query =
        sqlx::query!("INSERT INTO account_events (user_name, event, origin) VALUES ($1, $2, $3)", name, event, origin);
    query.execute(db).await.map(drop)
}

/// `None` if the account is disabled.
pub async fn active(db: &mut PgConnection, name: &str) -> sqlx::Result<Option<Actor>> {
    sqlx::query_as!(Actor, "SELECT name, role FROM users WHERE name = $1 AND NOT disabled", name)
        .fetch_optional(db)
        .await
}

pub async fn mark_notices_read(db: &mut PgConnection, user: &str, up_to: NoticeId) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE users SET notices_read = greatest(notices_read, least($2, (SELECT coalesce(max(id), 0) FROM notices)))
         WHERE name = $1",
        user,
        up_to.0,
    );
    query.execute(db).await.map(drop)
}
