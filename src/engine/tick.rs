//! One piece of work on a claimed run. It ends by saying when the run is next due.

use std::time::Duration;

use sqlx::{PgConnection, PgPool};

use super::{Engine, Run, RunStatus, StepRecord, StepStatus, line::Line};
use crate::{
    auth::SERVICE,
    cluster::{Args, Certainty, Change, Outcome, Problem, hostlist, words},
    error::{Error, Result},
    evidence::Reading,
    fleet::Cluster,
    gate::{ChangeRecord, Passage, Verdict, approval},
    incident::Incident,
    notice, register,
    runbook::{
        self, Action, Ask, Catalogue, ChangingScript, Ending, OnFail, ReadingScript, Script, Step, Wait,
        expression::{self, Scope},
    },
};

pub(super) enum Next {
    /// `None` keeps what the step already shows.
    Done(Option<Outcome>),
    Failed(Option<Outcome>),
    /// It has failed, and the run goes on whatever `on_fail` says.
    PassedOver,
    NotNeeded,
    /// A person has chosen to leave it undone.
    Declined(Outcome),
    Person(Option<Outcome>),
    Later(Duration),
    /// A child that ends wakes its parent.
    Children,
    End(Ending),
}

impl From<Verdict> for Next {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::NeedsPerson => Self::Person(None),
            Verdict::AskAgainIn(pause) => Self::Later(pause),
            Verdict::Succeeded(outcome) => Self::Done(Some(outcome)),
            Verdict::Declined(outcome) => Self::Declined(outcome),
            Verdict::Failed(outcome) => Self::Failed(Some(outcome)),
        }
    }
}

pub(super) enum Stop {
    /// The step fails.
    Problem(Problem),
    /// The tick is dropped, and made again when its lease has run out.
    Error(Error),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(super) struct Tick<'a> {
    pub pool: &'a PgPool,
    pub cluster: &'a Cluster,
    pub catalogue: &'a Catalogue,
    pub run: &'a Run,
    pub step: &'a Step,
    pub record: StepRecord,
    pub earlier: Vec<StepRecord>,
    pub scope: Scope,
}

pub async fn tick(engine: &Engine, cluster: &Cluster, run: &Run) -> Result<()> {
    let Engine { pool, catalogue, .. } = engine;
    let (mut db, incident) = run.tenure().begin(pool).await?;
    let Some(step) = run.current_step() else {
        finish(&mut db, run, Ending::Succeeded).await?;
        Line::call_next(&mut db, &incident, run).await?;
        return Ok(db.commit().await?);
    };
    let mut earlier = run.steps(&mut db).await?;
    let record = match earlier.pop_if(|last| last.position == run.position) {
        Some(record) => record,
        None => run.begin_step(&mut db).await?,
    };
    db.commit().await?;
    let tick = Tick { pool, cluster, catalogue, run, step, record, scope: run.scope(&earlier), earlier };
    match tick.work().await {
        Ok(()) => Ok(()),
        Err(Stop::Problem(problem)) => {
            let verdict = run.tenure().strand(pool, tick.record.id, problem).await?;
            tick.conclude(verdict.into(), None).await
        }
        Err(Stop::Error(error)) => Err(error),
    }
}

impl Tick<'_> {
    async fn work(&self) -> Result<(), Stop> {
        let action = self.step.action();
        let (next, reading) = match action {
            Action::Draft(_) | Action::FollowUp(_) | Action::Notify(_) => return self.do_paperwork().await,
            Action::Ask(ask) if self.record.status == StepStatus::Waiting => return self.read_again(ask).await,
            Action::Ask(ask) if self.record.ended_by.is_some() => return self.read_for_ticked(ask).await,
            _ if !expression::holds(self.step.when.as_deref(), &self.scope)? => (Next::NotNeeded, None),
            Action::Probe(name) => self.after(self.read(name).await?),
            Action::Script(script) => self.script(script).await?,
            Action::Wait(wait) => self.wait(wait).await?,
            Action::Ask(ask) => (self.ask(ask).await?, None),
            Action::Act(name) => (self.act(name).await?, None),
            Action::Undo(step) => (self.undo(step).await?, None),
            Action::Run(runbook) if self.step.max_failures.is_some() => return self.roll(runbook).await,
            Action::Run(runbook) => return self.tend_children(runbook).await,
            Action::End(ending) => (Next::End(ending), None),
        };
        Ok(self.conclude(next, reading).await?)
    }

    async fn ask(&self, ask: &Ask) -> Result<Next, Stop> {
        if let Some(choice) = ask.consent().filter(|_| self.run.advance.as_ref().is_some_and(|own| own.is_a_policys()))
        {
            let outcome = Outcome::found("A policy confirms the steps, as far as it may.");
            return Ok(Next::Done(Some(outcome.giving(serde_json::json!({"choice": choice.id})))));
        }
        let incident = Incident::get(&mut *self.pool.acquire().await?, self.run.incident_id).await?;
        Ok(Next::Person(Some(self.question(ask, incident.suggested_cause.as_deref())?.outcome())))
    }

    pub(super) async fn read(&self, name: &str) -> Result<Reading, Stop> {
        let probe = runbook::probe(self.cluster.scheduler, name)?;
        let args = expression::arguments(self.step, probe.params().iter().copied(), &self.scope)?;
        Ok(self.read_in_batches(probe, &args).await?)
    }

    fn after(&self, reading: Reading) -> (Next, Option<Reading>) {
        let next = match reading.outcome.certainty {
            Certainty::Unknown if self.passes_over(&reading.outcome) => Next::PassedOver,
            Certainty::Unknown => Next::Failed(None),
            Certainty::Found | Certainty::None => Next::Done(None),
        };
        (next, Some(reading))
    }

    /// A person could only skip such a step, and would have to in every incident.
    pub(super) fn passes_over(&self, outcome: &Outcome) -> bool {
        outcome.needs_root() && !self.step.required && !self.cluster.settings.allow_changes
    }

    async fn wait(&self, wait: &Wait) -> Result<(Next, Option<Reading>), Stop> {
        let mut reading = self.read(&wait.probe).await?;
        let mut scope = self.scope.clone();
        scope.insert("result".into(), reading.outcome.data.clone().into());
        let is_known = reading.outcome.certainty != Certainty::Unknown;
        if is_known && wait.fail_if.is_some() && expression::holds(wait.fail_if.as_deref(), &scope)? {
            let next = "Waiting longer would not help. Find out why, then try again.";
            reading.outcome.doubt(Problem::new(reading.outcome.summary.clone(), next));
            return Ok((Next::Failed(None), Some(reading)));
        }
        if is_known && expression::holds(Some(&wait.until), &scope)? {
            if wait.probe == "scheduler.emptied" && self.is_held_back().await? {
                return Ok((Next::Later(Duration::from_secs(5)), None));
            }
            return Ok((Next::Done(None), Some(reading)));
        }
        if reading.outcome.needs_root() {
            return Ok((Next::Failed(None), Some(reading)));
        }
        let waited = self.record.now - self.record.started_at;
        if waited.to_std().unwrap_or_default() >= wait.deadline {
            let what = format!("This has still not happened after {}.", words::span(waited));
            reading.outcome.doubt(Problem::new(what, "Find out why. Then try again to wait as long once more."));
            return Ok((Next::Failed(None), Some(reading)));
        }
        // A wait of days must not fill the record with equal answers.
        let news = reading.outcome.summary != self.record.outcome().summary;
        let pause = Duration::from_secs((waited.num_seconds() / 10).clamp(1, 60).unsigned_abs());
        Ok((Next::Later(pause), news.then_some(reading)))
    }

    async fn act(&self, name: &str) -> Result<Next, Stop> {
        let change = runbook::change(self.cluster.scheduler, name)?;
        let args = expression::arguments(self.step, change.params().iter().copied(), &self.scope)?;
        let mut undoes = Vec::new();
        if let Some(entry) = self.run.undoes() {
            undoes.push(register::get(&mut *self.pool.acquire().await?, entry).await?);
        }
        self.pass_gate(change, &args, &undoes).await
    }

    /// Vouching is looked up at each tick. Once a step has a plan, though, only the gate may settle it.
    async fn script(&self, script: &Script) -> Result<(Next, Option<Reading>), Stop> {
        let vouched = &self.cluster.settings.vouched;
        let args = script.arguments(self.run.runbook(), self.step, &self.run.params, &self.scope)?;
        let planned = ChangeRecord::of_step(&mut *self.pool.acquire().await?, self.record.id).await?.is_some();
        match ReadingScript::if_vouched(script, vouched).filter(|_| !planned) {
            Some(probe) => Ok(self.after(self.read_in_batches(&probe, &args).await?)),
            None => Ok((
                self.pass_gate(&ChangingScript { script, title: &self.step.title, vouched }, &args, &[]).await?,
                None,
            )),
        }
    }

    async fn undo(&self, step: &str) -> Result<Next, Stop> {
        let mut db = self.pool.acquire().await?;
        let position = self.run.runbook().steps.iter().position(|other| other.id == step).unwrap_or_default();
        let entries = register::made_at_step(&mut db, self.run.id, position as i32).await?;
        let in_force = entries.iter().filter(|entry| entry.closed_at.is_none());
        let (operation, args) = match (ChangeRecord::of_step(&mut db, self.record.id).await?, in_force.clone().next()) {
            (Some(change), _) => (change.operation, change.args.0),
            (None, Some(first)) => (first.undo.clone(), register::undo_args(in_force)),
            (None, None) => {
                return Ok(Next::Done(Some(Outcome::none("That step left nothing in force, so nothing was undone."))));
            }
        };
        drop(db);
        self.pass_gate(runbook::change(self.cluster.scheduler, &operation)?, &args, &entries).await
    }

    async fn pass_gate(&self, change: &dyn Change, args: &Args, undoes: &[register::Entry]) -> Result<Next, Stop> {
        let passage = Passage {
            pool: self.pool,
            cluster: self.cluster,
            tenure: self.run.tenure(),
            step: self.record.id,
            change,
            args,
            advance: self.run.advance.as_deref(),
            undoes,
            warnings: &self.skipped_since_last_change(),
        };
        Ok(passage.advance().await?.into())
    }

    /// A skipped step may have been what made the next change safe.
    fn skipped_since_last_change(&self) -> Vec<String> {
        let since =
            self.earlier.iter().rev().take_while(|record| record.outcome().data.get("sent") != Some(&true.into()));
        let sentence = |record: &StepRecord| {
            let title = &self.run.runbook().steps[record.position as usize].title;
            let why = match record.status {
                StepStatus::Skipped => format!("{} skipped “{title}”", record.ended_by.as_ref()?),
                StepStatus::Failed if record.outcome().needs_root() => {
                    format!("“{title}” needs root, and was left out")
                }
                _ => return None,
            };
            Some(format!("{why}. Make sure that this is safe without it."))
        };
        since.filter_map(sentence).collect()
    }

    async fn conclude(&self, next: Next, reading: Option<Reading>) -> Result<()> {
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        if let Some(reading) = reading {
            let reading = reading.store(&mut db, incident.id).await?;
            self.record.show_reading(&mut db, reading).await?;
        }
        let ends = matches!(next, Next::End(_));
        self.apply(&mut db, next).await?;
        if ends {
            Line::call_next(&mut db, &incident, self.run).await?;
        }
        db.commit().await?;
        tracing::debug!(run = self.run.id.0, step = self.step.id, "stored a step");
        Ok(())
    }

    pub(super) async fn apply(&self, db: &mut PgConnection, next: Next) -> sqlx::Result<()> {
        let (status, outcome) = match &next {
            Next::Done(outcome) => (StepStatus::Done, outcome.as_ref()),
            Next::Failed(outcome) => (StepStatus::Failed, outcome.as_ref()),
            Next::PassedOver => (StepStatus::Failed, None),
            Next::Person(outcome) => (StepStatus::Waiting, outcome.as_ref()),
            Next::NotNeeded => (StepStatus::NotNeeded, None),
            Next::Declined(outcome) => (StepStatus::Skipped, Some(outcome)),
            Next::Later(_) | Next::Children => (StepStatus::Running, None),
            Next::End(Ending::Succeeded) => (StepStatus::Done, None),
            Next::End(Ending::Failed) => (StepStatus::Failed, None),
        };
        self.record.set(db, status, outcome, None).await?;
        let pauses = matches!(next, Next::Failed(_)) && self.step.on_fail == OnFail::Pause;
        // A wanted approval has a notice of its own.
        let asks = matches!(next, Next::Person(_)) && !approval::is_awaited(db, self.record.id).await?;
        if asks && self.run.is_unwatched() {
            let text = format!("{}: “{}” waits for you.", hostlist::fold(self.run.nodes()), self.step.title);
            notice::add_for_step(db, self.record.id, notice::Kind::Stopped, &text).await?;
        }
        // The sweep tells the failure, with the state in which it has left the nodes.
        if pauses && self.run.is_unwatched() {
            crate::inventory::ask_for_sweep(db, &self.cluster.name).await?;
        }
        match next {
            _ if pauses => self.run.set(db, RunStatus::Paused, None).await,
            Next::Done(_) | Next::Failed(_) | Next::PassedOver | Next::NotNeeded | Next::Declined(_) => {
                self.run.go_on(db).await
            }
            Next::Person(_) if self.step.ask.is_some() => self.wait_for_answer(db).await,
            Next::Person(_) => self.run.set(db, RunStatus::Waiting, None).await,
            Next::Later(pause) => self.run.set(db, RunStatus::Active, Some(pause)).await,
            Next::Children => self.run.set(db, RunStatus::Active, None).await,
            Next::End(ending) => finish(db, self.run, ending).await,
        }
    }
}

async fn finish(db: &mut PgConnection, run: &Run, ending: Ending) -> sqlx::Result<()> {
    let (status, word) = match ending {
        Ending::Succeeded => (RunStatus::Succeeded, "Finished"),
        Ending::Failed => (RunStatus::Failed, "Failed:"),
    };
    run.set(db, status, None).await?;
    if run.parent_step_id.is_none() {
        crate::inventory::ask_for_sweep_after_changes(db, run.incident_id).await?;
    }
    // Raising the epoch drops a tick of the parent that has not seen this end.
    let wake_parent = sqlx::query!(
        "UPDATE runs SET wake_at = now(), lease_until = NULL, epoch = epoch + 1
         WHERE id = (SELECT run_id FROM steps WHERE id = $1 AND status = 'running')",
        run.parent_step_id as _,
    );
    wake_parent.execute(&mut *db).await?;
    run.tell(db, SERVICE, format!("{word} “{}”", run.runbook().title)).await
}
