//! What people do to runs. Pages and the API both come through here.

use sqlx::PgConnection;

use super::{
    Decision, Engine, Run, RunStatus, StepRecord, StepStatus, Watch, answer, back, line::Line, paperwork, run::runs,
    watch::Unsent,
};
use crate::{
    auth::{Actor, accounts},
    cluster::{Effect, IncidentId, Outcome, RunId, StepId},
    error::{Error, Result},
    fleet::Cluster,
    gate::{
        ChangeRecord,
        approval::{self, Approval},
        people::{self, Confirmation, Judgement},
    },
    incident::{
        Incident, locks,
        timeline::{self, Kind, NewEntry},
    },
    input,
};

pub enum StepAction<'a> {
    Answer(&'a Decision),
    Confirm(&'a Confirmation),
    Approve(&'a Approval),
    /// Turns down a plan that waits for approval, with a reason.
    Refuse(&'a str),
    /// For a change that was run by hand, or whose outcome is unknown.
    ReadBack,
    /// For a site's script that has no read-back.
    Judge(&'a Judgement),
    /// Tries a failed step again, or makes a waiting plan afresh.
    Retry,
    Skip(&'a str),
    /// Reads a question's facts again. It keeps these fields of its form for the person who asks.
    LookAgain(Option<Vec<(String, String)>>),
    /// From a failed step or a waiting plan to the question before it.
    GoBack,
}

impl Engine {
    /// `step` names one try of a step, so a form that is sent twice finds it closed. A question that has been read
    /// again is still known by its earlier tries. Returns the run.
    pub async fn act_on_step(
        &self,
        incident: IncidentId,
        step: StepId,
        action: StepAction<'_>,
        by: &Actor,
    ) -> Result<RunId> {
        let mut db = self.pool.begin().await?;
        let cluster = self.fleet.get(&Incident::get(&mut db, incident).await?.cluster)?;
        locks::take_turn(&mut db, &cluster.name).await?;
        let mut incident = Incident::lock(&mut db, incident).await?;
        let (mut run, record, named) = open_step(&mut db, incident.id, step).await?;
        crate::notice::answer(&mut db, incident.id, Some(run.id)).await?;
        let fault = incident.fault;
        match (action, record.status) {
            (StepAction::Answer(typed), StepStatus::Waiting) => {
                answer::accept(&mut db, cluster, &mut incident, (&run, &record, &named), by, typed).await?;
            }
            (StepAction::LookAgain(fields), StepStatus::Waiting) => {
                if run.rereadable_from(&run.steps(&mut db).await?, run.position).is_none() {
                    return Err(Error::conflict(
                        "No reads lead up to this step, so there is nothing to look at again.",
                    ));
                }
                let unsent = fields.map(|fields| Unsent { by: by.name.clone(), fields });
                Watch::of(&mut db, run.id).await?.note_look(&mut db, unsent).await?;
                // A reading that is under way may be older than what the person has just mended.
                run.set(&mut db, RunStatus::Waiting, Some(std::time::Duration::ZERO)).await?;
            }
            (StepAction::GoBack, _) => {
                run = back::go_back(&mut db, &self.catalogue, &incident, (&run, &record), by).await?;
            }
            (StepAction::Confirm(typed), _) => {
                people::confirm(&mut db, cluster, &mut incident, step, by, typed).await?;
                match approval::is_awaited(&mut db, step).await? {
                    true => set_waiting(&mut db, &run, &record).await?,
                    false => set_going(&mut db, &run, &record).await?,
                }
            }
            (StepAction::Approve(typed), _) => {
                approval::approve(&mut db, step, by, typed).await?;
                set_going(&mut db, &run, &record).await?;
            }
            (StepAction::Refuse(reason), _) => {
                approval::refuse(&mut db, step, by, reason).await?;
                set_waiting(&mut db, &run, &record).await?;
            }
            (StepAction::ReadBack, _) => {
                let is_judged = run.current_step().is_some_and(|step| step.is_judged(&cluster.settings.vouched));
                people::read_back(&mut db, step, by, is_judged).await?;
                set_going(&mut db, &run, &record).await?;
            }
            (StepAction::Judge(typed), _) => {
                if !run.current_step().is_some_and(|step| step.is_judged(&cluster.settings.vouched)) {
                    return Err(Error::conflict("This step has a read-back, and only that can say whether it worked."));
                }
                people::judge(&mut db, step, by, typed).await?;
                set_going(&mut db, &run, &record).await?;
            }
            (StepAction::Retry, _) => retry(&mut db, &run, &record, by).await?,
            (StepAction::Skip(reason), _) => skip(&mut db, cluster, &run, &record, by, reason).await?,
            (StepAction::Answer(_) | StepAction::LookAgain(_), _) => return Err(moved_on()),
        }
        if incident.fault != fault {
            paperwork::heed_fault(&mut db, &incident).await?;
        }
        Run::bring_forward(&mut db, run.id).await?;
        incident.adopt(&mut db, by).await?;
        db.commit().await?;
        Ok(run.id)
    }

    pub async fn hand_over(&self, incident: IncidentId, run: RunId, to: &str, by: &Actor) -> Result<()> {
        let mut db = self.pool.begin().await?;
        let run = unfinished_run(&mut db, incident, run).await?;
        let to = accounts::colleague(&mut db, to).await?;
        sqlx::query!("UPDATE runs SET assignee = $2 WHERE id = $1", run.id.0, to).execute(&mut *db).await?;
        Incident::hand_to(&mut db, incident, &to).await?;
        let summary = format!("Handed “{}” to {to}", run.runbook().title);
        timeline::add(&mut db, incident, NewEntry::new(&by.name, Kind::Run, summary)).await?;
        Ok(db.commit().await?)
    }

    /// Ends the run with those above and below it. It undoes nothing.
    pub async fn abandon(&self, incident: IncidentId, run: RunId, reason: &str, by: &Actor) -> Result<()> {
        let mut db = self.pool.begin().await?;
        let run = unfinished_run(&mut db, incident, run).await?.top(&mut db).await?;
        let own = Incident::get(&mut db, incident).await?;
        let next = self.catalogue.after_abandoning(&own.scheduler, &run.runbook().id);
        let params = crate::cluster::Args::default().with("nodes", run.nodes());
        abandon_tree(&mut db, run.clone(), by, Some(&input::text("reason", reason)?)).await?;
        for book in next {
            super::start::insert(&mut db, incident, None, &book, &params, &by.name).await?;
        }
        Line::call_next(&mut db, &own, &run).await?;
        Ok(db.commit().await?)
    }
}

fn moved_on() -> Error {
    Error::conflict("The run has moved on since this page was shown. Nothing was done twice.")
}

pub(super) async fn unfinished_run(db: &mut PgConnection, incident: IncidentId, run: RunId) -> Result<Run> {
    Incident::lock(db, incident).await?;
    match Run::get(db, run).await? {
        run if run.incident_id != incident => Err(Error::NotFound("run")),
        run if run.ended_at.is_some() => Err(Error::conflict("This run has already ended.")),
        run => Ok(run),
    }
}

/// The run, the try at which it stands, and the try that was named.
async fn open_step(db: &mut PgConnection, incident: IncidentId, step: StepId) -> Result<(Run, StepRecord, StepRecord)> {
    let query = runs!(
        "SELECT" * "FROM runs JOIN steps ON run_id = runs.id WHERE steps.id = $1 AND incident_id = $2",
        step.0,
        incident.0,
    );
    let run: Run = query.fetch_optional(&mut *db).await?.ok_or(Error::NotFound("step"))?;
    let current = run.steps(db).await?.pop().filter(|last| last.position == run.position);
    let record = current.filter(|_| run.ended_at.is_none()).ok_or_else(moved_on)?;
    let is_question = record.status == StepStatus::Waiting && run.current_step().is_some_and(|own| own.ask.is_some());
    let named = match record.id == step {
        true => record.clone(),
        false => record.earlier_version(db, step).await?.filter(|_| is_question).ok_or_else(moved_on)?,
    };
    Ok((run, record, named))
}

async fn set_going(db: &mut PgConnection, run: &Run, record: &StepRecord) -> sqlx::Result<()> {
    record.set(db, StepStatus::Running, None, None).await?;
    run.wake(db).await
}

async fn set_waiting(db: &mut PgConnection, run: &Run, record: &StepRecord) -> sqlx::Result<()> {
    record.set(db, StepStatus::Waiting, None, None).await?;
    run.set(db, RunStatus::Waiting, None).await
}

async fn retry(db: &mut PgConnection, run: &Run, record: &StepRecord, by: &Actor) -> Result<()> {
    match record.status {
        StepStatus::Waiting => {
            people::replan(db, record.id).await?;
            Ok(set_going(db, run, record).await?)
        }
        StepStatus::Failed => {
            let from = run.current_step().and_then(|step| step.retry_from.as_ref());
            let earlier = run.runbook().steps.iter().position(|step| Some(&step.id) == from);
            run.try_again_from(db, earlier.unwrap_or(run.position as usize)).await?;
            let summary = format!("Tried again: {}", title(run));
            Ok(timeline::add(db, run.incident_id, NewEntry::new(&by.name, Kind::Run, summary)).await?)
        }
        _ => Err(moved_on()),
    }
}

async fn skip(
    db: &mut PgConnection,
    cluster: &Cluster,
    run: &Run,
    record: &StepRecord,
    by: &Actor,
    reason: &str,
) -> Result<()> {
    let step = run.current_step().ok_or_else(moved_on)?;
    let planned = ChangeRecord::of_step(db, record.id).await?.is_some();
    if planned || run.book.effect_of(step, cluster.scheduler, &cluster.settings.vouched) != Effect::Read {
        return Err(Error::conflict(
            "A step that changes the cluster cannot be skipped. Confirm it, or abandon the run.",
        ));
    }
    if step.required {
        return Err(Error::conflict("What follows is not safe without this step. Finish it, or abandon the run."));
    }
    // The confirmation in advance was given for the runbook as it is written.
    run.set_advance(db, run.advance.as_ref().map(|advance| advance.void())).await?;
    let outcome = Outcome { summary: format!("Skipped: {}", input::text("reason", reason)?), ..record.outcome() };
    for child in unfinished_children(db, run.id).await? {
        abandon_tree(db, child, by, None).await?;
    }
    // The reading's own tables are not copied, so that a purge of it leaves nothing behind.
    let outcome = Outcome { blocks: Vec::new(), ..outcome };
    record.set(db, StepStatus::Skipped, Some(&outcome), Some(&by.name)).await?;
    run.go_on(db).await?;
    Ok(run.tell(db, &by.name, format!("{}: {}", title(run), outcome.summary)).await?)
}

fn title(run: &Run) -> &str {
    run.current_step().map_or("", |step| &step.title)
}

pub(super) async fn unfinished_children(db: &mut PgConnection, run: RunId) -> sqlx::Result<Vec<Run>> {
    let query = runs!(
        "SELECT" * "FROM runs JOIN steps ON steps.id = parent_step_id WHERE run_id = $1 AND runs.ended_at IS NULL",
        run.0,
    );
    query.fetch_all(db).await
}

/// Without a reason, it refuses while a change has no outcome.
pub(super) async fn abandon_tree(db: &mut PgConnection, top: Run, by: &Actor, reason: Option<&str>) -> Result<()> {
    let mut pending = vec![top];
    while let Some(run) = pending.pop() {
        pending.extend(unfinished_children(db, run.id).await?);
        if let Some(record) = run.steps(db).await?.pop().filter(|last| last.ended_at.is_none()) {
            people::dismiss(db, record.id, by, reason).await?;
            record.set(db, StepStatus::Abandoned, None, Some(&by.name)).await?;
        }
        run.set(db, RunStatus::Abandoned, None).await?;
        crate::notice::answer(db, run.incident_id, Some(run.id)).await?;
        let summary =
            format!("Abandoned “{}”{}", run.runbook().title, reason.map(|why| format!(": {why}")).unwrap_or_default());
        timeline::add(db, run.incident_id, NewEntry::new(&by.name, Kind::Run, summary)).await?;
    }
    Ok(())
}
