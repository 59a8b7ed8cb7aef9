//! The nodes whose troubles open nothing and tell nobody for now, and that no policy touches.

use std::collections::HashMap;

use sqlx::PgConnection;

use crate::cluster::{
    IncidentId, Time,
    arguments::{Nodes, OptionalTime},
};

/// Each node of a downtime that has begun, with that downtime's incident.
async fn planned(db: &mut PgConnection, cluster: &str, now: Time) -> sqlx::Result<HashMap<String, IncidentId>> {
    let query = sqlx::query!(
        "SELECT incident_id, params FROM runs JOIN incidents ON incidents.id = incident_id
         WHERE cluster = $1 AND ended_at IS NULL AND parent_step_id IS NULL AND book->>'main' = 'downtime'
           AND book->'runbooks'->'downtime'->'steps'->position->>'id' IN ('parts', 'window')",
        cluster,
    );
    let mut down = HashMap::new();
    for run in query.fetch_all(db).await? {
        let time = |name| run.params.get::<OptionalTime>(name).ok().and_then(|time| time.0);
        if let (Ok(nodes), true) = (run.params.get::<Nodes>("nodes"), (time("start")..time("end")).contains(&Some(now)))
        {
            down.extend(nodes.0.into_iter().map(|node| (node, run.incident_id)));
        }
    }
    Ok(down)
}

/// Those of these nodes that are in a downtime, with its incident unless it is the site's own MAINT reservation.
pub async fn among(
    db: &mut PgConnection,
    cluster: &str,
    nodes: &[impl AsRef<str>],
    now: Time,
) -> sqlx::Result<HashMap<String, Option<IncidentId>>> {
    if nodes.is_empty() {
        return Ok(HashMap::new());
    }
    let nodes = Vec::from_iter(nodes.iter().map(AsRef::as_ref));
    // Ours for test jobs is such a reservation too, and so is that of a downtime that was called off.
    let query = sqlx::query_scalar!(
        r"SELECT name FROM nodes WHERE cluster = $1 AND name = ANY($2) AND node->>'flags' ~ '(^|\+)MAINT|\$'
            AND name NOT IN (SELECT node FROM register WHERE cluster = $1 AND kind = 'fence' AND closed_at IS NULL)
            AND name NOT IN (SELECT unnest(string_to_array(undo_args->>'held', ',')) FROM register
                             WHERE cluster = $1 AND subject ~ '^downtime[0-9]+$' AND closed_at IS NULL)",
        cluster,
        &nodes as _,
    );
    let mut down = HashMap::from_iter(query.fetch_all(&mut *db).await?.into_iter().map(|node| (node, None)));
    let planned = planned(db, cluster, now).await?;
    down.extend(nodes.into_iter().filter_map(|node| Some((node.to_owned(), Some(*planned.get(node)?)))));
    Ok(down)
}

/// Then the scheduler itself may be down too.
pub async fn covers_all(db: &mut PgConnection, cluster: &str, now: Time) -> sqlx::Result<bool> {
    let down = Vec::from_iter(planned(db, cluster, now).await?.into_keys());
    let query = sqlx::query_scalar!(
        r#"SELECT NOT EXISTS (SELECT FROM nodes WHERE cluster = $1 AND name NOT IN (SELECT unnest($2::text[]))) AS "is!""#,
        cluster,
        &down,
    );
    Ok(!down.is_empty() && query.fetch_one(db).await?)
}
