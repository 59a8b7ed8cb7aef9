//! Policies at work: after each sweep, they answer the questions that nobody has taken.

use sqlx::PgConnection;

use super::{Decision, Engine, Question, Run, RunStatus, StepStatus, Watch, answer, start};
use crate::{
    auth::{Actor, Role, SERVICE},
    cluster::{
        Args, Survey, hostlist,
        policy::{Mode, Policy, Refusal},
    },
    error::{Error, Result},
    fleet::Cluster,
    gate::Advance,
    incident::{Cause, Incident, Status, episodes},
    inventory::downtimes,
    notice,
    policies::{self, Verdict},
    runbook::Choice,
};

/// One policy in front of one question.
struct Case<'a> {
    engine: &'a Engine,
    cluster: &'a Cluster,
    policy: &'a Policy,
    incident: Incident,
    run: Run,
}

impl Engine {
    /// The caller holds the cluster's turn, and has stored the sweep.
    pub async fn heed_policies(&self, db: &mut PgConnection, cluster: &Cluster, survey: &Survey) -> Result<()> {
        let (settings, mut on_duty) = (&cluster.settings, Vec::new());
        for policy in &settings.policies {
            on_duty.extend(policies::fault(db, settings, policy).await?.is_none().then_some(policy));
        }
        if on_duty.is_empty() {
            return Ok(());
        }
        let (open, now) = (Incident::unresolved(db, &cluster.name).await?, chrono::Utc::now());
        // Whatever the hour, or it would take on a rack that has failed before its hours began.
        for policy in on_duty.iter().filter(|policy| policy.mode == Mode::Act) {
            trip_if_due(db, cluster, policy, &open).await?;
        }
        on_duty.retain(|policy| policy.is_on_duty(now.with_timezone(&settings.timezone).time()));
        for incident in open.iter().filter(|incident| incident.status() == Status::Open && incident.owner.is_none()) {
            let for_its_kind = Vec::from_iter(on_duty.iter().filter(|policy| policy.kinds.contains(&incident.kind)));
            let runs = if for_its_kind.is_empty() { Vec::new() } else { Run::unfinished(db, incident.id).await? };
            for run in runs.into_iter().filter(|run| run.leads() && run.status == RunStatus::Waiting) {
                let (nodes, mut troubles) = (run.nodes(), episodes::lasting(db, incident.id).await?);
                troubles.retain(|one| one.kind == incident.kind && nodes.iter().any(|node| node == one.subject.name()));
                let is_for = |policy: &Policy, one: &episodes::Episode| {
                    let listed = survey.nodes.iter().find(|node| node.name == one.subject.name());
                    [
                        one.symptom.as_str(),
                        listed.map_or("", |node| node.reason_text()),
                        one.signature.as_deref().unwrap_or_default(),
                    ]
                    .iter()
                    .any(|reason| policy.is_for(one.subject.name(), reason))
                };
                let Some(policy) = for_its_kind.iter().find(|policy| troubles.iter().any(|one| is_for(policy, one)))
                else {
                    continue;
                };
                if !downtimes::among(db, &cluster.name, &nodes, now).await?.is_empty() {
                    continue;
                }
                let is_its =
                    |node: &&String| troubles.iter().any(|one| one.subject.name() == *node && is_for(policy, one));
                let others = hostlist::fold(nodes.iter().filter(|node| !is_its(node)));
                let held = survey.nodes.iter().filter(|node| nodes.contains(&node.name) && node.is_held_by_a_person());
                let objection = match hostlist::fold(held.map(|node| &node.name)) {
                    held if !held.is_empty() => Some(format!("A person may have taken {held} out of service.")),
                    _ => (!others.is_empty())
                        .then(|| format!("The question is also about {others}, which it does not cover.")),
                };
                Case { engine: self, cluster, policy, incident: incident.clone(), run }.decide(db, objection).await?;
            }
        }
        Ok(())
    }
}

async fn trip_if_due(db: &mut PgConnection, cluster: &Cluster, policy: &Policy, open: &[Incident]) -> Result<()> {
    let ledger = policies::ledger(db, &cluster.name, policy).await?;
    let Some(why) = policy.trip(&ledger).filter(|_| ledger.stop.is_none()) else { return Ok(()) };
    policies::stop(db, (&cluster.name, &policy.name), &why, SERVICE).await?;
    let text =
        format!("The policy {} has stopped itself. {why} It stays stopped until someone starts it again.", policy.name);
    if let Some(incident) =
        open.iter().max_by_key(|incident| (incident.kind != crate::cluster::kind::TASK, incident.id))
    {
        notice::add(db, incident.id, notice::Kind::Stopped, &text).await?;
    }
    Ok(())
}

impl Case<'_> {
    async fn decide(mut self, db: &mut PgConnection, objection: Option<String>) -> Result<()> {
        let (is_shadow, earlier) = (self.policy.mode == Mode::Shadow, policies::decision(db, self.run.id).await?);
        if earlier.as_ref().is_some_and(|earlier| earlier.verdict != Verdict::Left && (is_shadow || !earlier.is_shadow))
        {
            return Ok(());
        }
        let records = self.run.steps(db).await?;
        let ask = self.run.current_step().and_then(|step| step.ask.as_ref());
        let Some((ask, record)) = ask.zip(records.last().filter(|last| last.status == StepStatus::Waiting)) else {
            return Ok(());
        };
        let watch = Watch::of(db, self.run.id).await?;
        if watch.is_outdated() {
            return Ok(());
        }
        let question = Question::shown(&self.run, record, &records, &watch);
        let recommended = question.recommendation.as_ref().and_then(|advice| advice.choice.as_ref());
        let choice = question.choices(ask).into_iter().find(|choice| Some(&choice.id) == recommended).cloned();
        let (nodes, ledger) = (self.run.nodes(), policies::ledger(db, &self.cluster.name, self.policy).await?);
        let left = |why: &str| (Verdict::Left, why.to_owned(), nodes.clone());
        let (verdict, said, nodes) = match (objection, self.policy.admit(&nodes, &ledger), &choice) {
            (Some(why), ..) | (_, Err(Refusal::Other(why)), _) => left(&why),
            (.., Some(choice)) if choice.id == "leave" => left("The checks call for no repair."),
            (_, Err(Refusal::Relapse(nodes)), _) => (
                Verdict::Held,
                format!("{} is in trouble again within a day of its repair.", hostlist::fold(&nodes)),
                nodes,
            ),
            (.., None) => left("The checks support no choice."),
            (.., Some(choice)) if choice.until || choice.rows => {
                left(&format!("Only a person can choose “{}”", choice.label))
            }
            (.., Some(choice)) => (Verdict::Acted, choice.label.clone(), nodes.clone()),
        };
        let is_stale = question.read_at.is_some_and(|at| at + self.cluster.settings.evidence_max_age < record.now);
        if verdict == Verdict::Acted && is_stale {
            return Ok(self.run.wake_by(db, record.now).await?);
        }
        let chosen = choice.as_ref().map(|choice| choice.id.clone());
        let new =
            policies::Decision { policy: self.policy.name.clone(), is_shadow, verdict, choice: chosen, said, nodes };
        if earlier.as_ref() == Some(&new) {
            return Ok(());
        }
        // A worker may have stored a new reading of the question since the run was read.
        self.incident = Incident::lock(db, self.incident.id).await?;
        if Run::get(db, self.run.id).await?.epoch != self.run.epoch
            || self.incident.owner.is_some()
            || self.incident.is_resolved()
        {
            return Ok(());
        }
        let by = Actor { name: Policy::byline(&self.policy.name), role: Role::Operator };
        match (verdict, &choice) {
            _ if is_shadow => {
                let would = if verdict == Verdict::Acted { "would have chosen" } else { "would have called a person" };
                self.run
                    .tell(db, &by.name, format!("In shadow mode, so it has sent nothing. It {would}: {}", new.said))
                    .await?;
            }
            (Verdict::Acted, Some(choice)) => {
                if !self.answer(db, (record, &question), choice, &by).await? {
                    return Ok(());
                }
            }
            _ => {
                self.run.tell(db, &by.name, format!("Left this to a person. {}", new.said)).await?;
                if verdict == Verdict::Held || earlier.is_none_or(|earlier| earlier.is_shadow) {
                    let text = format!(
                        "{} waits for a person, and not for the {}. {}",
                        hostlist::fold(&new.nodes),
                        by.name,
                        new.said
                    );
                    notice::add_for_step(db, record.id, notice::Kind::Stopped, &text).await?;
                }
                if verdict == Verdict::Held {
                    self.keep_out(db, &new.nodes, &by).await?;
                }
            }
        }
        Ok(policies::record(db, self.run.id, &new).await?)
    }

    /// False if the question does not take the answer.
    async fn answer(
        &mut self,
        db: &mut PgConnection,
        (record, question): (&super::StepRecord, &Question),
        choice: &Choice,
        by: &Actor,
    ) -> Result<bool> {
        let grounds = question.recommendation.as_ref().map(|advice| &advice.grounds);
        let diagnosis = self.incident.suggested_cause.as_ref().or(grounds).filter(|_| self.incident.cause.is_none());
        let cause = diagnosis.map(|diagnosis| format!("{diagnosis} (The diagnosis, not confirmed by a person.)"));
        let decision =
            Decision { choice: choice.id.clone(), cause: Cause { cause, ..Cause::default() }, ..Decision::default() };
        let mut attempt = sqlx::Connection::begin(&mut *db).await?;
        match answer::accept(&mut attempt, self.cluster, &mut self.incident, (&self.run, record, record), by, &decision)
            .await
        {
            Ok(()) => attempt.commit().await?,
            Err(Error::Database(error)) => return Err(error.into()),
            Err(_) => return Ok(attempt.rollback().await.map(|()| false)?),
        }
        self.run.set_advance(db, Some(Advance::of_policy(self.policy, self.cluster, self.run.nodes()))).await?;
        Run::bring_forward(db, self.run.id).await?;
        Ok(true)
    }

    /// The question stays for a person, and the nodes must not go back by themselves meanwhile.
    async fn keep_out(&self, db: &mut PgConnection, nodes: &[String], by: &Actor) -> Result<()> {
        let book = self.engine.catalogue.book(&self.incident.scheduler, "drain")?;
        let params = Args::default().with("nodes", nodes).with("reason", "failed again after a repair");
        let run = start::insert(db, self.incident.id, None, &book, &params, &by.name).await?;
        Ok(Run::get(db, run)
            .await?
            .set_advance(db, Some(Advance::of_policy(self.policy, self.cluster, nodes.into())))
            .await?)
    }
}
