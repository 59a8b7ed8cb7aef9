//! An incident holds a node from its first change until it is resolved or another takes over.

use sqlx::PgConnection;

use crate::cluster::IncidentId;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Holder {
    pub node: String,
    pub incident_id: IncidentId,
    pub title: String,
    pub owner: Option<String>,
}

/// Lets one transaction at a time weigh a cluster's locks and limits, or touch several of its
/// incidents. Take it before any incident's lock.
pub async fn take_turn(db: &mut PgConnection, cluster: &str) -> sqlx::Result<()> {
    sqlx::query!("SELECT pg_advisory_xact_lock(2, hashtext($1))", cluster).execute(db).await.map(drop)
}

pub async fn holders(db: &mut PgConnection, cluster: &str, nodes: &[String]) -> sqlx::Result<Vec<Holder>> {
    sqlx::query_as!(
        Holder,
        "SELECT node, incident_id, title, owner FROM locks JOIN incidents ON id = incident_id
         WHERE locks.cluster = $1 AND node = ANY($2) ORDER BY node",
        cluster,
        nodes,
    )
    .fetch_all(db)
    .await
}

pub async fn hold(db: &mut PgConnection, cluster: &str, nodes: &[String], incident: IncidentId) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO locks (cluster, node, incident_id) SELECT $1, unnest($2::text[]), $3
         ON CONFLICT (cluster, node) DO UPDATE SET incident_id = $3, since = now() WHERE locks.incident_id <> $3",
        cluster,
        nodes,
        incident.0,
    );
    query.execute(db).await.map(drop)
}

pub async fn release(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<()> {
    sqlx::query!("DELETE FROM locks WHERE incident_id = $1", incident.0).execute(db).await.map(drop)
}
