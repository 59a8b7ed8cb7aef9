//! Going back to a question that was answered, from a step that has failed or a plan that waits.

use sqlx::PgConnection;

use super::{Run, StepRecord, StepStatus, control, line::Line, watch::Watch};
use crate::{
    auth::Actor,
    error::{Error, Result},
    gate::{ChangeRecord, people},
    incident::{
        Incident,
        timeline::{self, Kind, NewEntry},
    },
    runbook::Catalogue,
};

/// The latest decision of a run, or else of the nearest run above it.
pub struct WayBack {
    run: Run,
    answered: StepRecord,
    first_read: i32,
}

impl WayBack {
    /// `record` is the step at which `run` stands.
    pub async fn find(db: &mut PgConnection, run: &Run, record: &StepRecord) -> sqlx::Result<Option<Self>> {
        let is_stopped = match record.status {
            StepStatus::Failed => true,
            StepStatus::Waiting => ChangeRecord::of_step(db, record.id).await?.is_some_and(|own| own.awaits_consent()),
            _ => false,
        };
        let mut next = (is_stopped && run.ended_at.is_none() && record.position == run.position).then(|| run.clone());
        while let Some(run) = next {
            let records = run.steps(db).await?;
            let mut done = records.iter().rev().filter(|record| record.status == StepStatus::Done);
            if let Some((answered, first_read)) =
                done.find_map(|record| Some((record.clone(), run.rereadable_from(&records, record.position)?)))
            {
                return Ok(Some(Self { run, answered, first_read }));
            }
            next = run.parent(db).await?;
        }
        Ok(None)
    }

    pub fn title(&self) -> &str {
        &self.run.runbook().steps[self.answered.position as usize].title
    }
}

/// Only the reads before the question are repeated. Any change after it needs a new confirmation.
pub(super) async fn go_back(
    db: &mut PgConnection,
    catalogue: &Catalogue,
    incident: &Incident,
    (run, record): (&Run, &StepRecord),
    by: &Actor,
) -> Result<Run> {
    let no_way = || Error::conflict("There is no question to go back to from this step.");
    let way = WayBack::find(db, run, record).await?.ok_or_else(no_way)?;
    let summary = format!("Went back to “{}”", way.title());
    let WayBack { mut run, answered, first_read } = way;
    for child in control::unfinished_children(db, run.id).await? {
        control::abandon_tree(db, child, by, None).await?;
    }
    if let Some(open) = run.steps(db).await?.pop().filter(|last| last.ended_at.is_none()) {
        people::dismiss(db, open.id, by, None).await?;
        open.set(db, StepStatus::Abandoned, None, Some(&by.name)).await?;
    }
    if run.leads() && first_read == 0 {
        let wanted = Line::of(db, catalogue, incident).await?.wanted(&run);
        Line::hand_to(db, &run, &wanted).await?;
        run = run.about(&wanted);
    } else if let Ok(unticked) = crate::cluster::Args(answered.outcome().data).list("unticked") {
        let mut all = [run.subjects(), unticked].concat();
        all.sort();
        run = run.with_subjects(&all);
    }
    run.store_params(db).await?;
    run.set_advance(db, run.advance.as_ref().map(|advance| advance.void())).await?;
    Watch::new(run.id, None).store(db).await?;
    run.try_again_from(db, first_read as usize).await?;
    timeline::add(db, incident.id, NewEntry::new(&by.name, Kind::Run, summary)).await?;
    Ok(run)
}
