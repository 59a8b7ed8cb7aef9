//! Gauges for Prometheus. All come from one snapshot of the database, so every instance gives the same.

use sqlx::PgPool;
use strum::VariantArray;

use crate::cluster::NodeState;

struct Gauge {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
    /// Gives the labels' values and the figure. `$1` is the configured clusters, and `$2` the states of a node.
    query: &'static str,
}

const GAUGES: [Gauge; 9] = [
    Gauge {
        name: "nodes",
        help: "Nodes by state, as of the last sweep that succeeded.",
        labels: &["cluster", "state"],
        query: "SELECT ARRAY[cluster, state], coalesce(found, 0)::float8 FROM unnest($1) cluster CROSS JOIN unnest($2) state
                LEFT JOIN (SELECT cluster, node->>'state' AS state, count(*) AS found FROM nodes GROUP BY 1, 2) counted
                USING (cluster, state)",
    },
    Gauge {
        name: "open_incidents",
        help: "Incidents that are not resolved. The status is known while one is silenced.",
        labels: &["cluster", "kind", "status"],
        query: "SELECT ARRAY[cluster, kind, CASE WHEN known_until >= (now() AT TIME ZONE 'UTC')::date THEN 'known' ELSE 'open' END],
                    count(*)::float8
                FROM incidents WHERE resolved_at IS NULL AND cluster = ANY($1) GROUP BY 1",
    },
    Gauge {
        name: "sweep_age_seconds",
        help: "Time since the last sweep that succeeded. Absent until one has.",
        labels: &["cluster"],
        query: "SELECT ARRAY[cluster], round(extract(epoch FROM now() - succeeded_at))::float8
                FROM sweeps WHERE cluster = ANY($1) AND succeeded_at IS NOT NULL",
    },
    Gauge {
        name: "sweep_failed",
        help: "1 if the latest sweep failed.",
        labels: &["cluster"],
        query: "SELECT ARRAY[cluster], (problem IS NOT NULL)::int::float8 FROM sweeps WHERE cluster = ANY($1)",
    },
    Gauge {
        name: "runs_waiting",
        help: "Runs that need a person: waiting for an answer or a confirmation, or paused at a failed step.",
        labels: &["cluster", "status"],
        query: "SELECT ARRAY[cluster, status], count(id)::float8
                FROM unnest($1) cluster CROSS JOIN unnest(ARRAY['waiting', 'paused']) status
                LEFT JOIN (SELECT runs.id, cluster, runs.status FROM runs JOIN incidents ON incidents.id = incident_id
                           WHERE ended_at IS NULL) unfinished USING (cluster, status) GROUP BY 1",
    },
    Gauge {
        name: "temporary_changes",
        help: "Temporary changes in force.",
        labels: &["cluster"],
        query: "SELECT ARRAY[name], count(id)::float8 FROM unnest($1) name
                LEFT JOIN register ON cluster = name AND closed_at IS NULL GROUP BY 1",
    },
    Gauge {
        name: "temporary_changes_overdue",
        help: "Temporary changes in force that are past their review date.",
        labels: &["cluster"],
        query: "SELECT ARRAY[name], count(id)::float8 FROM unnest($1) name
                LEFT JOIN register ON cluster = name AND closed_at IS NULL AND review_at < now() GROUP BY 1",
    },
    Gauge {
        name: "outbox_messages",
        help: "Mail and webhook calls that are queued, or were refused for good.",
        labels: &["state"],
        query: "SELECT ARRAY[state], count(id)::float8 FROM unnest(ARRAY['queued', 'refused']) state
                LEFT JOIN outbox USING (state) GROUP BY 1",
    },
    Gauge {
        name: "outbox_wait_seconds",
        help: "How long the oldest queued message has waited, or 0.",
        labels: &[],
        query: "SELECT '{}'::text[], coalesce(round(extract(epoch FROM now() - min(queued_at))), 0)::float8
                FROM outbox WHERE state = 'queued'",
    },
];

pub async fn text(pool: &PgPool, clusters: &[String]) -> sqlx::Result<String> {
    let db = &mut *pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let states: Vec<_> = NodeState::VARIANTS.iter().map(NodeState::to_string).collect();
    let mut text = String::new();
    for Gauge { name, help, labels, query } in GAUGES {
        text += &format!("# HELP nodetriage_{name} {help}\n# TYPE nodetriage_{name} gauge\n");
        let mut rows: Vec<(Vec<String>, f64)> =
            sqlx::query_as(query).bind(clusters).bind(&states).fetch_all(&mut *db).await?;
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        for (values, figure) in rows {
            // A cluster's name and a kind are plain words, so nothing needs escaping.
            let pairs: Vec<_> =
                labels.iter().zip(values).map(|(label, value)| format!("{label}=\"{value}\"")).collect();
            let pairs = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
            text += &format!("nodetriage_{name}{pairs} {figure}\n");
        }
    }
    Ok(text)
}
