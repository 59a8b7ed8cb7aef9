use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use super::{Places, unconfigured};
use crate::{
    blocking::apart,
    db::Database,
    engine::{self, Engine, Wakeups},
    fleet::Fleet,
    inventory,
    outbox::Courier,
    register, report,
    runbook::{Catalogue, Source},
    scheduler, sweep, web,
};

const SHUTDOWN_LIMIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Serve {
    /// The address and port to listen on
    #[arg(long, env = "NODETRIAGE_LISTEN", default_value = "127.0.0.1:8470")]
    listen: SocketAddr,
    /// Write the service's URL to this file once it answers; useful with port 0
    #[arg(long, value_name = "FILE")]
    address_file: Option<PathBuf>,
}

impl Serve {
    pub(super) async fn run(self, places: &Places) -> anyhow::Result<()> {
        start_logging();
        allow_more_open_files().context("cannot raise the limit on open files")?;
        let config = places.config()?;
        let fleet = Fleet::new(&config, scheduler::ALL)?;
        let own = config.site.runbooks.folder.as_deref().map(Source::folder).unwrap_or_default();
        let catalogue = Catalogue::from_sources(own).map_err(|why| anyhow!(why))?;
        for why in catalogue.left_out() {
            tracing::warn!(file = why.file, line = why.line, "{} {}", why.message, why.consequence());
        }
        for warning in catalogue.warnings() {
            tracing::warn!(file = warning.file, line = warning.line, "{}", warning.message);
        }
        let listener =
            TcpListener::bind(self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        let stop = stop_on_signal()?;
        let database = places.database().await?;
        let engine = Arc::new(Engine { pool: database.pool.clone(), fleet, catalogue });
        let result = self.serve(listener, &engine, config.site, &database, stop).await;
        engine.fleet.close().await;
        database.close().await;
        result
    }

    async fn serve(
        &self,
        listener: TcpListener,
        engine: &Arc<Engine>,
        site: crate::config::Site,
        database: &Database,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        engine::void_restored_confirmations(&engine.pool).await.context("cannot write to the database")?;
        inventory::ask_for_first_sweeps(&engine.pool, &engine.fleet.names())
            .await
            .context("cannot write to the database")?;
        let problems = unconfigured::with_open_work(&engine.pool, &engine.fleet).await;
        for problem in problems.context("cannot read the database")? {
            tracing::warn!("{} {}", problem.what, problem.next);
        }
        let url = format!("http://{}", listener.local_addr()?);
        let courier = Courier::new(site.clone()).context("cannot prepare for sending mail and notices")?;
        let service = web::router(engine.clone(), site)?.into_make_service_with_connect_info::<SocketAddr>();
        let server = axum::serve(listener, service).with_graceful_shutdown(stop.clone().cancelled_owned());
        let mut tasks = JoinSet::new();
        tasks.spawn(async { drop(server.await) });
        let wakeups = Wakeups::listen(engine.pool.clone(), stop.clone());
        tasks.spawn(keep_pruning(engine.clone(), courier.site.clone(), stop.clone()));
        tasks.spawn(apart(keep_posting(engine.clone(), courier, stop.clone())));
        for cluster in engine.fleet.names() {
            tasks.spawn(engine::work(engine.clone(), cluster.clone(), wakeups.clone(), stop.clone()));
            tasks.spawn(apart(sweep::keep_sweeping(engine.clone(), cluster, wakeups.clone(), stop.clone())));
        }
        for cluster in &engine.fleet.clusters {
            if let Some(every) = cluster.settings.checks.round_every {
                tasks.spawn(apart(sweep::keep_visiting(engine.clone(), cluster.name.clone(), every, stop.clone())));
            }
        }
        if let Some(file) = &self.address_file {
            std::fs::write(file, format!("{url}\n")).with_context(|| format!("cannot write {}", file.display()))?;
        }
        tracing::info!(url, clusters = engine.fleet.clusters.len(), "serving");
        let result = tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            // A service that looks alive but has stopped sweeping is worse than one that restarts.
            ended = tasks.join_next() => Err(anyhow!("a part of the service has ended: {ended:?}")),
            never = keep_database_up(database) => never,
        };
        tracing::info!("stopping");
        stop.cancel();
        let _ = tokio::time::timeout(SHUTDOWN_LIMIT, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
        result
    }
}

async fn keep_posting(engine: Arc<Engine>, courier: Courier, stop: CancellationToken) {
    let round = async || {
        let mut db = engine.pool.begin().await?;
        register::tell_overdue(&mut db).await?;
        db.commit().await?;
        crate::incident::audit::write_to_log(&mut *engine.pool.acquire().await?).await?;
        let dispatched = report::notices::dispatch(&engine.pool, &courier.site).await;
        let morning = report::morning::send_if_due(&engine.pool, &engine.fleet, &courier.site).await;
        courier.deliver_due(&engine.pool).await?;
        anyhow::Ok(dispatched.and(morning)?)
    };
    while !stop.is_cancelled() {
        if let Err(error) = round().await {
            tracing::warn!(%error, "mail and notices must wait");
        }
        stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await;
    }
}

async fn keep_pruning(engine: Arc<Engine>, site: crate::config::Site, stop: CancellationToken) {
    let pruning = async {
        loop {
            if let Err(error) = crate::service::retention::prune(&engine.pool, &site).await {
                tracing::warn!(%error, "old records were not pruned");
            }
            tokio::time::sleep(Duration::from_hours(1)).await;
        }
    };
    stop.run_until_cancelled(pruning).await;
}

async fn keep_database_up<T>(database: &Database) -> T {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        if database.pool.acquire().await.is_err()
            && let Err(error) = database.revive().await
        {
            tracing::error!("{error:#}");
        }
    }
}

/// The usual 1,024 leave room for few kept shells.
fn allow_more_open_files() -> nix::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(16_384)), hard)
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
    }
    Ok(stop)
}

/// Lines for a person at a terminal, JSON for everything else.
fn start_logging() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,sqlx=warn"));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() { log.init() } else { log.json().flatten_event(true).init() }
}
