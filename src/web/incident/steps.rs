//! A run's steps, with those of its children in their place.

use sqlx::PgConnection;

use crate::{
    cluster::{Outcome, RunId, StepId},
    engine::{Run, RunStatus, StepRecord, StepStatus},
    runbook::Step,
};

pub struct StepView {
    pub run: RunId,
    pub depth: usize,
    /// What tells one child from its siblings.
    pub subject: Option<String>,
    pub step: Step,
    pub record: Option<StepRecord>,
    pub outcome: Outcome,
    pub current: bool,
    /// The id and subject of children that have succeeded, and are shown on a page of their own.
    pub finished: Vec<(RunId, String)>,
}

impl StepView {
    pub fn status(&self) -> String {
        self.record.as_ref().map_or("ahead".into(), |record| record.status.to_string())
    }

    pub fn id(&self) -> StepId {
        self.record.as_ref().map_or(StepId(0), |record| record.id)
    }

    pub fn has_result(&self) -> bool {
        let shows = |status| matches!(status, StepStatus::Done | StepStatus::Failed | StepStatus::Skipped);
        !self.current
            && self.step.run.is_none()
            && !self.outcome.summary.is_empty()
            && self.record.as_ref().is_some_and(|record| shows(record.status))
    }
}

/// Leaves out steps that were not needed, and those ahead that may never be.
pub async fn of(db: &mut PgConnection, runs: &[Run], run: &Run) -> sqlx::Result<Vec<StepView>> {
    let mut views = Vec::new();
    add(db, runs, run, 0, None, &mut views).await?;
    Ok(views)
}

async fn add(
    db: &mut PgConnection,
    runs: &[Run],
    run: &Run,
    depth: usize,
    mut subject: Option<String>,
    views: &mut Vec<StepView>,
) -> sqlx::Result<()> {
    let records = run.steps(db).await?;
    for (position, step) in (0..).zip(&run.runbook().steps) {
        let record = records.iter().find(|record| record.position == position).cloned();
        let current = position == run.position && run.ended_at.is_none();
        let hidden = match &record {
            Some(record) => record.status == StepStatus::NotNeeded,
            None => {
                !current
                    && (run.ended_at.is_some()
                        || step.end.is_some()
                        || (step.when.is_some() && step.act.is_none() && step.script.is_none()))
            }
        };
        if hidden {
            continue;
        }
        let id = record.as_ref().map(|record| record.id);
        let outcome = record.as_ref().map(StepRecord::outcome).unwrap_or_default();
        let at = views.len();
        views.push(StepView {
            finished: Vec::new(),
            run: run.id,
            depth,
            subject: subject.take(),
            step: step.clone(),
            record,
            outcome,
            current,
        });
        for child in runs.iter().filter(|child| id.is_some() && child.parent_step_id == id) {
            let first = child.runbook().params.first().and_then(|param| child.params.list(&param.name).ok());
            let subject = first.filter(|_| step.each.is_some()).map(|values| values.join(", "));
            let siblings = runs.iter().filter(|other| other.parent_step_id == id).count();
            if subject.is_some() && siblings > 1 && child.status == RunStatus::Succeeded {
                views[at].finished.push((child.id, subject.unwrap_or_default()));
                continue;
            }
            Box::pin(add(db, runs, child, depth + 1, subject, views)).await?;
        }
    }
    Ok(())
}
