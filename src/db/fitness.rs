//! What rules a PostgreSQL out. It is asked before anything is migrated.

use std::{path::PathBuf, time::Duration};

use sqlx::{
    PgConnection, Row,
    postgres::{PgConnectOptions, PgPoolOptions},
};

/// The first with `pg_current_xact_id`.
pub const OLDEST: u32 = 13;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unfit {
    #[error("DATABASE_URL leads to PostgreSQL {0}, and {OLDEST} or later is needed. Upgrade it, or use another.")]
    OldServer(u32),
    #[error(
        "DATABASE_URL leads to a pooler in transaction or statement mode, but each connection must keep its session. \
         Connect to PostgreSQL itself, or set `pool_mode = session` for this database in pgbouncer."
    )]
    SharedSessions,
    #[error(
        "The PostgreSQL in {bin} is {release}, and {OLDEST} or later is needed. Install a later one, or set \
         DATABASE_URL. On RHEL 8: dnf module switch-to postgresql:16"
    )]
    OldBinaries { release: u32, bin: PathBuf },
    #[error(
        "The database in {folder} was made by PostgreSQL {release}, and {OLDEST} or later is needed. Convert it with \
         pg_upgrade. If the service has never run on it, move that folder away instead."
    )]
    OldData { release: u32, folder: PathBuf },
    #[error(
        "The database in {folder} was made by PostgreSQL {release}, which is not installed. Install it again, or \
         convert the database with pg_upgrade."
    )]
    NoBinariesForData { release: u32, folder: PathBuf },
}

/// On connections of its own, so that no setting stays behind in a session that a pooler gives to others.
pub async fn examine(options: &PgConnectOptions, patience: Duration) -> sqlx::Result<Option<Unfit>> {
    let pool = PgPoolOptions::new().max_connections(2).acquire_timeout(patience).connect_lazy_with(options.clone());
    let examined = async {
        let mut ours = pool.acquire().await?;
        let release = number(&mut ours, "SELECT current_setting('server_version_num')::int / 10000").await?;
        if release < OLDEST {
            return Ok(Some(Unfit::OldServer(release)));
        }
        // A pooler hands out either the session that was last given back, or each in turn.
        let mut other = pool.acquire().await?;
        let (first, second) = (session(&mut ours).await?, session(&mut ours).await?);
        let (others, third) = (session(&mut other).await?, session(&mut ours).await?);
        Ok((first != second || first != third || first == others).then_some(Unfit::SharedSessions))
    };
    let examined = tokio::time::timeout(patience * 4, examined).await.unwrap_or(Err(sqlx::Error::PoolTimedOut));
    let _ = tokio::time::timeout(patience, pool.close()).await;
    examined
}

async fn session(connection: &mut PgConnection) -> sqlx::Result<u32> {
    number(connection, "SELECT pg_backend_pid()").await
}

async fn number(connection: &mut PgConnection, query: &'static str) -> sqlx::Result<u32> {
    #[expect(clippy::disallowed_methods, reason = "a prepared statement is among the things that a pooler breaks")]
    let query = sqlx::raw_sql(query);
    query.fetch_one(connection).await?.try_get(0).map(i32::cast_unsigned)
}
