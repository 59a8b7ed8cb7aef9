//! What a sweep means for an incident's runs: a question to start or to read again, or a plan that has lost its point.

use chrono::NaiveDate;
use sqlx::PgConnection;

use super::{
    Engine, Run, RunStatus,
    line::{self, Line, Present},
    premise::Lapsed,
    start,
    watch::{Digest, Sight, Watch},
};
use crate::{
    auth::{Actor, Role, SERVICE},
    cluster::{Survey, Time},
    error::Result,
    gate::ChangeRecord,
    incident::Incident,
    runbook::{Book, ParamKind},
};

enum Task {
    Start(Book, Vec<Present>),
    Note(Box<Watch>),
    ReadAgain(Run, Time),
    /// A run that has failed before its question begins anew, for those that are in trouble now.
    BeginAnew(Run, Vec<Present>),
    Silence(NaiveDate),
}

impl Engine {
    /// The caller holds the cluster's turn, and has stored the sweep's nodes and episodes.
    pub async fn heed_sweep(&self, db: &mut PgConnection, cluster: &str, survey: &Survey, began: Time) -> Result<()> {
        let incidents = Incident::unresolved(db, cluster).await?;
        if incidents.is_empty() {
            return Ok(());
        }
        let sight = Sight::new(survey, began);
        for incident in incidents {
            // The lock tells every open page of a change, so it is taken only when there is one.
            if self.tasks(db, &incident, &sight).await?.1.is_empty() {
                continue;
            }
            let incident = Incident::lock(db, incident.id).await?;
            let (line, tasks) = self.tasks(db, &incident, &sight).await?;
            for task in tasks.into_iter().filter(|_| !incident.is_resolved()) {
                carry_out(db, &incident, &line, &sight, task).await?;
            }
        }
        Ok(())
    }

    async fn tasks(&self, db: &mut PgConnection, incident: &Incident, sight: &Sight<'_>) -> Result<(Line, Vec<Task>)> {
        let line = Line::of(db, &self.catalogue, incident).await?;
        let mut tasks = Vec::from_iter(line.all_left_until().map(Task::Silence));
        for (id, waiting) in line.unattended() {
            let book = self.catalogue.book(&incident.scheduler, id)?;
            let those = line::fitting(book.runbook(), waiting);
            tasks.push(Task::Start(book, those));
        }
        for run in &line.runs {
            tasks.extend(tasks_for_run(db, incident, &line, run, sight).await?);
        }
        Ok((line, tasks))
    }
}

async fn tasks_for_run(
    db: &mut PgConnection,
    incident: &Incident,
    line: &Line,
    run: &Run,
    sight: &Sight<'_>,
) -> Result<Vec<Task>> {
    let mut ahead = run.runbook().steps.iter().skip(run.position as usize);
    let will_ask = ahead.any(|step| step.ask.as_ref().is_some_and(|ask| ask.decides()));
    if !will_ask && run.status != RunStatus::Waiting {
        return Ok(Vec::new());
    }
    let (mut watch, records) = (Watch::of(db, run.id).await?, run.steps(db).await?);
    let has_only_read = run.reads_from(&records, run.position) == 0;
    let wanted = if run.leads() && has_only_read { line.wanted(run) } else { Vec::new() };
    let before = watch.notes.clone();
    if will_ask {
        watch.notes.seen = Some(digest(sight, &run.about(&wanted), &wanted));
    }
    let current = records.last().filter(|record| record.position == run.position);
    let change = match current.filter(|_| run.status != RunStatus::Active) {
        Some(record) => ChangeRecord::of_step(db, record.id).await?,
        None => None,
    };
    // A sweep that began before the step did may have seen the node from before its drain.
    let is_later = current.is_some_and(|record| record.started_at < sight.began);
    let lapsed = change.as_ref().filter(|_| is_later).and_then(|change| Lapsed::find(sight, incident, change));
    let has_lapsed = !Lapsed::says_the_same(lapsed.as_ref(), before.lapsed.as_ref());
    if has_lapsed {
        watch.notes.lapsed = lapsed;
    }

    let next = watch.due().and_then(|due| match run.status {
        RunStatus::Waiting if run.rereadable_from(&records, run.position).is_some() => {
            run.wake_at.is_none_or(|at| at > due).then(|| Task::ReadAgain(run.clone(), due))
        }
        RunStatus::Paused if change.is_none() && run.current_step().is_some_and(|step| step.run.is_none()) => {
            let has_others = run.about(&wanted).params != run.params;
            (has_others && due <= chrono::Utc::now()).then(|| Task::BeginAnew(run.clone(), wanted))
        }
        _ => None,
    });
    let note = (has_lapsed || watch.notes.seen != before.seen).then(|| Task::Note(Box::new(watch)));
    Ok(note.into_iter().chain(next).collect())
}

fn digest(sight: &Sight<'_>, run: &Run, those: &[Present]) -> Digest {
    let jobs = run.runbook().values(&run.params, [ParamKind::Job, ParamKind::Jobs]);
    sight.digest(&run.nodes(), &jobs, Vec::from_iter(those.iter().map(|one| one.episode)))
}

async fn carry_out(
    db: &mut PgConnection,
    incident: &Incident,
    line: &Line,
    sight: &Sight<'_>,
    task: Task,
) -> Result<()> {
    match task {
        Task::Start(book, those) => {
            let params = line::params_about(book.runbook(), &those);
            let run = start::insert(db, incident.id, None, &book, &params, SERVICE).await?;
            let run = Run::get(db, run).await?;
            Line::hand_to(db, &run, &those).await?;
            Watch::new(run.id, Some(digest(sight, &run, &those))).store(db).await?;
        }
        Task::Note(watch) => watch.store(db).await?,
        Task::ReadAgain(run, due) => run.wake_by(db, due).await?,
        Task::BeginAnew(run, those) => {
            run.about(&those).store_params(db).await?;
            Line::hand_to(db, &run, &those).await?;
            Watch::of(db, run.id).await?.note_reading(db).await?;
            run.try_again_from(db, 0).await?;
        }
        Task::Silence(until) => {
            line.silence(db, incident, until, &Actor { name: SERVICE.into(), role: Role::Operator }).await?
        }
    }
    Ok(())
}
