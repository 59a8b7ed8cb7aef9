//! Planning a change, gathering the evidence that it needs, and putting it to the operator.

use std::collections::{BTreeMap, HashSet};

use sqlx::types::Json;

use super::{ChangeRecord, Passage, State, Verdict, limits, reasons::Hindrance, record, state};
use crate::{
    auth::SERVICE,
    cluster::{Args, Effect, Need, Outcome, Plan, Problem, Sent, Time, hostlist, words},
    error::Result,
    evidence::{
        Recorder,
        coverage::{self, Covered},
        take_reading,
    },
    incident::timeline,
    register::{self, Claim},
    runbook,
};

#[derive(Clone)]
pub(super) struct Planned {
    pub plan: Plan,
    /// What the register had on its targets.
    pub claims: Vec<Claim>,
    /// No read that it rests on is older.
    pub began: Time,
}

impl Passage<'_> {
    pub(super) async fn propose(&self) -> Result<Verdict> {
        let mut planned = self.plan(self.args).await?;
        // A job that has ended while its evidence was being read needs no waiver.
        if let Ok(Planned { plan, .. }) = &planned {
            self.gather(plan, &[]).await?;
            if !self.unmet(plan).await?.is_empty() {
                planned = self.plan(self.args).await?;
            }
        }
        match planned {
            Ok(Planned { plan, .. }) => {
                self.gather(&plan, &plan.needs()).await?;
                self.put_to_operator(&plan, None).await
            }
            Err(verdict) => Ok(verdict),
        }
    }

    /// A plan that has targets and is within the limits, or else the verdict that ends the step.
    pub(super) async fn plan(&self, args: &Args) -> Result<Result<Planned, Verdict>> {
        let recorder = Recorder::new(self.pool, self.cluster, Some(self.tenure.incident));
        let began = sqlx::query_scalar!(r#"SELECT now() AS "now!""#).fetch_one(self.pool).await?;
        let plan = self.change.plan(recorder.context(), args).await.and_then(|plan| self.complete(plan));
        let entries = recorder.finish()?;
        let (mut db, incident) = self.tenure.begin(self.pool).await?;
        timeline::add_all(&mut db, incident.id, entries).await?;
        let planned = match plan {
            Ok(mut plan) => {
                for alike in plan.undone.chunk_by(|one, next| one.0 == next.0) {
                    let subjects: Vec<_> = alike.iter().map(|(_, subject)| subject.as_str()).collect();
                    register::close_undone(&mut db, &self.cluster.name, &alike[0].0, &subjects, began).await?;
                }
                let claims = self.weigh_reasons(&mut db, &incident, &mut plan).await?;
                let excess = limits::exceeded(&mut db, self.cluster, incident.id, self.step, &plan).await?;
                excess.map_or(Ok(Planned { plan, claims, began }), Err)
            }
            Err(problem) => Err(problem),
        };
        db.commit().await?;
        Ok(match planned {
            Ok(planned) if planned.plan.targets.is_empty() => Err(self.send_nothing(&planned).await?),
            Ok(planned) => Ok(planned),
            Err(problem) => Err(self.refuse(problem).await?),
        })
    }

    /// An operation is not trusted to have asked for the evidence of all that it would destroy.
    fn complete(&self, mut plan: Plan) -> Result<Plan, Problem> {
        let undeclared = plan.losses().into_iter().next().filter(|_| self.change.effect() != Effect::Destroy);
        if let Some(loss) = undeclared.or(plan.loss_without_evidence()) {
            let (operation, noun) = (self.change.name(), loss.noun());
            let what = format!("`{operation}` would destroy {noun} {} with no evidence or cause on record.", loss.job);
            return Err(Problem::new(what, "This is a fault of nodetriage. Please report it."));
        }
        plan.destination = (self.cluster.head.to_string(), self.cluster.settings.allow_changes && !plan.handed_over);
        if let Some(first) = plan.targets.first_mut() {
            first.warnings.extend_from_slice(self.warnings);
        }
        Ok(plan)
    }

    /// Ends a step whose plan has no target.
    pub(super) async fn send_nothing(&self, planned: &Planned) -> Result<Verdict> {
        let plan = &planned.plan;
        let (mut db, _) = self.tenure.begin_in_turn(self.pool, &self.cluster.name).await?;
        if let Err(hindrance) = self.store_reasons(&mut db, planned).await? {
            db.rollback().await?;
            return self.hindered(hindrance).await;
        }
        if let Some(record) = ChangeRecord::of_step(&mut db, self.step).await? {
            record.settle(&mut db, State::Dismissed, SERVICE, "Nothing was sent. No target is left.").await?;
        }
        db.commit().await?;
        let said =
            |summary: String| Outcome { blocks: Vec::from_iter(record::left_out(plan)), ..Outcome::none(summary) };
        let said = |summary| said(summary).giving(Sent { sent: false });
        let already_out = words::shorten(&hostlist::fold(plan.already_out.iter().map(|(node, _)| node)), 300);
        Ok(match &plan.refusal {
            Some(problem) => Verdict::Failed(problem.clone().into()),
            None if !plan.unticked.is_empty() => {
                let outcome = said(format!("Nothing was sent.{}", record::still_out(plan)));
                if plan.may_stay_out { Verdict::Declined(outcome) } else { Verdict::Failed(outcome) }
            }
            None if !already_out.is_empty() => Verdict::Succeeded(said(format!(
                "Already out of service: {already_out}. Nothing was sent, and the register has this reason too."
            ))),
            None if plan.is_needless => {
                let summary = format!("{} Nothing was sent.", words::shorten(&plan.left_out.join(" "), 600));
                Verdict::Succeeded(Outcome { blocks: Vec::new(), ..said(summary) })
            }
            None => Verdict::Succeeded(said("There was nothing to do, so nothing was sent.".into())),
        })
    }

    pub(super) async fn hindered(&self, hindrance: Hindrance) -> Result<Verdict> {
        match hindrance {
            Hindrance::Outdated => Ok(Verdict::AskAgainIn(std::time::Duration::ZERO)),
            Hindrance::Problem(problem) => self.refuse(problem).await,
        }
    }

    /// Reads what is missing or stale, one batch for each probe, and says whether there was any.
    /// A fresh failure among `waived` is not tried again.
    pub(super) async fn gather(&self, plan: &Plan, waived: &[Need]) -> Result<bool> {
        let mut wanted = BTreeMap::<String, Vec<Need>>::new();
        for found in self.coverage(plan).await? {
            if found.covered == Covered::Missing || (found.covered != Covered::Stored && !waived.contains(&found.need))
            {
                wanted.entry(found.need.probe.clone()).or_default().push(found.need);
            }
        }
        let any = !wanted.is_empty();
        for (name, needs) in wanted {
            let Ok(probe) = runbook::probe(self.cluster.scheduler, &name) else { continue };
            let args = Args::default().with(probe.params()[0], needs.iter().map(|need| &need.item).collect::<Vec<_>>());
            let mut reading = take_reading(self.pool, self.cluster, self.tenure.incident, probe, &args).await?;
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
            let (mut db, incident) = self.tenure.begin(self.pool).await?;
            reading.store(&mut db, incident.id).await?;
            db.commit().await?;
        }
        Ok(any)
    }

    pub(super) async fn unmet(&self, plan: &Plan) -> sqlx::Result<Vec<Need>> {
        let unmet = self.coverage(plan).await?.into_iter().filter(|found| found.covered != Covered::Stored);
        Ok(unmet.map(|found| found.need).collect())
    }

    async fn coverage(&self, plan: &Plan) -> sqlx::Result<Vec<coverage::Coverage>> {
        let max_age = self.cluster.settings.evidence_max_age;
        coverage::of(&mut *self.pool.acquire().await?, self.tenure.incident, plan.needs(), max_age).await
    }

    /// Any earlier confirmation, approval and waiver lapse.
    pub(super) async fn put_to_operator(&self, plan: &Plan, notice: Option<&str>) -> Result<Verdict> {
        let unmet = &self.unmet(plan).await?;
        let shown =
            serde_json::json!([self.step, plan.targets, plan.reason, plan.destination, unmet, plan.script, plan.check]);
        let (mut db, incident) = self.tenure.begin_in_turn(self.pool, &self.cluster.name).await?;
        let is_first = ChangeRecord::of_step(&mut db, self.step).await?.is_none();
        let change = sqlx::query_scalar!(
            "INSERT INTO changes (incident_id, step_id, operation, args, effect, plan, nodes, unmet, plan_hash)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
             ON CONFLICT (step_id) DO UPDATE SET effect = $5, plan = $6, nodes = $7, unmet = $8, plan_hash = $9, sent_at = NULL
             RETURNING id",
            incident.id.0,
            self.step.0,
            self.change.name(),
            Json(self.args) as _,
            self.change.effect() as _,
            Json(plan) as _,
            &plan.resources(),
            Json(unmet) as _,
            timeline::sha256(shown.to_string().as_bytes()),
        )
        .fetch_one(&mut *db)
        .await?;
        state::transition(&mut db, change, State::Proposed, notice).await?;
        let confirmed = is_first && self.confirm_in_advance(&mut db, &incident, plan, unmet).await?;
        db.commit().await?;
        Ok(if confirmed { Verdict::AskAgainIn(std::time::Duration::ZERO) } else { Verdict::NeedsPerson })
    }
}
