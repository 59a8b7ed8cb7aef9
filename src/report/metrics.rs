//! Gauges for Prometheus. All come from one snapshot of the database, so every instance gives the same.

use sqlx::PgPool;
use strum::VariantArray;

use crate::cluster::NodeState;

struct Sample {
    /// The values of its gauge's labels.
    labels: Vec<String>,
    figure: f64,
}

pub async fn text(pool: &PgPool, clusters: &[String]) -> sqlx::Result<String> {
    let db = &mut *pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let states: Vec<_> = NodeState::VARIANTS.iter().map(NodeState::to_string).collect();
    let mut text = String::new();

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[cluster, state] AS "labels!", coalesce(found, 0)::float8 AS "figure!"
           FROM unnest($1::text[]) cluster CROSS JOIN unnest($2::text[]) state
           LEFT JOIN (SELECT cluster, node->>'state' AS state, count(*) AS found FROM nodes GROUP BY 1, 2) counted
           USING (cluster, state)"#,
        clusters,
        &states,
    );
    text += &gauge(
        "nodes",
        "Nodes by state, as of the last sweep that succeeded.",
        &["cluster", "state"],
        query.fetch_all(&mut *db).await?,
    );

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[cluster, kind, CASE WHEN known_until >= (now() AT TIME ZONE 'UTC')::date THEN 'known' ELSE 'open' END] AS "labels!",
               count(*)::float8 AS "figure!"
           FROM incidents WHERE resolved_at IS NULL AND cluster = ANY($1) GROUP BY 1"#,
        clusters,
    );
    text += &gauge(
        "open_incidents",
        "Incidents that are not resolved. The status is known while one is silenced.",
        &["cluster", "kind", "status"],
        query.fetch_all(&mut *db).await?,
    );

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[cluster] AS "labels!", round(extract(epoch FROM now() - succeeded_at))::float8 AS "figure!"
           FROM sweeps WHERE cluster = ANY($1) AND succeeded_at IS NOT NULL"#,
        clusters,
    );
    text += &gauge(
        "sweep_age_seconds",
        "Time since the last sweep that succeeded. Absent until one has.",
        &["cluster"],
        query.fetch_all(&mut *db).await?,
    );

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[cluster] AS "labels!", (problem IS NOT NULL)::int::float8 AS "figure!"
           FROM sweeps WHERE cluster = ANY($1)"#,
        clusters,
    );
    text += &gauge("sweep_failed", "1 if the latest sweep failed.", &["cluster"], query.fetch_all(&mut *db).await?);

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[cluster, status] AS "labels!", count(id)::float8 AS "figure!"
           FROM unnest($1::text[]) cluster CROSS JOIN unnest(ARRAY['waiting', 'paused']) status
           LEFT JOIN (SELECT runs.id, cluster, runs.status FROM runs JOIN incidents ON incidents.id = incident_id
                      WHERE ended_at IS NULL) unfinished USING (cluster, status) GROUP BY 1"#,
        clusters,
    );
    text += &gauge(
        "runs_waiting",
        "Runs that need a person: waiting for an answer or a confirmation, or paused at a failed step.",
        &["cluster", "status"],
        query.fetch_all(&mut *db).await?,
    );

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[name] AS "labels!", count(id)::float8 AS "figure!"
           FROM unnest($1::text[]) name
           LEFT JOIN register ON cluster = name AND closed_at IS NULL GROUP BY 1"#,
        clusters,
    );
    text += &gauge("temporary_changes", "Temporary changes in force.", &["cluster"], query.fetch_all(&mut *db).await?);

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[name] AS "labels!", count(id)::float8 AS "figure!"
           FROM unnest($1::text[]) name
           LEFT JOIN register ON cluster = name AND closed_at IS NULL AND review_at < now() GROUP BY 1"#,
        clusters,
    );
    text += &gauge(
        "temporary_changes_overdue",
        "Temporary changes in force that are past their review date.",
        &["cluster"],
        query.fetch_all(&mut *db).await?,
    );

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT ARRAY[state] AS "labels!", count(id)::float8 AS "figure!"
           FROM unnest(ARRAY['queued', 'refused']) state
           LEFT JOIN outbox USING (state) GROUP BY 1"#,
    );
    text += &gauge(
        "outbox_messages",
        "Mail and webhook calls that are queued, or were refused for good.",
        &["state"],
        query.fetch_all(&mut *db).await?,
    );

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT '{}'::text[] AS "labels!", coalesce(round(extract(epoch FROM now() - min(queued_at))), 0)::float8 AS "figure!"
           FROM outbox WHERE state = 'queued'"#,
    );
    text += &gauge(
        "outbox_wait_seconds",
        "How long the oldest queued message has waited, or 0.",
        &[],
        query.fetch_all(&mut *db).await?,
    );

    let query = sqlx::query_as!(
        Sample,
        r#"SELECT '{}'::text[] AS "labels!", count(*)::float8 AS "figure!" FROM policy_stops WHERE started_at IS NULL"#,
    );
    text += &gauge(
        "policy_stops",
        "Tripped breakers, and the stop of all policies.",
        &[],
        query.fetch_all(&mut *db).await?,
    );

    Ok(text)
}

fn gauge(name: &str, help: &str, labels: &[&str], mut samples: Vec<Sample>) -> String {
    let mut text = format!("# HELP nodetriage_{name} {help}\n# TYPE nodetriage_{name} gauge\n");
    samples.sort_by(|a, b| a.labels.cmp(&b.labels));
    for Sample { labels: values, figure } in samples {
        // A cluster's name and a kind are plain words, so nothing needs escaping.
        let pairs: Vec<_> = labels.iter().zip(values).map(|(label, value)| format!("{label}=\"{value}\"")).collect();
        let pairs = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        text += &format!("nodetriage_{name}{pairs} {figure}\n");
    }
    text
}
