//! Accounts of people whom the reverse proxy vouches for. They have no password or session.

use sqlx::{PgConnection, PgPool};

use super::{
    Actor, Role, SERVICE,
    accounts::{MAX_NAME, normal_name, record},
};
use crate::error::{Error, Result};

const ORIGIN: &str = "single sign-on";

struct Stored {
    identity: Option<String>,
    role: Role,
    disabled: bool,
}

/// Makes the account at the first visit, and keeps its role in step with the person's groups.
pub async fn admit(pool: &PgPool, identity: &str, role: Option<Role>) -> Result<Actor> {
    // The name folds more than ASCII case, so two people can share one. The identity tells them apart.
    let (name, identity) = (normal_name(identity), identity.to_ascii_lowercase());
    if name.is_empty() || name.chars().count() > MAX_NAME || name == SERVICE {
        return Err(Error::Forbidden(format!("A name has 1 to {MAX_NAME} characters, and is not {SERVICE}.")));
    }
    let mut db = pool.begin().await?;
    let Some(role) = role else {
        // So that what they confirmed in advance, or approved, lapses.
        if find(&mut db, &name).await?.is_some_and(|account| account.identity == Some(identity)) {
            set_role(&mut db, &name, Role::Viewer).await?;
            super::tokens::revoke_all(&mut db, &name, ORIGIN).await?;
        }
        db.commit().await?;
        let refusal = format!("You are signed in as {name}, but none of your groups has a role here. Ask an admin.");
        return Err(Error::Forbidden(refusal));
    };
    let account = match find(&mut db, &name).await? {
        Some(account) => account,
        None => add(&mut db, &name, &identity, role).await?,
    };
    if account.identity != Some(identity) {
        return Err(Error::Forbidden(format!(
            "The name {name} belongs to another account, which single sign-on cannot open. \
             If that is yours, sign in with its password."
        )));
    }
    if account.disabled {
        return Err(Error::Forbidden(format!("The account {name} is disabled. Ask an admin.")));
    }
    if account.role != role {
        set_role(&mut db, &name, role).await?;
    }
    db.commit().await?;
    Ok(Actor { name, role })
}

/// For what only a local account can have. `what` ends the sentence "so it …".
pub(super) async fn refuse(db: &mut PgConnection, name: &str, what: &str) -> Result<()> {
    match is_from_it(db, name).await? {
        true => Err(Error::conflict(format!("The account {name} comes from single sign-on, so it {what}."))),
        false => Ok(()),
    }
}

pub(super) async fn is_from_it(db: &mut PgConnection, name: &str) -> sqlx::Result<bool> {
    Ok(find(db, name).await?.is_some_and(|account| account.identity.is_some()))
}

async fn set_role(db: &mut PgConnection, name: &str, role: Role) -> sqlx::Result<()> {
    let query = sqlx::query!("UPDATE users SET role = $2 WHERE name = $1 AND role <> $2", name, role as _);
    if query.execute(&mut *db).await?.rows_affected() > 0 {
        record(db, name, &format!("made {role}"), ORIGIN).await?;
    }
    Ok(())
}

async fn find(db: &mut PgConnection, name: &str) -> sqlx::Result<Option<Stored>> {
    sqlx::query_as!(Stored, "SELECT identity, role, disabled FROM users WHERE name = $1", name).fetch_optional(db).await
}

/// Returns the account of that name, which a request that came at the same time may have made.
async fn add(db: &mut PgConnection, name: &str, identity: &str, role: Role) -> Result<Stored> {
    let query = sqlx::query!(
        "INSERT INTO users (name, role, identity) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        name,
        role as _,
        identity,
    );
    if query.execute(&mut *db).await?.rows_affected() > 0 {
        record(db, name, &format!("first signed in, as {role}"), ORIGIN).await?;
    }
    find(db, name).await?.ok_or(Error::NotFound("account"))
}
