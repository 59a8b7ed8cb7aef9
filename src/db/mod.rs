//! Opens PostgreSQL and brings its schema up to date.

mod binaries;
mod fitness;
pub mod lease;
mod private;

use std::{path::Path, time::Duration};

use anyhow::{Context, bail};
pub use fitness::Unfit;
use private::PrivateServer;
use sqlx::{
    PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

const PATIENCE: Duration = Duration::from_secs(5);
const CANNOT_OPEN: &str = "cannot open the database; check that PostgreSQL runs and that DATABASE_URL is right";

pub struct Database {
    pub pool: PgPool,
    private: Option<PrivateServer>,
}

impl Database {
    /// Without a URL, uses the private server in `data_dir`, and starts it if need be.
    pub async fn open(url: Option<&str>, data_dir: &Path) -> anyhow::Result<Self> {
        let database = Self::connect(url, data_dir).await?;
        match sqlx::migrate!().run(&database.pool).await {
            Ok(()) => Ok(database),
            Err(error) => {
                database.close().await;
                Err(error).context(CANNOT_OPEN)
            }
        }
    }

    /// Makes no database and migrates none, because an older release may still be running on it.
    pub async fn open_unchanged(url: Option<&str>, data_dir: &Path) -> anyhow::Result<Self> {
        if given(url).is_none() && !PrivateServer::exists(data_dir) {
            PrivateServer::check_binaries(data_dir)?;
            bail!("DATABASE_URL is not set, and there is no database in {}", data_dir.display());
        }
        Self::connect(url, data_dir).await
    }

    async fn connect(url: Option<&str>, data_dir: &Path) -> anyhow::Result<Self> {
        let (options, private) = match given(url) {
            Some(url) => {
                let options = url.parse::<PgConnectOptions>().context("DATABASE_URL is not a PostgreSQL URL")?;
                // pgbouncer refuses this parameter, and floats are exact without it.
                let options = options.extra_float_digits(None);
                if let Some(unfit) = fitness::examine(&options, PATIENCE).await.context(CANNOT_OPEN)? {
                    return Err(unfit.into());
                }
                (options, None)
            }
            None => {
                let server = PrivateServer::open(data_dir).await?;
                (server.connect_options(), Some(server))
            }
        };
        let pool = PgPoolOptions::new()
            .max_connections(16)
            .acquire_timeout(PATIENCE)
            // An instance frozen inside a transaction would otherwise hold its incident for ever.
            .after_connect(|connection, _| {
                Box::pin(async move {
                    let settings = "SET idle_in_transaction_session_timeout = '20s'; SET client_min_messages = warning";
                    #[expect(clippy::disallowed_methods, reason = "two settings in one round trip, and no table")]
                    let query = sqlx::raw_sql(settings);
                    query.execute(connection).await.map(drop)
                })
            })
            // The usual 100 are fewer than one incident uses, and each statement that is dropped must be planned again.
            .connect_lazy_with(options.statement_cache_capacity(500));
        Ok(Self { pool, private })
    }

    /// Starts the private server again if it has stopped.
    pub async fn revive(&self) -> anyhow::Result<()> {
        match &self.private {
            Some(server) => server.start().await,
            None => Ok(()),
        }
    }

    /// Also stops the private server, unless another process still uses it.
    pub async fn close(self) {
        let _ = tokio::time::timeout(Duration::from_secs(5), self.pool.close()).await;
        if let Some(server) = self.private
            && let Err(error) = server.leave().await
        {
            tracing::warn!(error = format!("{error:#}"), "the private PostgreSQL did not stop");
        }
    }
}

fn given(url: Option<&str>) -> Option<&str> {
    url.map(str::trim).filter(|url| !url.is_empty())
}
