//! Open work on a cluster that has left the configuration, as by a rename. No worker takes it up.

use sqlx::PgPool;

use crate::{
    cluster::{Problem, words},
    fleet::Fleet,
};

struct OpenWork {
    cluster: String,
    incidents: i64,
    runs: i64,
    entries: i64,
}

/// One problem for each such cluster.
pub async fn with_open_work(pool: &PgPool, fleet: &Fleet) -> sqlx::Result<Vec<Problem>> {
    // Until the service has first started, there is no table.
    if sqlx::query_scalar!(r#"SELECT to_regclass('register') IS NULL AS "missing!""#).fetch_one(pool).await? {
        return Ok(Vec::new());
    }
    // Only a cluster that was once configured has a sweep: a paste may name any. `check` asks this before
    // an upgrade too, so it keeps to the columns that every release has.
    let clusters = sqlx::query_as!(
        OpenWork,
        r#"SELECT cluster, incidents AS "incidents!", runs AS "runs!", entries AS "entries!" FROM (
             SELECT cluster,
                 (SELECT count(*) FROM incidents WHERE cluster = sweeps.cluster AND resolved_at IS NULL) AS incidents,
                 (SELECT count(*) FROM runs JOIN incidents ON incidents.id = incident_id
                  WHERE cluster = sweeps.cluster AND ended_at IS NULL) AS runs,
                 (SELECT count(*) FROM register WHERE cluster = sweeps.cluster AND closed_at IS NULL) AS entries
             FROM sweeps WHERE cluster <> ALL($1)) counted
         WHERE incidents + runs + entries > 0 ORDER BY cluster"#,
        fleet.names() as _,
    );
    Ok(clusters.fetch_all(pool).await?.into_iter().map(problem).collect())
}

fn problem(OpenWork { cluster, incidents, runs, entries }: OpenWork) -> Problem {
    let [incidents, runs, entries] =
        [(incidents, "open incident"), (runs, "unfinished run"), (entries, "temporary change")]
            .map(|(count, noun)| words::count(count as usize, noun));
    Problem::new(
        format!("The cluster {cluster} is no longer configured, but has {incidents}, {runs} and {entries} in force."),
        "Nothing goes on or can be undone there. If it was renamed, follow “Renaming or removing a cluster” in \
         docs/configuration.md. If it still exists, configure it again. If it is gone, resolve its incidents \
         and dismiss its temporary changes on the Temporary changes page.",
    )
}
