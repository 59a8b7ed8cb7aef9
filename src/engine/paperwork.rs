//! The steps that write to the incident's record and touch no cluster: `draft`, `follow_up` and `notify`.

use serde_json::{Value, json};
use sqlx::PgConnection;

use super::{
    Run, StepRecord, StepStatus,
    tick::{Next, Stop, Tick},
};
use crate::{
    auth::SERVICE,
    cluster::{Args, Outcome, Problem, kind, words},
    error::Result,
    incident::{Incident, NewIncident, drafts},
    notice,
    runbook::{
        Action, Draft, Step,
        expression::{self, Scope},
        results::IncidentInTemplate,
    },
};

const MAX_MAILS: usize = 200;

/// One such step, under the incident's lock.
struct Paperwork<'a> {
    incident: &'a Incident,
    run: &'a Run,
    step: &'a Step,
    record: &'a StepRecord,
    scope: Scope,
}

impl Tick<'_> {
    pub(super) async fn do_paperwork(&self) -> Result<(), Stop> {
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        let next = match Paperwork::new(&incident, self.run, &self.record, self.scope.clone()).write(&mut db).await? {
            Some(outcome) => Next::Done(Some(outcome)),
            None => Next::NotNeeded,
        };
        self.apply(&mut db, next).await?;
        Ok(db.commit().await?)
    }
}

/// After a change of whose fault it is: writes the mails and opens the follow-ups that the latest decision would have
/// led to. The caller holds the incident's lock.
pub async fn heed_fault(db: &mut PgConnection, incident: &Incident) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for run in Run::of_incident(db, incident.id).await?.into_iter().rev() {
        let steps = &run.runbook().steps;
        let is_meant = |step: &Step| step.draft.is_some() || step.follow_up.is_some();
        if !steps.iter().any(is_meant) {
            continue;
        }
        let records = run.steps(db).await?;
        let is_decided = records.iter().any(|record| {
            record.status == StepStatus::Done
                && steps[record.position as usize].ask.as_ref().is_some_and(|ask| ask.cause)
        });
        if !is_decided || !seen.insert(run.runbook().id.clone()) {
            continue;
        }
        for record in records.iter().filter(|record| record.status == StepStatus::NotNeeded) {
            let step = &steps[record.position as usize];
            if !is_meant(step) {
                continue;
            }
            match Paperwork::new(incident, &run, record, run.scope(&records)).write(db).await {
                Ok(Some(outcome)) => record.set(db, StepStatus::Done, Some(&outcome), None).await?,
                Ok(None) => {}
                Err(Stop::Problem(problem)) => {
                    run.tell(db, SERVICE, format!("“{}” has failed. {}", step.title, problem.what)).await?
                }
                Err(Stop::Error(error)) => return Err(error),
            }
        }
    }
    Ok(())
}

impl<'a> Paperwork<'a> {
    /// Only these steps see the incident as it is now. The condition of any other must not change while it is under way.
    fn new(incident: &'a Incident, run: &'a Run, record: &'a StepRecord, mut scope: Scope) -> Self {
        for asking in run.runbook().steps.iter().filter(|step| step.ask.is_some()) {
            if let Some(fault) = scope.get_mut(&asking.id).and_then(|results| results.get_mut("fault")) {
                *fault = json!(incident.fault);
            }
        }
        let Incident { id, title, cluster, cause, owner, .. } = incident;
        let shown = IncidentInTemplate { id: *id, title, cluster, cause: cause.as_deref(), owner: owner.as_deref() };
        scope.insert("incident".into(), json!(shown));
        Self { incident, run, step: &run.runbook().steps[record.position as usize], record, scope }
    }

    /// `None` if it is not needed.
    async fn write(&self, db: &mut PgConnection) -> Result<Option<Outcome>, Stop> {
        let summary = match self.step.action() {
            _ if !expression::holds(self.step.when.as_deref(), &self.scope)? => return Ok(None),
            Action::Draft(draft) => self.draft(db, draft).await?,
            Action::FollowUp(title) => self.follow_up(db, title).await?,
            Action::Notify(template) => {
                let text = words::shorten(&expression::render(template, &self.scope)?, 500);
                notice::add_for_step(db, self.record.id, notice::Kind::Ready, &text).await?;
                format!("Notice: {text}")
            }
            _ => return Ok(None),
        };
        self.run.tell(db, SERVICE, &summary).await?;
        Ok(Some(Outcome::found(summary)))
    }

    async fn draft(&self, db: &mut PgConnection, draft: &Draft) -> Result<String, Stop> {
        let (mut mails, mut scope) = (Vec::new(), self.scope.clone());
        for item in self.items()? {
            scope.insert("item".into(), item);
            let recipients = match &draft.to {
                Some(to) => Args::default().with("to", expression::value(to, &scope)?).list("to")?,
                None => Vec::new(),
            };
            let subject = words::shorten(&expression::render(&draft.subject, &scope)?, 200);
            mails.push((recipients, subject, expression::render(&draft.body, &scope)?));
        }
        // Runs that one step has started side by side write about different things.
        let about = self.run.parent_step_id.map(|_| words::sha256(json!(self.run.params).to_string().as_bytes()));
        let origin = format!("{} {} {}", self.run.runbook().id, self.step.id, about.unwrap_or_default());
        let mut replaced = 0;
        for (recipients, ..) in &mails {
            replaced += drafts::discard_untouched(db, self.incident.id, &origin, recipients).await?;
        }
        for (recipients, subject, body) in &mails {
            drafts::add(db, self.incident.id, &origin, recipients, subject, body).await?;
        }
        if draft.flag {
            self.incident.flag_silently(db).await?;
        }
        let readers =
            |(names, ..): &(Vec<String>, _, _)| if names.is_empty() { "the list".into() } else { names.join(", ") };
        let to = words::shorten(&Vec::from_iter(mails.iter().map(readers)).join("; "), 500);
        let drafted = match mails.len() {
            0 => "There was nobody to write to".into(),
            1 => format!("Drafted a mail to {to}"),
            _ => format!("Drafted one mail each to {to}"),
        };
        let replaces = if replaced > 0 { " in place of the earlier draft" } else { "" };
        let flagged = if draft.flag { ", and flagged the incident for the next meeting" } else { "" };
        Ok(format!("{drafted}{replaces}{flagged}."))
    }

    /// One for each mail.
    fn items(&self) -> Result<Vec<Value>, Problem> {
        let Some(each) = &self.step.each else { return Ok(vec![Value::Null]) };
        match expression::value(each, &self.scope)? {
            Value::Array(items) if items.len() <= MAX_MAILS => Ok(items),
            _ => Err(Problem::new(
                format!("`{each}` is not a list of at most {MAX_MAILS} items."),
                "Skip this step, and write the mails yourself.",
            )),
        }
    }

    async fn follow_up(&self, db: &mut PgConnection, title: &str) -> Result<String, Stop> {
        let incident = self.incident;
        let query = sqlx::query_scalar!(
            r#"SELECT EXISTS (
                 SELECT FROM runs JOIN steps ON run_id = runs.id
                 WHERE incident_id = $1 AND book->>'main' = $2 AND steps.status = 'done'
                   AND book->'runbooks'->$2->'steps'->steps.position->>'id' = $3 AND (parent_step_id IS NULL OR params = $4))
             AS "done!""#,
            incident.id.0,
            &self.run.runbook().id,
            &self.step.id,
            &self.run.params as _,
        );
        let was_done: bool = query.fetch_one(&mut *db).await?;
        if let Some(follower) = incident.followers(db).await?.last().filter(|_| was_done) {
            return Ok(format!("Incident {follower} was opened for the repair earlier."));
        }
        let new = NewIncident {
            cluster: &incident.cluster,
            scheduler: &incident.scheduler,
            kind: kind::FOLLOW_UP,
            signature: None,
            title: &words::shorten(&expression::render(title, &self.scope)?, 250),
            severity: incident.severity,
            nodes: &incident.nodes,
            jobs: &[],
        };
        let follower = Incident::open(db, new, SERVICE).await?;
        follower.follow(db, incident).await?;
        Ok(format!("Opened incident {} for the repair.", follower.id))
    }
}
