//! Where a change can be interrupted. `boundaries.sql` holds the service there.

use sqlx::PgPool;

use super::eventually;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Boundary {
    BeforeIntent,
    AfterIntent,
    AfterSending,
    BeforeResult,
}

/// A transaction of the service that is being held.
pub struct Waiter {
    name: String,
    pub boundary: Boundary,
    pub change: i64,
}

impl Boundary {
    pub async fn install_all(db: &PgPool) {
        sqlx::raw_sql(include_str!("boundaries.sql")).execute(db).await.unwrap();
    }

    /// Lets the service pass the other boundaries until it waits at this one.
    pub async fn reached(self, db: &PgPool) -> Waiter {
        eventually(&format!("the service is held {self}"), async || match Waiter::any(db).await {
            Some(waiter) if waiter.boundary == self => Ok(waiter),
            Some(waiter) => {
                waiter.pass(db).await;
                Err(waiter.name)
            }
            None => Err("no waiter".into()),
        })
        .await
    }

    pub async fn remove_all(db: &PgPool) {
        let nothing =
            "CREATE OR REPLACE FUNCTION boundary.wait() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'";
        sqlx::raw_sql(nothing).execute(db).await.unwrap();
    }
}

impl Waiter {
    pub async fn any(db: &PgPool) -> Option<Self> {
        let query = sqlx::query_scalar(
            "SELECT application_name FROM pg_stat_activity
             WHERE application_name LIKE 'waiting %' AND application_name NOT IN (SELECT waiter FROM boundary.passes)",
        );
        let name: String = query.fetch_optional(db).await.unwrap()?;
        let words: Vec<_> = name.split(' ').collect();
        Some(Self { boundary: words[1].parse().unwrap(), change: words[2].parse().unwrap(), name })
    }

    pub async fn pass(&self, db: &PgPool) {
        sqlx::query("INSERT INTO boundary.passes VALUES ($1)").bind(&self.name).execute(db).await.unwrap();
    }
}
