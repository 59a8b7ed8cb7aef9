//! Trouble that has come before.

use chrono::{Days, Utc};
use sqlx::PgConnection;

use super::{Filter, Incident};
use crate::cluster::kind;

/// Planned work is no fault, and a follow-up is the same fault again.
pub(super) const NOT_REPEATS: [&str; 2] = [kind::TASK, kind::FOLLOW_UP];
pub const RETURN_DAYS: u64 = 30;
const RETURN_TIMES: i64 = 3;
const MAX_EARLIER: i64 = 5;
/// Of an incident's nodes, and of its job owners.
const MAX_SUBJECTS: i64 = 50;

pub struct Earlier {
    pub incident: Incident,
    /// Some of "node", "owner" and "signature".
    pub shares: Vec<String>,
    /// The titles of its changes that succeeded, in order.
    pub changes: Vec<String>,
}

/// The latest incidents before this one with the same node, job owner or signature. Each of the
/// three has its own share of the list, so that a busy owner cannot hide a node's past.
pub async fn seen_before(db: &mut PgConnection, incident: &Incident) -> sqlx::Result<Vec<Earlier>> {
    // These two say only that the scheduler gave no reason, or too many.
    let signature = incident.signature.as_deref().filter(|signature| !["", "(various)"].contains(signature));
    let query = sqlx::query!(
        r#"WITH own AS (
             SELECT subject.* FROM unnest('{node,owner}'::text[]) wanted, LATERAL (
                 SELECT what, name FROM subjects WHERE incident_id = $1 AND what = wanted ORDER BY name LIMIT $6) subject),
         alike AS (
             SELECT what, id FROM own, LATERAL (
                 SELECT incident_id AS id FROM subjects
                 WHERE (what, name) = (own.what, own.name) AND incident_id < $1
                   AND (SELECT kind <> $7 AND (what = 'owner' OR cluster = $2) FROM incidents WHERE id = incident_id)
                 ORDER BY incident_id DESC LIMIT $5) latest
             UNION (SELECT 'signature', id FROM incidents
                    WHERE md5(cluster || ' ' || kind || ' ' || signature) = md5($2 || ' ' || $3 || ' ' || $4) AND id < $1
                    ORDER BY id DESC LIMIT $5)),
         chosen AS (
             SELECT id, array_agg(what ORDER BY what) AS shares
             FROM (SELECT *, row_number() OVER (PARTITION BY what ORDER BY id DESC) FROM alike) ranked
             GROUP BY id HAVING min(row_number) <= $5)
         SELECT incidents.id, shares AS "shares!", ARRAY(
             SELECT plan->>'title' FROM changes
             WHERE incident_id = incidents.id AND state = 'succeeded' AND sent_at IS NOT NULL AND plan ? 'title'
             ORDER BY changes.id LIMIT 20) AS "changes!"
         FROM chosen JOIN incidents USING (id) ORDER BY incidents.id DESC"#,
        incident.id.0,
        &incident.cluster,
        &incident.kind,
        signature,
        MAX_EARLIER,
        MAX_SUBJECTS,
        kind::TASK,
    );
    let rows = query.fetch_all(&mut *db).await?;
    let incidents = Incident::each(db, &Vec::from_iter(rows.iter().map(|row| row.id))).await?;
    let both = incidents.into_iter().zip(rows);
    Ok(both.map(|(incident, row)| Earlier { incident, shares: row.shares, changes: row.changes }).collect())
}

pub struct Returning {
    pub node: String,
    /// Each relapse within an incident counts.
    pub times: usize,
    /// Finds exactly those incidents.
    pub search: Filter,
}

/// Those of `nodes` that keep coming back, worst first.
pub async fn returning(db: &mut PgConnection, cluster: &str, nodes: &[String]) -> sqlx::Result<Vec<Returning>> {
    let from = Utc::now().date_naive() - Days::new(RETURN_DAYS);
    let query = sqlx::query_scalar!(
        r#"SELECT (node, times) AS "count!: (String, i64)" FROM (
           SELECT node, sum(greatest(1, (
               SELECT count(*) FROM episodes WHERE incident_id = incidents.id AND subject = node AND episodes.kind = incidents.kind)))::bigint AS times
           FROM unnest($2::text[]) node
           JOIN subjects ON what = 'node' AND name = lower(node COLLATE "C") JOIN incidents ON id = incident_id
           WHERE cluster = $1 AND kind <> ALL($3) AND opened_at >= $4::timestamp AT TIME ZONE 'UTC'
           GROUP BY node) counted ORDER BY times DESC, node"#,
        cluster,
        nodes,
        NOT_REPEATS as _,
        from.and_time(chrono::NaiveTime::MIN),
    );
    let mut counts: Vec<(String, i64)> = query.persistent(false).fetch_all(db).await?;
    counts.retain(|(_, times)| *times >= RETURN_TIMES);
    let search = Filter {
        status: "all".into(),
        cluster: cluster.into(),
        not_kind: NOT_REPEATS.join(","),
        from: from.to_string(),
        zone: "UTC".into(),
        ..Filter::default()
    };
    let returning = |(node, times): (String, i64)| Returning {
        search: Filter { node: node.clone(), ..search.clone() },
        node,
        times: times as usize,
    };
    Ok(counts.into_iter().map(returning).collect())
}
