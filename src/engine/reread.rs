//! Repeats the reads that lead up to a question.
//!
//! The question stays up meanwhile, and all results are stored at once, in the steps' own rows. An answer that comes
//! first raises the run's epoch, and so drops the reading.

use sqlx::PgConnection;

use super::{
    Run, RunStatus, StepRecord, StepStatus,
    line::Line,
    question::Question,
    tick::{Stop, Tick},
    watch::Watch,
};
use crate::{
    auth::SERVICE,
    cluster::{Args, Certainty, IncidentId, Outcome, Problem},
    error::Result,
    evidence::Reading,
    incident::Incident,
    runbook::{Action, Ask, OnFail, ReadingScript, expression},
};

impl Run {
    /// Where the unbroken row of reads begins that ends at the step at `end`.
    pub(super) fn reads_from(&self, records: &[StepRecord], end: i32) -> i32 {
        let is_repeatable = |record: &&StepRecord| match self.runbook().steps[record.position as usize].action() {
            _ if record.status == StepStatus::NotNeeded => true,
            // These note a state from before the work, to compare with afterwards.
            Action::Probe(name) => !name.starts_with("reboot."),
            // One that went through the gate has no results like a read's.
            Action::Script(_) => record.has_reading() || record.status == StepStatus::Skipped,
            _ => false,
        };
        let before = records.iter().rev().skip_while(|record| record.position >= end);
        before.take_while(is_repeatable).last().map_or(end, |first| first.position)
    }

    /// As `reads_from`, if the step at `end` asks for a decision and some read leads up to it.
    pub(super) fn rereadable_from(&self, records: &[StepRecord], end: i32) -> Option<i32> {
        let (steps, first) = (&self.runbook().steps, self.reads_from(records, end));
        let decides = steps.get(end as usize)?.ask.as_ref()?.decides();
        let reads =
            steps[first as usize..end as usize].iter().any(|step| step.probe.is_some() || step.script.is_some());
        (decides && reads).then_some(first)
    }
}

struct Reread {
    /// With the parameters that were read for.
    run: Run,
    /// All of the earlier steps, as they are afterwards.
    records: Vec<StepRecord>,
    /// Those that were repeated, by their place in `records`.
    repeated: Vec<(usize, Option<Reading>)>,
    end: End,
}

enum Repeated {
    NotNeeded,
    Read(Box<Reading>),
    MoreThanARead,
}

enum End {
    Question,
    /// The facts now call for the step at this position, which does more than read.
    Elsewhere(i32),
    Failed(i32, Problem, Option<Box<Reading>>),
}

impl Tick<'_> {
    /// For a question that waits.
    pub(super) async fn read_again(&self, ask: &Ask) -> Result<(), Stop> {
        let mut db = self.pool.acquire().await?;
        let incident = Incident::get(&mut db, self.run.incident_id).await?;
        let watch = Watch::of(&mut db, self.run.id).await?;
        let line = Line::of(&mut db, self.catalogue, &incident).await?;
        drop(db);
        let follows = self.run.leads() && self.run.reads_from(&self.earlier, self.run.position) == 0;
        let wanted = if follows { line.wanted(self.run) } else { Vec::new() };
        let Reread { run, records, repeated, end } = self.reread(self.run.about(&wanted)).await?;

        let (mut db, _) = self.run.tenure().begin(self.pool).await?;
        let old = Question::waiting(self.run, &self.record, &self.earlier);
        self.record.set(&mut db, StepStatus::Abandoned, Some(&old.outline().outcome()), None).await?;
        let fresh = match end {
            End::Failed(_, problem, reading) => {
                if let Some(reading) = reading {
                    reading.store(&mut db, incident.id).await?;
                }
                Err(problem)
            }
            End::Elsewhere(_) | End::Question => {
                run.store_params(&mut db).await?;
                Line::hand_to(&mut db, &run, &wanted).await?;
                store(&mut db, incident.id, &records, repeated).await?;
                let suggested = Incident::get(&mut db, incident.id).await?.suggested_cause;
                let tick = self.with(&run, self.record.clone(), records);
                let is_needed = expression::holds(self.step.when.as_deref(), &tick.scope);
                match (end, is_needed.and_then(|is_needed| Ok((is_needed, tick.question(ask, suggested.as_deref())?))))
                {
                    (End::Elsewhere(position), _) => return self.leave_for(db, watch, position).await,
                    (_, Ok((true, question))) => Ok(question),
                    _ => return self.leave_for(db, watch, self.run.position).await,
                }
            }
        };
        match fresh {
            Ok(_) => watch.note_reading(&mut db).await?,
            Err(_) => watch.note_failure(&mut db).await?,
        }
        let mut question = fresh.unwrap_or_else(|problem| old.unread(problem));
        question.recovered = follows && wanted.is_empty();
        let record = self.run.begin_step(&mut db).await?;
        record.set(&mut db, StepStatus::Waiting, Some(&question.outcome()), None).await?;
        self.wait_for_answer(&mut db).await?;
        Ok(db.commit().await?)
    }

    async fn leave_for(
        &self,
        mut db: sqlx::Transaction<'_, sqlx::Postgres>,
        watch: Watch,
        position: i32,
    ) -> Result<(), Stop> {
        watch.note_reading(&mut db).await?;
        self.run.try_again_from(&mut db, position as usize).await?;
        Ok(db.commit().await?)
    }

    /// What a sweep has found while the reads were under way makes the next reading due.
    pub(super) async fn wait_for_answer(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        self.run.set(db, RunStatus::Waiting, None).await?;
        let due = Watch::of(db, self.run.id).await?.due();
        match due.filter(|_| self.run.rereadable_from(&self.earlier, self.run.position).is_some()) {
            Some(due) => self.run.wake_by(db, due).await,
            None => Ok(()),
        }
    }

    /// After an answer that covers only some nodes or jobs. Later steps work from the earlier ones' results, so
    /// those must be about the ticked ones alone. If the answer does not fit them, the question is put anew.
    pub(super) async fn read_for_ticked(&self, ask: &Ask) -> Result<(), Stop> {
        let Reread { run, records, repeated, end } = self.reread(self.run.clone()).await?;
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        store(&mut db, incident.id, &records, repeated).await?;
        let mut answer = self.record.outcome();
        let choice = ask.choose.iter().find(|choice| answer.data.get("choice").is_some_and(|id| *id == *choice.id));
        let fits = expression::holds(choice.and_then(|choice| choice.when.as_deref()), &run.scope(&records));
        // A row that was selected may belong to a node that was then unticked.
        let fresh = self.with(&run, self.record.clone(), records).question(ask, None).unwrap_or_default();
        let rows: std::collections::HashSet<_> = fresh.row_keys().collect();
        let mut selected = Args(answer.data.clone()).list("selected").unwrap_or_default();
        selected.retain(|key| rows.contains(key));
        let lacks_rows = selected.is_empty() && choice.is_some_and(|choice| choice.rows);
        answer.data.insert("selected".into(), selected.into());
        let again = match end {
            End::Question if fits == Ok(true) && !lacks_rows => None,
            End::Question => Some(self.run.position),
            End::Elsewhere(position) | End::Failed(position, ..) => Some(position),
        };
        let status = if again.is_some() { StepStatus::Failed } else { StepStatus::Done };
        self.record.set(&mut db, status, Some(&answer), self.record.ended_by.as_deref()).await?;
        match again {
            Some(position) => {
                run.tell(&mut db, SERVICE, "A fresh reading of the ticked ones does not bear the answer out.").await?;
                run.set_advance(&mut db, run.advance.as_ref().map(|advance| advance.void())).await?;
                run.try_again_from(&mut db, position as usize).await?
            }
            None => run.go_on(&mut db).await?,
        }
        Ok(db.commit().await?)
    }

    async fn reread(&self, run: Run) -> Result<Reread> {
        let first = self.run.reads_from(&self.earlier, self.run.position);
        let (mut records, mut repeated, mut end) = (self.earlier.clone(), Vec::new(), End::Question);
        for place in (0..records.len()).filter(|&place| self.earlier[place].position >= first) {
            let tick = self.with(&run, records[place].clone(), records[..place].to_vec());
            let (position, pauses) = (tick.record.position, tick.step.on_fail == OnFail::Pause);
            let (status, outcome, reading) = match tick.repeat().await {
                Ok(Repeated::MoreThanARead) => {
                    end = End::Elsewhere(position);
                    break;
                }
                Ok(Repeated::NotNeeded) => (StepStatus::NotNeeded, None, None),
                Ok(Repeated::Read(reading)) => {
                    let is_known = reading.outcome.certainty != Certainty::Unknown;
                    let status = if is_known { StepStatus::Done } else { StepStatus::Failed };
                    (status, Some(reading.outcome.clone()), Some(*reading))
                }
                Err(Stop::Problem(problem)) => (StepStatus::Failed, Some(Outcome::from(problem)), None),
                Err(Stop::Error(error)) => return Err(error),
            };
            if status == StepStatus::Failed && tick.record.status == StepStatus::Skipped {
                continue;
            }
            if status == StepStatus::Failed && pauses && !outcome.as_ref().is_some_and(|it| tick.passes_over(it)) {
                let what = format!("“{}” has failed: {}", tick.step.title, outcome.unwrap_or_default().summary);
                let problem = Problem::new(what, "Repair that, then look again.");
                end = End::Failed(position, problem, reading.map(Box::new));
                break;
            }
            records[place] = tick.record.repeated(status, outcome, self.record.now);
            repeated.push((place, reading));
        }
        Ok(Reread { run, records, repeated, end })
    }

    async fn repeat(&self) -> Result<Repeated, Stop> {
        let reading = match self.step.action() {
            _ if !expression::holds(self.step.when.as_deref(), &self.scope)? => return Ok(Repeated::NotNeeded),
            Action::Probe(name) => self.read(name).await?,
            Action::Script(script) => {
                let Some(probe) = ReadingScript::if_vouched(script, &self.cluster.settings.vouched) else {
                    return Ok(Repeated::MoreThanARead);
                };
                let args = script.arguments(self.run.runbook(), self.step, &self.run.params, &self.scope)?;
                self.read_in_batches(&probe, &args).await?
            }
            _ => return Ok(Repeated::MoreThanARead),
        };
        Ok(Repeated::Read(Box::new(reading)))
    }

    fn with<'b>(&'b self, run: &'b Run, record: StepRecord, earlier: Vec<StepRecord>) -> Tick<'b> {
        let (pool, cluster, catalogue) = (self.pool, self.cluster, self.catalogue);
        let step = &run.runbook().steps[record.position as usize];
        Tick { pool, cluster, catalogue, run, step, record, scope: run.scope(&earlier), earlier }
    }
}

async fn store(
    db: &mut PgConnection,
    incident: IncidentId,
    records: &[StepRecord],
    repeated: Vec<(usize, Option<Reading>)>,
) -> sqlx::Result<()> {
    for (place, reading) in repeated {
        let reading = match reading {
            Some(reading) => Some(reading.store(db, incident).await?),
            None => None,
        };
        records[place].store_repeated(db, reading).await?;
    }
    Ok(())
}
