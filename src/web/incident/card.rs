//! The step at which a run stands, and what it wants from the operator.

use sqlx::PgConnection;

use super::steps::StepView;
use crate::{
    cluster::{Change, Effect, Outcome, Place, Problem, Settings, Table, Time},
    engine::{self, Run, StepStatus},
    evidence::coverage::{self, Coverage, Standing},
    gate::{ChangeRecord, State, script},
    incident::{
        Incident,
        locks::{self, Holder},
    },
    runbook::{self, Ask, ChangingScript, Choice, Step},
    web::{App, error::Result},
};

pub struct Card {
    pub id: i64,
    pub step: Step,
    pub outcome: Outcome,
    pub can_skip: bool,
    /// Those of its run, as a host list.
    pub nodes: String,
    pub kind: CardKind,
}

pub enum CardKind {
    Working(Option<Box<ChangeRecord>>),
    Failed,
    Ask { ask: Ask, choices: Vec<Choice>, rows: Option<Table> },
    Confirm(Box<PlanView>),
    Approve(Box<PlanView>),
    ByHand(Box<PlanView>),
    Unknown(Box<ChangeRecord>),
}

pub struct PlanView {
    pub change: ChangeRecord,
    pub hosts: Vec<HostView>,
    pub evidence: Vec<Coverage>,
    /// Other incidents that hold its nodes.
    pub holders: Vec<Holder>,
    pub lacks_cause: bool,
    /// The configuration now vouches differently for it than when it was planned.
    pub script_is_outdated: bool,
}

pub struct HostView {
    pub name: String,
    pub commands: String,
    pub script: String,
}

impl Card {
    /// A `run` step has no card while its children have theirs.
    pub async fn of(
        app: &App,
        db: &mut PgConnection,
        incident: &Incident,
        runs: &[Run],
        view: &StepView,
    ) -> Result<Option<Self>> {
        let change = ChangeRecord::of_step(db, view.id()).await?;
        let planned = change.is_some();
        let kind = match (view.record.as_ref().map(|record| (record, record.status)), change, &view.step.ask) {
            (Some((_, StepStatus::Failed)), ..) => CardKind::Failed,
            (Some((record, StepStatus::Waiting)), _, Some(ask)) => {
                let (choices, rows) = engine::offered(ask, record);
                CardKind::Ask { ask: ask.clone(), choices: choices.into_iter().cloned().collect(), rows }
            }
            (Some((_, StepStatus::Waiting)), Some(change), _) => match change.state {
                State::Proposed => CardKind::Confirm(PlanView::of(app, db, incident, &view.step, change).await?.into()),
                State::AwaitingApproval => {
                    CardKind::Approve(PlanView::of(app, db, incident, &view.step, change).await?.into())
                }
                State::ByHand => CardKind::ByHand(PlanView::of(app, db, incident, &view.step, change).await?.into()),
                _ => CardKind::Unknown(change.into()),
            },
            _ if runs.iter().any(|run| run.parent_step_id == Some(view.id()) && run.ended_at.is_none()) => {
                return Ok(None);
            }
            (_, change, _) => CardKind::Working(change.map(Box::new)),
        };
        let run = runs.iter().find(|run| run.id == view.run);
        let effect = run
            .zip(app.fleet.get(&incident.cluster).ok())
            .map(|(run, cluster)| run.book.effect_of(&view.step, cluster.scheduler, &cluster.settings.vouched));
        let can_skip = effect == Some(Effect::Read) && !planned && view.record.is_some();
        let nodes = crate::cluster::hostlist::fold(run.map(Run::nodes).unwrap_or_default());
        Ok(Some(Self { id: view.id(), step: view.step.clone(), outcome: view.outcome.clone(), can_skip, nodes, kind }))
    }
}

impl PlanView {
    async fn of(
        app: &App,
        db: &mut PgConnection,
        incident: &Incident,
        step: &Step,
        change: ChangeRecord,
    ) -> Result<Self> {
        let cluster = app.fleet.get(&incident.cluster).ok();
        let library = cluster.and_then(|c| match &step.script {
            Some(script) => {
                Some(ChangingScript { script, title: "", vouched: &c.settings.vouched }.library(c.scheduler))
            }
            None => Some(runbook::change(c.scheduler, &change.operation).ok()?.library(c.scheduler)),
        });
        let host = |place: &Place| HostView {
            name: cluster.map_or("a host that is no longer configured".into(), |cluster| cluster.name_of(place)),
            commands: change.plan.commands_at(place),
            script: script::render(&change.plan, place, library.unwrap_or_default()),
        };
        let mut holders = locks::holders(db, &incident.cluster, &change.plan.nodes()).await?;
        holders.retain(|holder| holder.incident_id != incident.id);
        Ok(Self {
            hosts: change.plan.places().into_iter().map(host).collect(),
            // Of any age: the gate reads again whatever is stale when it sends.
            evidence: coverage::of(db, incident.id, change.plan.needs(), std::time::Duration::from_hours(24 * 36500))
                .await?,
            holders,
            script_is_outdated: step.script.as_ref().zip(cluster).is_some_and(|(script, cluster)| {
                change.plan.script.as_ref() != Some(&cluster.settings.vouched.script(&script.text))
            }),
            lacks_cause: change.lacks_cause(incident),
            change,
        })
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
            match &found.standing {
                Standing::Failed(problem) if problems.len() < 5 && !problems.contains(&problem) => {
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
            tally.stored += usize::from(found.standing == Standing::Stored);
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
    pub reading: Option<(i64, Time)>,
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
