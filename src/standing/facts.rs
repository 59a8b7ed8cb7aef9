//! All that an incident's standing follows from.

use crate::{
    cluster::{IncidentId, JobAction, Loss, NodeState, RunId, StepId, Time},
    engine::RunStatus,
    incident::{episodes::Episode, jobs::KnownJob},
};

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub kind: String,
    pub resolved_at: Option<Time>,
    /// Set while it is silenced.
    pub known_until: Option<chrono::NaiveDate>,
    pub swept: Swept,
    /// Those of its nodes that the last sweep listed. None once it is resolved.
    pub nodes: Vec<(String, NodeState)>,
    /// Oldest first.
    pub episodes: Vec<Episode>,
    /// What other open incidents have against its nodes.
    pub elsewhere: Vec<Episode>,
    pub jobs: Vec<KnownJob>,
    /// Oldest first.
    pub deeds: Vec<Deed>,
    pub in_force: Vec<InForce>,
    /// Those that have not ended, and the latest that no other run started.
    pub runs: Vec<RunFacts>,
    pub failure: Option<Failure>,
}

/// The cluster's last whole sweep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Swept {
    pub at: Option<Time>,
    /// No later one has failed, and the next is not overdue.
    pub is_current: bool,
}

/// A change that was sent, or run by hand.
#[derive(Clone, Debug)]
pub struct Deed {
    pub title: String,
    pub at: Time,
    pub result: DeedResult,
    pub settled_at: Option<Time>,
    pub job_action: Option<JobAction>,
    /// Each with whether the read-back showed it.
    pub losses: Vec<(Loss, bool)>,
    pub rebooted: Vec<String>,
    pub tested: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeedResult {
    UnderWay,
    Worked,
    Failed,
    Unknown,
    /// The last check before the command refused every target.
    Refused,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InForce {
    pub kind: String,
    pub subject: String,
}

#[derive(Clone, Debug)]
pub struct RunFacts {
    pub id: RunId,
    pub incident_id: IncidentId,
    pub is_top: bool,
    pub status: RunStatus,
    /// It started by itself, and nobody has touched it.
    pub background: bool,
    pub title: String,
    /// The title of the step at which it stands.
    pub step: String,
    pub started_at: Time,
    pub ended_at: Option<Time>,
}

/// Where the latest run has failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The title of the run that a person started.
    pub run: String,
    /// The title of the step, or of the step that ran the runbook which failed.
    pub step: String,
    pub nodes: Vec<String>,
    /// What the step found.
    pub found: String,
    /// The step at which a run is paused that nobody watches.
    pub unwatched: Option<StepId>,
}

/// Runs from this one on belong to the latest that a person has started or touched.
pub(super) fn latest_attended(runs: &[RunFacts]) -> Option<RunId> {
    runs.iter().filter(|run| run.is_top && !run.background).map(|run| run.id).max()
}

/// Of the runs that no other started, the latest that a person has started or touched, or else the latest.
pub(super) fn latest(runs: &[RunFacts]) -> Option<&RunFacts> {
    runs.iter().filter(|run| run.is_top).max_by_key(|run| (!run.background, run.id))
}
