//! Planning a change, gathering the evidence that it needs, and putting it to the operator.

use std::collections::{BTreeMap, HashSet};

use sqlx::types::Json;

use super::{ChangeRecord, Passage, Verdict, limits, record};
use crate::{
    cluster::{Args, Need, Outcome, Plan, Problem},
    error::Result,
    evidence::{
        Recorder,
        coverage::{self, Standing},
        take_reading,
    },
    incident::{locks, timeline},
    register, runbook,
};

impl Passage<'_> {
    pub(super) async fn propose(&self) -> Result<Verdict> {
        match self.plan(self.args).await? {
            Ok(plan) => {
                let unmet = self.gather(&plan, &[]).await?;
                self.put_to_operator(&plan, &unmet, None).await
            }
            Err(verdict) => Ok(verdict),
        }
    }

    /// A plan that has targets and is within the limits, or else the verdict that ends the step.
    pub(super) async fn plan(&self, args: &Args) -> Result<Result<Plan, Verdict>> {
        let recorder = Recorder::new(self.pool, self.cluster, Some(self.fence.incident));
        let began = sqlx::query_scalar("SELECT now()").fetch_one(self.pool).await?;
        let destination =
            |plan: &Plan| (self.cluster.head.to_string(), self.cluster.settings.allow_changes && !plan.handed_over);
        let plan = self
            .change
            .plan(recorder.context(), args)
            .await
            .map(|plan| Plan { destination: destination(&plan), ..plan });
        let entries = recorder.finish()?;
        let (mut db, incident) = self.fence.begin(self.pool).await?;
        timeline::add_all(&mut db, incident.id, entries).await?;
        for (kind, subject) in plan.iter().flat_map(|plan| &plan.undone) {
            register::close_undone(&mut db, &self.cluster.name, kind, &[subject], began).await?;
        }
        let plan = match plan {
            Ok(plan) => {
                limits::exceeded(&mut db, self.cluster, incident.id, self.step, &plan).await?.map_or(Ok(plan), Err)
            }
            problem => problem,
        };
        db.commit().await?;
        Ok(match plan {
            Ok(plan) if plan.targets.is_empty() => Err(self.nothing_to_do(&plan).await?),
            Ok(plan) => Ok(plan),
            Err(problem) => Err(self.refuse(problem).await?),
        })
    }

    async fn nothing_to_do(&self, plan: &Plan) -> Result<Verdict> {
        self.withdraw("No target is left.").await?;
        let blocks = Vec::from_iter(record::left_out(plan));
        let outcome = Outcome::none("There was nothing to do, so nothing was sent.").with("sent", false);
        Ok(Verdict::Succeeded(Outcome { blocks, ..outcome }))
    }

    /// Reads what is missing or stale, one batch for each probe. Returns the needs that stay unmet.
    /// A fresh failure among `waived` is not tried again.
    pub(super) async fn gather(&self, plan: &Plan, waived: &[Need]) -> Result<Vec<Need>> {
        let mut wanted = BTreeMap::<String, Vec<Need>>::new();
        for found in self.coverage(plan).await? {
            if found.standing == Standing::Missing
                || (found.standing != Standing::Stored && !waived.contains(&found.need))
            {
                wanted.entry(found.need.probe.clone()).or_default().push(found.need);
            }
        }
        for (name, needs) in wanted {
            let Ok(probe) = runbook::probe(self.cluster.scheduler, &name) else { continue };
            let args = Args::default().with(probe.params()[0], needs.iter().map(|need| &need.item).collect::<Vec<_>>());
            let mut reading = take_reading(self.pool, self.cluster, self.fence.incident, probe, &args).await?;
            let outcome = &mut reading.outcome;
            let told: HashSet<_> =
                outcome.covers.iter().chain(outcome.misses.iter().map(|(subject, _)| subject)).cloned().collect();
            let changed = || {
                Problem::new(
                    "There was nothing to read: the target has changed, or runs on no known node.",
                    "Check again.",
                )
            };
            for need in needs.into_iter().filter(|need| !told.contains(&need.subject)) {
                outcome.miss(need.subject, reading.problem.clone().unwrap_or_else(changed));
            }
            let (mut db, incident) = self.fence.begin(self.pool).await?;
            reading.store(&mut db, incident.id).await?;
            db.commit().await?;
        }
        let unmet = self.coverage(plan).await?.into_iter().filter(|found| found.standing != Standing::Stored);
        Ok(unmet.map(|found| found.need).collect())
    }

    async fn coverage(&self, plan: &Plan) -> sqlx::Result<Vec<coverage::Coverage>> {
        let max_age = self.cluster.settings.evidence_max_age;
        coverage::of(&mut *self.pool.acquire().await?, self.fence.incident, plan.needs(), max_age).await
    }

    /// Any earlier confirmation, approval and waiver lapse.
    pub(super) async fn put_to_operator(&self, plan: &Plan, unmet: &[Need], notice: Option<&str>) -> Result<Verdict> {
        let shown =
            serde_json::json!([self.step, plan.targets, plan.reason, plan.destination, unmet, plan.script, plan.check]);
        let mut db = self.pool.begin().await?;
        locks::take_turn(&mut db, &self.cluster.name).await?;
        let (mut db, incident) = self.fence.hold(db).await?;
        let is_first = ChangeRecord::of_step(&mut db, self.step).await?.is_none();
        sqlx::query(
            "INSERT INTO changes (incident_id, step_id, operation, args, effect, state, plan, nodes, unmet, plan_hash, notice)
             VALUES ($1, $2, $3, $4, $5, 'proposed', $6, $7, $8, $9, $10)
             ON CONFLICT (step_id) DO UPDATE SET state = 'proposed', effect = $5, plan = $6, nodes = $7, unmet = $8,
                 plan_hash = $9, notice = $10, confirmed_by = NULL, confirmed_at = NULL, waiver_reason = NULL,
                 sent_at = NULL, approved_by = NULL, approved_hash = NULL",
        )
        .bind(incident.id)
        .bind(self.step)
        .bind(self.change.name())
        .bind(Json(self.args))
        .bind(self.change.effect().to_string())
        .bind(Json(plan))
        .bind(plan.resources())
        .bind(Json(unmet))
        .bind(timeline::sha256(shown.to_string().as_bytes()))
        .bind(notice)
        .execute(&mut *db)
        .await?;
        let confirmed = is_first && self.confirm_in_advance(&mut db, &incident, plan, unmet).await?;
        db.commit().await?;
        Ok(if confirmed { Verdict::AskAgainIn(std::time::Duration::ZERO) } else { Verdict::NeedsPerson })
    }
}
