//! The nodes whose troubles open nothing and tell nobody for now.

use std::collections::HashMap;

use sqlx::PgConnection;

use super::Sweep;
use crate::cluster::{
    IncidentId,
    arguments::{Nodes, OptionalTime},
};

impl Sweep<'_> {
    /// Each node of a downtime that has begun, with that downtime's incident.
    pub(super) async fn planned_down(&self, db: &mut PgConnection) -> sqlx::Result<HashMap<String, IncidentId>> {
        let query = sqlx::query!(
            "SELECT incident_id, params FROM runs JOIN incidents ON incidents.id = incident_id
             WHERE cluster = $1 AND ended_at IS NULL AND parent_step_id IS NULL AND book->>'main' = 'downtime'
               AND book->'runbooks'->'downtime'->'steps'->position->>'id' IN ('parts', 'window')",
            &self.cluster.name,
        );
        let mut down = HashMap::new();
        for run in query.fetch_all(db).await? {
            let time = |name| run.params.get::<OptionalTime>(name).ok().and_then(|time| time.0);
            if let (Ok(nodes), true) =
                (run.params.get::<Nodes>("nodes"), (time("start")..time("end")).contains(&Some(self.began)))
            {
                down.extend(nodes.0.into_iter().map(|node| (node, run.incident_id)));
            }
        }
        Ok(down)
    }

    /// Those of these nodes that are in a downtime, with its incident unless it is the site's own MAINT reservation.
    pub(super) async fn muted(
        &self,
        db: &mut PgConnection,
        nodes: &[&str],
    ) -> sqlx::Result<HashMap<String, Option<IncidentId>>> {
        if nodes.is_empty() {
            return Ok(HashMap::new());
        }
        // Our fence for test jobs is such a reservation too.
        let query = sqlx::query_scalar!(
            r"SELECT name FROM nodes WHERE cluster = $1 AND name = ANY($2) AND node->>'flags' ~ '(^|\+)MAINT|\$'
                AND name NOT IN (SELECT node FROM register WHERE cluster = $1 AND kind = 'fence' AND closed_at IS NULL)",
            &self.cluster.name,
            nodes as _,
        );
        let mut muted = HashMap::from_iter(query.fetch_all(&mut *db).await?.into_iter().map(|node| (node, None)));
        muted.extend(self.planned_down(db).await?.into_iter().map(|(node, incident)| (node, Some(incident))));
        Ok(muted)
    }

    /// Then the scheduler itself may be down too.
    pub(super) async fn is_all_down(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let down = Vec::from_iter(self.planned_down(db).await?.into_keys());
        let query = sqlx::query_scalar!(
            r#"SELECT NOT EXISTS (SELECT FROM nodes WHERE cluster = $1 AND name NOT IN (SELECT unnest($2::text[]))) AS "is!""#,
            &self.cluster.name,
            &down,
        );
        Ok(!down.is_empty() && query.fetch_one(db).await?)
    }
}
