//! The step at which a run stands, and what it wants from the operator.

use sqlx::PgConnection;

use super::{question::QuestionForm, steps::StepView};
use crate::{
    cluster::{Effect, Outcome, Problem, ReadingId, Settings, StepId, Time},
    engine::{Lapsed, Run, StepStatus, Watch, WayBack},
    evidence::coverage::{Coverage, Covered},
    gate::{ChangeRecord, Preview, State},
    incident::Incident,
    runbook::Step,
    web::{App, error::Result, page::Page},
};

pub struct Card {
    pub id: StepId,
    pub step: Step,
    pub outcome: Outcome,
    /// The title of the runbook that the step is in.
    pub runbook: String,
    pub only_reads: bool,
    /// The title of the earlier step at which “Try again” begins.
    pub retry_from: Option<String>,
    /// Its run was confirmed in advance.
    pub is_advanced: bool,
    /// The site's scripts that a confirmation in advance covers.
    pub scripts: Vec<crate::runbook::Script>,
    /// Some step of its runbook is destructive.
    pub will_destroy: bool,
    /// Those of its run, as a host list.
    pub nodes: String,
    /// The title of the question that it can go back to.
    pub way_back: Option<String>,
    /// The targets of its plan that no longer need it.
    pub lapsed: Option<Lapsed>,
    pub kind: CardKind,
}

pub enum CardKind {
    Working(Option<Box<ChangeRecord>>),
    Failed,
    Ask(Box<QuestionForm>),
    Confirm(Box<Preview>),
    Approve(Box<Preview>),
    ByHand(Box<Preview>),
    Unknown(Box<ChangeRecord>),
}

impl Card {
    /// A `run` step has no card while its children have theirs.
    pub async fn of(
        app: &App,
        page: &Page,
        db: &mut PgConnection,
        incident: &Incident,
        runs: &[Run],
        view: &StepView,
    ) -> Result<Option<Self>> {
        let change = ChangeRecord::of_step(db, view.id()).await?;
        let (planned, cluster) = (change.is_some(), app.fleet.get(&incident.cluster).ok());
        let Some(run) = runs.iter().find(|run| run.id == view.run) else { return Ok(None) };
        let watch = Watch::of(db, run.id).await?;
        let lapsed = change.as_ref().and_then(|change| watch.lapsed(change)).cloned();
        let kind = match (view.record.as_ref().map(|record| (record, record.status)), change, &view.step.ask) {
            (Some((_, StepStatus::Failed)), ..) => CardKind::Failed,
            (Some((record, StepStatus::Waiting)), _, Some(ask)) => {
                CardKind::Ask(Box::new(QuestionForm::of(page, run, ask, &run.steps(db).await?, record, &watch)))
            }
            (Some((_, StepStatus::Waiting)), Some(change), _) => {
                let preview = Box::new(Preview::of(db, cluster, incident, &view.step, change).await?);
                match preview.change.state {
                    State::Proposed => CardKind::Confirm(preview),
                    State::AwaitingApproval => CardKind::Approve(preview),
                    State::ByHand => CardKind::ByHand(preview),
                    _ => CardKind::Unknown(preview.change.into()),
                }
            }
            _ if runs.iter().any(|run| run.parent_step_id == Some(view.id()) && run.ended_at.is_none()) => {
                return Ok(None);
            }
            (_, change, _) => CardKind::Working(change.map(Box::new)),
        };
        let effect =
            cluster.map(|cluster| run.book.effect_of(&view.step, cluster.scheduler, &cluster.settings.vouched));
        let only_reads = effect == Some(Effect::Read) && !planned && view.record.is_some();
        let mut steps = run.runbook().steps.iter();
        let retry_from =
            steps.find(|step| view.step.retry_from.as_ref() == Some(&step.id)).map(|step| step.title.clone());
        let worst = cluster.map(|cluster| run.book.effect(cluster.scheduler, &cluster.settings.vouched));
        let will_destroy = worst.is_none_or(|worst| worst == Effect::Destroy);
        let is_advanced = run.advance.is_some();
        let nodes = crate::cluster::hostlist::fold(run.nodes());
        let way_back = match &view.record {
            Some(record) => WayBack::find(db, run, record).await?.map(|way| way.title().to_owned()),
            None => None,
        };
        Ok(Some(Self {
            id: view.id(),
            step: view.step.clone(),
            outcome: view.outcome.clone(),
            runbook: run.runbook().title.clone(),
            only_reads,
            retry_from,
            is_advanced,
            scripts: run.book.hook_scripts().cloned().collect(),
            will_destroy,
            nodes,
            way_back,
            lapsed,
            kind,
        }))
    }

    /// No target of its plan needs it any more.
    pub fn is_needless(&self) -> bool {
        self.lapsed.as_ref().is_some_and(|lapsed| lapsed.is_whole)
    }
}

impl Preview {
    /// Right after a refusal, the notice says it too.
    pub fn refusals_beside_the_notice(&self) -> Vec<&String> {
        let reason = self.change.notice.as_ref().and_then(|notice| Some(notice.split_once("”: ")?.1));
        self.refusals.iter().filter(|refusal| reason.is_none_or(|reason| !refusal.ends_with(reason))).collect()
    }

    pub fn core_hours(&self, at: &Time) -> f64 {
        self.change.plan.losses().iter().map(|loss| loss.core_hours(*at)).sum()
    }

    pub fn has_stale_evidence(&self, settings: &Settings) -> bool {
        let is_fresh =
            |found: &Coverage| found.reading.is_some_and(|(_, at)| at + settings.evidence_max_age > self.change.now);
        !self.evidence.iter().all(is_fresh)
    }

    pub fn problems(&self) -> Vec<&Problem> {
        let mut problems = Vec::new();
        for found in &self.evidence {
            match &found.covered {
                Covered::Failed(problem) if problems.len() < 5 && !problems.contains(&problem) => {
                    problems.push(problem)
                }
                _ => {}
            }
        }
        problems
    }

    /// By kind of evidence.
    pub fn tallies(&self) -> indexmap::IndexMap<&str, Tally> {
        let mut tallies = indexmap::IndexMap::<&str, Tally>::new();
        for found in &self.evidence {
            let tally = tallies.entry(&found.need.label).or_default();
            tally.stored += usize::from(found.covered == Covered::Stored);
            tally.needed += 1;
            tally.reading = tally.reading.or(found.reading);
        }
        tallies
    }
}

#[derive(Default)]
pub struct Tally {
    pub stored: usize,
    pub needed: usize,
    pub reading: Option<(ReadingId, Time)>,
}

impl ChangeRecord {
    pub(super) fn activity(&self) -> &'static str {
        match self.state {
            State::Proposed => "making the plan afresh",
            State::AwaitingApproval => "asking for a second person",
            State::Confirmed => "checking the plan and the evidence once more",
            State::Sending => "sent, and waiting for the host",
            State::Checking if self.reached_since.is_some() => "watching that it holds",
            _ => "reading back",
        }
    }
}
