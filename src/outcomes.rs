//! What is kept of ended jobs: counts by node and day, and the failures in a row.

use std::collections::HashMap;

use chrono::NaiveDate;
use serde::Serialize;
use sqlx::{PgConnection, types::Json};

use crate::cluster::{
    JobAttempt, Problem, Time,
    failures::{self, Beside, Failures, Tally},
    kind,
};

const RANKED: i64 = 10;

#[derive(Default)]
pub struct Followed {
    pub mark: Option<String>,
    pub failures: Failures,
    pub read_at: Option<Time>,
    pub problem: Option<Problem>,
    /// By day and node, of the jobs that were taken in since it was read.
    pub new_counts: HashMap<(NaiveDate, String), Tally>,
}

impl Followed {
    pub async fn of(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Self> {
        let query = sqlx::query!("SELECT mark, failures, read_at, problem FROM accounting WHERE cluster = $1", cluster);
        Ok(query.fetch_optional(db).await?.map_or_else(Self::default, |row| Self {
            mark: row.mark,
            failures: row.failures.0,
            read_at: row.read_at,
            problem: row.problem.map(|problem| problem.0),
            new_counts: HashMap::new(),
        }))
    }

    pub fn take(&mut self, attempts: &[JobAttempt], black_hole_after: usize, now: Time) {
        self.failures.take(attempts, black_hole_after, now);
        for (_, node, at, failed) in failures::verdicts(attempts, now) {
            let tally = self.new_counts.entry((at.date_naive(), node.clone())).or_default();
            (tally.ended, tally.failed) = (tally.ended + 1, tally.failed + i64::from(failed));
        }
    }

    /// A black hole starts afresh once it has been put back, or its incident resolved, since its last failure.
    pub async fn forget_the_mended(&mut self, db: &mut PgConnection, cluster: &str) -> sqlx::Result<()> {
        let (nodes, last): (Vec<_>, Vec<_>) =
            self.failures.black_holes().map(|(node, own)| (node.clone(), own.last)).unzip();
        if nodes.is_empty() {
            return Ok(());
        }
        let query = sqlx::query_scalar!(
            r#"SELECT node AS "node!" FROM unnest($2::text[], $3::timestamptz[]) AS holes (node, last)
               WHERE EXISTS (SELECT FROM episodes JOIN incidents ON incidents.id = incident_id
                             WHERE cluster = $1 AND incidents.nodes @> ARRAY[node] AND episodes.kind = $4 AND resolved_at > last)
                  OR EXISTS (SELECT FROM changes JOIN incidents ON incidents.id = incident_id
                             WHERE cluster = $1 AND changes.nodes @> ARRAY[node] AND state = 'succeeded' AND sent_at > last
                               AND operation IN ('scheduler.resume', 'reboot.lift'))"#,
            cluster,
            &nodes,
            &last,
            kind::BLACK_HOLE,
        );
        query.fetch_all(db).await?.iter().for_each(|node| drop(self.failures.streaks.remove(node)));
        Ok(())
    }

    pub async fn store(&self, db: &mut PgConnection, cluster: &str) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "INSERT INTO accounting VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (cluster) DO UPDATE SET mark = $2, failures = $3, read_at = $4, problem = $5",
            cluster,
            self.mark,
            Json(&self.failures) as _,
            self.read_at,
            self.problem.as_ref().map(Json) as _,
        );
        query.execute(&mut *db).await?;
        let counts = &self.new_counts;
        if counts.is_empty() {
            return Ok(());
        }
        let (days, nodes): (Vec<_>, Vec<_>) = counts.keys().cloned().unzip();
        let (ended, failed): (Vec<_>, Vec<_>) = counts.values().map(|tally| (tally.ended, tally.failed)).unzip();
        let query = sqlx::query!(
            "INSERT INTO job_counts SELECT $1, * FROM unnest($2::date[], $3::text[], $4::bigint[], $5::bigint[])
             ON CONFLICT (cluster, day, node) DO UPDATE
             SET ended = job_counts.ended + excluded.ended, failed = job_counts.failed + excluded.failed",
            cluster,
            &days,
            &nodes,
            &ended,
            &failed,
        );
        query.execute(db).await.map(drop)
    }
}

pub async fn beside(db: &mut PgConnection, cluster: &str, nodes: &[String]) -> sqlx::Result<Beside> {
    let Followed { mut failures, read_at, problem, .. } = Followed::of(db, cluster).await?;
    let query = sqlx::query!(
        r#"SELECT CASE WHEN node = ANY($2) THEN node END AS node, sum(ended) AS "ended!", sum(failed) AS "failed!"
           FROM job_counts WHERE cluster = $1 AND day >= $3::date - 1 GROUP BY 1"#,
        cluster,
        nodes,
        chrono::Utc::now().date_naive(),
    );
    let tallies = query.map(|row| (row.node, Tally { ended: row.ended, failed: row.failed })).fetch_all(db).await?;
    let tallies = HashMap::<_, _>::from_iter(tallies);
    let tally = |node| tallies.get(&node).copied().unwrap_or_default();
    let nodes = nodes.iter().map(|node| (node.clone(), tally(Some(node.clone())), failures.streaks.remove(node)));
    Ok(Beside { nodes: nodes.collect(), others: tally(None), read_at, unread: problem })
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct FailingNode {
    pub cluster: String,
    pub node: String,
    pub ended: i64,
    pub failed: i64,
    /// How many would have failed at the rate of the cluster's other nodes.
    pub expected: i64,
}

/// Those that have failed more jobs than chance explains, by three standard deviations. `cluster` may be empty.
pub async fn ranking(
    db: &mut PgConnection,
    cluster: &str,
    days: (NaiveDate, NaiveDate),
) -> sqlx::Result<Vec<FailingNode>> {
    let query = sqlx::query_as!(
        FailingNode,
        r#"WITH own AS (
               SELECT cluster, node, sum(ended) AS ended, sum(failed) AS failed FROM job_counts
               WHERE $1 IN (cluster, '') AND day BETWEEN $2 AND $3 GROUP BY cluster, node
           ), beside AS (
               SELECT *, coalesce(ended * (sum(failed) OVER peers - failed) / nullif(sum(ended) OVER peers - ended, 0), 0) AS expected
               FROM own WINDOW peers AS (PARTITION BY cluster)
           )
           SELECT cluster AS "cluster!", node AS "node!", ended AS "ended!", failed AS "failed!", round(expected)::bigint AS "expected!"
           FROM beside WHERE failed > expected + 3 * sqrt(expected + 1) ORDER BY failed - expected DESC, node LIMIT $4"#,
        cluster,
        days.0,
        days.1,
        RANKED,
    );
    query.fetch_all(db).await
}

/// Each cluster whose accounting could not be read at the last sweep, and why.
pub async fn unread(db: &mut PgConnection) -> sqlx::Result<Vec<(String, String)>> {
    let query = sqlx::query!(
        r#"SELECT cluster, problem->>'what' AS "what!" FROM accounting WHERE problem IS NOT NULL ORDER BY 1"#
    );
    query.map(|row| (row.cluster, row.what)).fetch_all(db).await
}

pub async fn forget(db: &mut sqlx::PgConnection, before: crate::cluster::Time) -> sqlx::Result<()> {
    let query = sqlx::query!("DELETE FROM job_counts WHERE day < $1::timestamptz", before);
    query.execute(db).await.map(drop)
}
