//! Whose the entries on a subject are. Each drain is one reason for its node to stay out of service.

use std::time::Duration;

use sqlx::{PgConnection, types::Json};

use crate::cluster::{IncidentId, RegisterId, RunId, StepId, Temporary, Time, byline, words};

/// An entry in force, as one run sees it.
#[derive(Clone, Debug)]
pub struct Claim {
    pub id: RegisterId,
    pub incident_id: IncidentId,
    pub subject: String,
    pub kind: String,
    pub why: String,
    pub owner: String,
    /// False for a drain of a node that was already out.
    pub was_sent: bool,
    /// That run made it, or one above or below it, or one that has stopped and that it carries on.
    pub is_own: bool,
    /// Whoever started that run also owns it.
    pub is_by_starter: bool,
    /// It was sent, or took over from one that was. A node that is out of service then owes that to us.
    pub explains_the_drain: bool,
    /// The title of the run that made it, while that has not ended.
    pub under_way: Option<String>,
}

impl Claim {
    pub fn reason(&self) -> String {
        let why = self.why.strip_prefix(&format!("{}: ", byline::of(self.incident_id))).unwrap_or(&self.why);
        format!(
            "{} drained {} in incident {}: “{}”.",
            self.owner,
            self.subject,
            self.incident_id,
            words::shorten(why, 300)
        )
    }
}

/// Oldest first.
pub async fn claims(db: &mut PgConnection, cluster: &str, subjects: &[&str], run: RunId) -> sqlx::Result<Vec<Claim>> {
    let query = sqlx::query_as!(
        Claim,
        r#"SELECT register.id, register.incident_id, subject, kind, why, owner, change_id IS NOT NULL AS "was_sent!",
                maker.id = asker.id OR (maker.incident_id = asker.incident_id AND maker.status IN ('paused', 'failed', 'abandoned')
                    AND asker.book->'runbooks'->(asker.book->>'main') ? 'carries_on') AS "is_own!",
                owner = asker.started_by AS "is_by_starter!",
                change_id IS NOT NULL OR EXISTS (
                    SELECT FROM register sent WHERE (sent.cluster, sent.node, sent.kind) = (register.cluster, register.node, register.kind)
                      AND sent.change_id IS NOT NULL AND sent.closed_how = 'undone' AND sent.closed_at > register.made_at
                ) AS "explains_the_drain!",
                CASE WHEN maker.ended_at IS NULL THEN maker.book->'runbooks'->(maker.book->>'main')->>'title' END AS under_way
         FROM register JOIN steps ON steps.id = step_id JOIN runs maker ON maker.id = top_run(steps.run_id), runs asker
         WHERE asker.id = top_run($3) AND cluster = $1 AND subject = ANY($2) AND closed_at IS NULL ORDER BY register.id"#,
        cluster,
        subjects as _,
        run.0,
    );
    query.fetch_all(db).await
}

/// Enters a drain that needed no command. Doing the same again adds nothing.
pub async fn add_reason(
    db: &mut PgConnection,
    step: StepId,
    node: &str,
    drain: &Temporary,
    review_after: Duration,
) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO register (incident_id, step_id, cluster, node, subject, kind, why, earlier, undo, undo_args, owner, review_at)
         SELECT incidents.id, $1, cluster, $2, $2, $3, $4, $5, $6, $7,
                coalesce((SELECT confirmed_by FROM changes WHERE step_id = $1), own.started_by), now() + $8::interval
         FROM runs own JOIN incidents ON incidents.id = own.incident_id
         WHERE own.id = (SELECT top_run(run_id) FROM steps WHERE id = $1) AND NOT EXISTS (
             SELECT FROM register JOIN steps ON steps.id = step_id JOIN runs maker ON maker.id = top_run(steps.run_id)
             WHERE register.cluster = incidents.cluster AND node = $2 AND register.kind = $3 AND closed_at IS NULL
               AND why = $4
               AND (maker.id = own.id OR (maker.status = 'succeeded' AND maker.book->'main' = own.book->'main')))",
        step.0,
        node,
        &drain.kind,
        &drain.why,
        &drain.earlier,
        &drain.undo,
        Json(&drain.undo_args) as _,
        review_after as _,
    );
    query.execute(db).await.map(drop)
}

/// The title of a change that may have put one of `nodes` back in service since they were read.
pub async fn putting_back(
    db: &mut PgConnection,
    cluster: &str,
    nodes: &[&str],
    read_at: Time,
) -> sqlx::Result<Option<String>> {
    let query = sqlx::query_scalar!(
        r#"SELECT plan->>'title' AS "title!"
         FROM changes JOIN incidents ON incidents.id = incident_id, jsonb_array_elements(plan->'targets') target
         WHERE cluster = $1 AND sent_at IS NOT NULL AND (settled_at IS NULL OR settled_at > $3)
           AND target->>'lifts' = $4 AND target->>'key' = ANY($2)"#,
        cluster,
        nodes as _,
        read_at,
        super::DRAIN,
    );
    query.fetch_optional(db).await
}
