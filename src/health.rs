//! What is remembered of each node's health: what it usually has, and the faults of each of its parts.

use std::time::Duration;

use sqlx::{PgConnection, types::Json};

use crate::cluster::{
    Args, IncidentId, Time,
    health::{Action, EarlierFault, Part, PartKind, Past, Visit},
};

pub const GPU_RESET: &str = "reboot.gpu_reset";
const PUT_BACK: [&str; 2] = ["scheduler.resume", "reboot.online"];
const PEERS: i64 = 3;

pub struct StoredFault {
    pub incident_id: IncidentId,
    pub node: String,
    pub part: String,
    pub rule: String,
    pub since_reset: String,
    pub serial: Option<String>,
    pub action: Action,
    gpu_reset: bool,
    pub seen_at: Time,
    resolved_at: Option<Time>,
}

/// Those of the last 180 days, oldest first.
pub async fn faults(db: &mut PgConnection, cluster: &str, nodes: &[String]) -> sqlx::Result<Vec<StoredFault>> {
    let query = sqlx::query_as!(
        StoredFault,
        "SELECT incident_id, node, part, rule, since_reset, serial, action, gpu_reset, seen_at, resolved_at
         FROM faults JOIN incidents ON id = incident_id
         WHERE cluster = $1 AND node = ANY($2) AND seen_at > now() - interval '180 days' ORDER BY seen_at",
        cluster,
        nodes,
    );
    query.fetch_all(db).await
}

/// In the order of `nodes`.
pub async fn pasts(db: &mut PgConnection, cluster: &str, nodes: &[String]) -> sqlx::Result<Vec<Past>> {
    let query =
        sqlx::query!("SELECT node, usual FROM node_health WHERE cluster = $1 AND node = ANY($2)", cluster, nodes);
    let mut usual =
        std::collections::HashMap::<_, _>::from_iter(query.map(|row| (row.node, row.usual)).fetch_all(&mut *db).await?);
    let query = sqlx::query!(
        r#"SELECT operation, changes.nodes, coalesce(sent_at, settled_at) AS at, changes.args, plan
         FROM changes JOIN incidents ON incidents.id = incident_id
         WHERE cluster = $1 AND changes.nodes && $2 AND state = 'succeeded' AND operation = ANY($3)"#,
        cluster,
        nodes,
        &[PUT_BACK[0], PUT_BACK[1], GPU_RESET] as &[&str] as _,
    );
    let (changes, faults) = (query.fetch_all(&mut *db).await?, faults(db, cluster, nodes).await?);
    let past = |node: &String| {
        let own = || changes.iter().filter(|change| change.nodes.contains(node));
        let earlier = |fault: &StoredFault| {
            let mends = own().filter(|change| change.operation != GPU_RESET || was_reset(fault, &change.args));
            let mends = mends.filter_map(|change| change.at);
            EarlierFault {
                part: fault.part.clone(),
                serial: fault.serial.clone(),
                rule: fault.rule.clone(),
                action: fault.action,
                since_reset: fault.since_reset.clone(),
                seen_at: fault.seen_at,
                dealt_with_at: mends.chain(fault.resolved_at).filter(|at| *at > fault.seen_at).min(),
            }
        };
        Past {
            usual: usual.remove(node).flatten().map(|usual| usual.0).unwrap_or_default(),
            faults: faults.iter().filter(|fault| fault.node == *node).map(earlier).collect(),
            accepted: own()
                .filter(|change| change.operation != GPU_RESET)
                .filter_map(|change| {
                    let target = change.plan.targets.iter().find(|target| target.key == *node)?;
                    change.at.zip(target.before.clone())
                })
                .collect(),
            gpu_resets: own().filter(|change| change.operation == GPU_RESET).count() as i64,
        }
    };
    Ok(nodes.iter().map(past).collect())
}

fn was_reset(fault: &StoredFault, reset: &Args) -> bool {
    let is_its = |address: &String| Part::new(PartKind::Gpu, address.trim()).key() == fault.part;
    fault.gpu_reset && reset.list("gpus").unwrap_or_default().iter().any(is_its)
}

/// The next few by name, because neighbours in a rack are cabled alike.
pub async fn peers(db: &mut PgConnection, cluster: &str, node: &str) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        "SELECT other.name FROM nodes own JOIN nodes other USING (cluster)
         WHERE cluster = $1 AND own.name = $2 AND other.name <> $2 AND other.node->>'state' IN ('idle', 'busy')
           AND other.node->'cores' = own.node->'cores' AND other.node->'groups' = own.node->'groups'
         ORDER BY other.name < $2, other.name LIMIT $3",
        cluster,
        node,
        PEERS,
    );
    query.fetch_all(db).await
}

pub async fn note_usual(db: &mut PgConnection, cluster: &str, visit: &Visit) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO node_health (cluster, node, usual) VALUES ($1, $2, $3) ON CONFLICT (cluster, node) DO UPDATE SET usual = $3",
        cluster,
        &visit.node,
        Json(&visit.usual) as _,
    );
    query.execute(db).await.map(drop)
}

pub async fn note_faults(db: &mut PgConnection, incident: IncidentId, visit: &Visit) -> sqlx::Result<()> {
    for verdict in &visit.verdicts {
        for fault in verdict.faults.iter().filter(|fault| fault.action > Action::None) {
            let query = sqlx::query!(
                "INSERT INTO faults VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
                 ON CONFLICT (incident_id, node, part, rule, since_reset) DO UPDATE
                 SET seen_at = $10, serial = coalesce($6, faults.serial),
                     action = CASE WHEN $7 = 'watch' THEN faults.action ELSE $7 END",
                incident.0,
                &visit.node,
                verdict.part.key(),
                &fault.rule,
                &visit.since_reset,
                verdict.part.serial,
                fault.action as _,
                verdict.is_for_the_vendor(),
                fault.gpu_reset,
                visit.at,
            );
            query.execute(&mut *db).await?;
        }
    }
    Ok(())
}

/// The incident's nodes that have a fault in their hardware.
pub async fn nodes_with_faults(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        "SELECT DISTINCT node FROM faults WHERE incident_id = $1 AND is_hardware ORDER BY 1",
        incident.0
    );
    query.fetch_all(db).await
}

/// Takes those whose turn has come, so that all are visited once in `every`, evenly. They are the nodes in service, and
/// those of which a round has yet to see that they are well again.
pub async fn claim_visits(
    db: &mut PgConnection,
    cluster: &str,
    every: Duration,
    most: i32,
) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        "WITH wanted AS (
             SELECT name, visited_at FROM nodes
             LEFT JOIN node_health ON node_health.cluster = nodes.cluster AND node_health.node = name
             WHERE nodes.cluster = $1 AND (nodes.node->>'state' IN ('idle', 'busy', 'overloaded') OR name IN (
                 SELECT subject FROM episodes JOIN incidents ON incidents.id = incident_id
                 WHERE cluster = $1 AND resolved_at IS NULL AND ended_at IS NULL AND source = 'round'))
         ), pace AS (
             SELECT least($3::int, floor(count(*) * coalesce(extract(epoch FROM now() - max(visited_at))::float8 / $2, 1))) AS turns
             FROM wanted
         )
         INSERT INTO node_health (cluster, node, visited_at)
         SELECT $1, name, now() FROM wanted WHERE coalesce(visited_at < now() - make_interval(secs => $2), true)
         ORDER BY visited_at NULLS FIRST, name LIMIT (SELECT greatest(turns, 0)::int FROM pace)
         ON CONFLICT (cluster, node) DO UPDATE SET visited_at = now()
         WHERE coalesce(node_health.visited_at < now() - make_interval(secs => $2), true)
         RETURNING node",
        cluster,
        every.as_secs_f64(),
        most,
    );
    query.fetch_all(db).await
}
