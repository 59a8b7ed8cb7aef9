//! What policies have decided, and their stops. Whoever acts on these holds the cluster's turn.

use sqlx::PgConnection;

use crate::{
    auth::{Role, accounts},
    cluster::{
        IncidentId, RunId, Settings, Time, kind,
        policy::{Ledger, Mode, Policy},
        words,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Verdict {
    /// It took the recommended choice.
    Acted,
    /// The trouble came back after a repair, so it drained the nodes and called a person.
    Held,
    /// It left the question to a person.
    Left,
}

#[derive(PartialEq)]
pub struct Decision {
    pub policy: String,
    pub is_shadow: bool,
    pub verdict: Verdict,
    pub choice: Option<String>,
    pub said: String,
    pub nodes: Vec<String>,
}

/// Why it can do nothing until its configuration or its owner's account changes.
pub async fn fault(db: &mut PgConnection, settings: &Settings, policy: &Policy) -> sqlx::Result<Option<String>> {
    let has_owner = accounts::active(db, &policy.owner).await?.is_some_and(|owner| owner.role >= Role::Operator);
    let no_owner =
        format!("Its owner “{}” has no account, is disabled, or is no operator.", words::shorten(&policy.owner, 64));
    Ok(fault_of_its_text(settings, policy).or((!has_owner).then_some(no_owner)))
}

pub fn fault_of_its_text(settings: &Settings, policy: &Policy) -> Option<String> {
    let is_read_only = policy.mode == Mode::Act && !settings.allow_changes;
    policy.mistake().or(is_read_only.then(|| "It is to act, but the cluster is read-only.".into()))
}

pub async fn decision(db: &mut PgConnection, run: RunId) -> sqlx::Result<Option<Decision>> {
    let query = sqlx::query_as!(
        Decision,
        "SELECT policy, is_shadow, verdict, choice, said, nodes FROM policy_decisions WHERE run_id = $1",
        run.0
    );
    query.fetch_optional(db).await
}

pub async fn record(db: &mut PgConnection, run: RunId, new: &Decision) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO policy_decisions SELECT id, incident_id, position, $2, $3, $4, $5, $6, $7 FROM runs WHERE id = $1
         ON CONFLICT (run_id) DO UPDATE SET (position, policy, is_shadow, verdict, choice, said, nodes, at)
             = (excluded.position, $2, $3, $4, $5, $6, $7, now())",
        run.0,
        &new.policy,
        new.is_shadow,
        new.verdict as _,
        new.choice,
        &new.said,
        &new.nodes,
    );
    query.execute(db).await.map(drop)
}

/// Whether it has taken this incident on.
pub async fn has_taken(db: &mut PgConnection, incident: IncidentId, policy: &str) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM policy_decisions WHERE incident_id = $1 AND policy = $2 AND NOT is_shadow AND verdict <> 'left') AS "has!""#,
        incident.0,
        policy,
    );
    query.fetch_one(db).await
}

/// What came before a person last started it again does not trip its breaker a second time.
pub async fn ledger(db: &mut PgConnection, cluster: &str, policy: &Policy) -> sqlx::Result<Ledger> {
    let row = sqlx::query!(
        r#"WITH since AS (
               SELECT coalesce(max(started_at), '-infinity') AS reset FROM policy_stops WHERE cluster = $1 AND policy = $2
           ), lately AS (
               SELECT decisions.* FROM policy_decisions decisions JOIN incidents ON incidents.id = decisions.incident_id JOIN runs ON runs.id = run_id
               WHERE cluster = $1 AND is_shadow = $3 AND now() - interval '24 hours'
                     < CASE WHEN verdict = 'acted' AND NOT is_shadow THEN coalesce(runs.ended_at, now()) ELSE at END
           )
           SELECT (SELECT why FROM policy_stops WHERE cluster IN ($1, '') AND policy IN ($2, '') AND started_at IS NULL
                   ORDER BY id LIMIT 1) AS stop,
                  ARRAY(SELECT unnest(nodes) FROM lately WHERE verdict = 'acted' AND policy = $2) AS "own!",
                  ARRAY(SELECT unnest(nodes) FROM lately WHERE verdict = 'acted') AS "all!",
                  (SELECT count(*) FROM lately, since WHERE policy = $2 AND NOT is_shadow AND at > reset AND (
                       verdict = 'held' OR verdict = 'acted' AND EXISTS (
                           SELECT FROM runs WHERE runs.incident_id = lately.incident_id AND top_run(runs.id) = lately.run_id
                             AND (status = 'paused' OR status = 'failed' AND runs.id = lately.run_id)))) AS "failed!",
                  (SELECT count(DISTINCT subject) FROM episodes JOIN incidents ON incidents.id = incident_id, since
                   WHERE cluster = $1 AND resolved_at IS NULL AND incidents.kind <> 'task' AND about = 'node' AND ended_at IS NULL
                     AND (episodes.kind = ANY($4) OR episodes.kind = $5)
                     AND began_at > greatest(reset, now() - interval '15 minutes')) AS "failing!""#,
        cluster,
        &policy.name,
        policy.mode == Mode::Shadow,
        &policy.kinds,
        kind::NOT_RESPONDING,
    )
    .fetch_one(db)
    .await?;
    let (failing_together, failed_repairs) = (row.failing as usize, row.failed as usize);
    Ok(Ledger { stop: row.stop, own: row.own, all: row.all, failing_together, failed_repairs })
}

/// How many nodes take no users' jobs, how many of `leaving` do, and how many there are.
pub async fn share_out(
    db: &mut PgConnection,
    cluster: &str,
    leaving: &[String],
) -> sqlx::Result<(usize, usize, usize)> {
    let row = sqlx::query!(
        r#"SELECT count(*) FILTER (WHERE is_out) AS "out!", count(*) FILTER (WHERE NOT is_out AND name = ANY($2)) AS "more!",
                  count(*) AS "all!"
           FROM (SELECT name, node->>'state' IN ('draining', 'drained', 'down', 'not-responding') OR name IN (
                     SELECT node FROM register WHERE cluster = $1 AND kind IN ('drain', 'fence') AND closed_at IS NULL) AS is_out
                 FROM nodes WHERE cluster = $1) AS nodes"#,
        cluster,
        leaving,
    )
    .fetch_one(db)
    .await?;
    Ok((row.out as usize, row.more as usize, row.all as usize))
}

pub struct Stop {
    /// Both are empty for the stop of all policies.
    pub cluster: String,
    pub policy: String,
    pub why: String,
    pub stopped_at: Time,
}

pub async fn stops(db: &mut PgConnection) -> sqlx::Result<Vec<Stop>> {
    let query =
        sqlx::query_as!(Stop, "SELECT cluster, policy, why, stopped_at FROM policy_stops WHERE started_at IS NULL");
    query.fetch_all(db).await
}

/// With empty names, it stops all.
pub async fn stop(db: &mut PgConnection, (cluster, policy): (&str, &str), why: &str, by: &str) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO policy_stops (cluster, policy, why, stopped_by) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        cluster,
        policy,
        why,
        by,
    );
    query.execute(db).await.map(drop)
}

pub async fn start(db: &mut PgConnection, (cluster, policy): (&str, &str), by: &str) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE policy_stops SET started_by = $3, started_at = now() WHERE cluster = $1 AND policy = $2 AND started_at IS NULL",
        cluster,
        policy,
        by,
    );
    query.execute(db).await.map(drop)
}
