//! Nodes with what else is known of them, for people to look through.

use sqlx::{PgConnection, types::Json};

use crate::cluster::{IncidentId, Job, Node, NodeState, Time};

pub struct Listed {
    pub node: Json<Node>,
    /// When a sweep first saw it in its state.
    pub since: Option<Time>,
    /// As of its last health reading.
    pub gpus: i64,
    pub incident: Option<IncidentId>,
    /// By this service. The scheduler's flags tell of other reservations.
    pub is_reserved: bool,
}

impl Listed {
    pub fn is_reserved(&self) -> bool {
        self.is_reserved || self.node.is_reserved()
    }

    /// A reason can linger on a node that is back in service.
    pub fn reason(&self) -> Option<&crate::cluster::Reason> {
        self.node.reason.as_ref().filter(|_| !self.node.state.in_service())
    }

    pub fn since(&self) -> Option<Time> {
        self.reason().and_then(|reason| reason.at).or(self.since)
    }
}

/// All nodes, or only the named one, with `n9` before `n10`.
pub async fn of(db: &mut PgConnection, cluster: &str, only: Option<&str>) -> sqlx::Result<Vec<Listed>> {
    let query = sqlx::query_as!(
        Listed,
        r#"SELECT nodes.node, open.id AS "incident: IncidentId",
                  (SELECT max(at) FROM node_states own WHERE own.cluster = $1 AND own.node = name) AS since,
                  (SELECT count(*) FROM jsonb_object_keys(usual->'parts') AS key WHERE key LIKE 'gpu %') AS "gpus!",
                  name IN (SELECT node FROM register WHERE cluster = $1 AND kind = 'fence' AND closed_at IS NULL) AS "is_reserved!"
           FROM nodes LEFT JOIN node_health ON (node_health.cluster, node_health.node) = ($1, name)
           LEFT JOIN (SELECT name, coalesce(max(id) FILTER (WHERE kind <> 'task'), max(id)) AS id FROM incidents, unnest(nodes) AS name
                      WHERE cluster = $1 AND resolved_at IS NULL GROUP BY name) AS open USING (name)
           WHERE nodes.cluster = $1 AND name = coalesce($2, name) ORDER BY length(name), name"#,
        cluster,
        only,
    );
    query.fetch_all(db).await
}

/// Each state that the node has taken since `from`, after the one that it had then.
pub async fn states(
    db: &mut PgConnection,
    cluster: &str,
    node: &str,
    from: Time,
) -> sqlx::Result<Vec<(Time, NodeState)>> {
    let query = sqlx::query!(
        r#"SELECT at, to_jsonb(state) AS "state!: Json<NodeState>" FROM node_states WHERE cluster = $1 AND node = $2
             AND at >= coalesce((SELECT max(at) FROM node_states WHERE cluster = $1 AND node = $2 AND at <= $3), $3) ORDER BY at"#,
        cluster,
        node,
        from,
    );
    query.map(|row| (row.at, row.state.0)).fetch_all(db).await
}

/// Each node's latest state stays.
pub async fn forget_states(db: &mut PgConnection, before: Time) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "DELETE FROM node_states own WHERE at < $1 AND EXISTS (
             SELECT FROM node_states WHERE (cluster, node) = (own.cluster, own.node) AND at > own.at AND at < $1)",
        before,
    );
    query.execute(db).await.map(drop)
}

/// The cluster and name of the nodes whose names hold the text.
pub async fn find_nodes(db: &mut PgConnection, clusters: &[String], text: &str) -> sqlx::Result<Vec<(String, String)>> {
    let query = sqlx::query!(
        "SELECT cluster, name FROM nodes WHERE cluster = ANY($1)
           AND (strpos(lower(name), lower($2)) > 0 OR lower(name) = split_part(lower($2), '.', 1))
         ORDER BY length(name), name, cluster LIMIT 100",
        clusters,
        text,
    );
    query.map(|row| (row.cluster, row.name)).fetch_all(db).await
}

/// The cluster and node of the running jobs with this id or owner.
pub async fn find_jobs(
    db: &mut PgConnection,
    clusters: &[String],
    text: &str,
) -> sqlx::Result<Vec<(String, String, Job)>> {
    let query = sqlx::query!(
        r#"SELECT cluster, name, job AS "job!: Json<Job>" FROM nodes, jsonb_array_elements(jobs) AS job
           WHERE cluster = ANY($1) AND lower($2) IN (lower(job->>'owner'), lower(job->>'id'), substring(job->>'id' FROM '^[0-9]+'))
           ORDER BY cluster, job->>'id', name LIMIT 100"#,
        clusters,
        text,
    );
    query.map(|row| (row.cluster, row.name, row.job.0)).fetch_all(db).await
}
