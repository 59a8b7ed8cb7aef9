//! What is still wrong in an incident, what was done and lost, and what comes next.
//!
//! `Standing::of` is pure. Pages, the API, notices and reports say nothing about an incident's state that does not
//! come from it, and `words` makes their sentences last.

pub mod facts;
mod load;
mod losses;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use facts::{Deed, Facts, Failure, InForce, RunFacts, Swept};
pub use load::{of_all, of_one, with_sweep};
pub use losses::{How, Lost};
pub use words::Told;

use crate::{
    cluster::{IncidentId, JobState, NodeState, Source, Time, kind},
    engine::RunStatus,
    incident::episodes::{Episode, Subject},
    register,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, serde::Serialize, schemars::JsonSchema)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// A run is at work, and needs nobody.
    Working,
    /// A run waits for an answer or a confirmation.
    Waiting,
    /// A step or the latest run has failed.
    Failed,
    /// A change has ended, and the cluster has not been swept since.
    Checking,
    /// Something is still wrong, and no run is under way.
    Troubled,
    /// Only a temporary change of ours is left.
    InForce,
    /// All that the sweep found is gone. It resolves itself.
    Cleared,
    /// A task has ended with nothing in force. It closes itself.
    Finished,
    /// Nothing is known to be wrong, and only a person can tell whether it is over.
    Idle,
    Resolved,
}

/// Nodes or jobs that have the same trouble.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub kind: String,
    pub symptom: String,
    pub source: Source,
    pub subjects: Vec<Subject>,
    /// The earliest of them.
    pub since: Time,
    /// How often each has had it in this incident.
    pub times: usize,
    /// Set if it is filed in another incident.
    pub filed_in: Option<IncidentId>,
}

#[derive(Clone, Debug)]
pub struct Standing {
    pub phase: Phase,
    pub is_task: bool,
    pub swept: Swept,
    /// A change has ended since that sweep began.
    pub is_behind: bool,
    pub resolved_at: Option<Time>,
    pub known_until: Option<chrono::NaiveDate>,
    pub troubles: Vec<Trouble>,
    /// Nodes that take no jobs, although no trouble and no drain of this incident says why.
    pub out: Vec<(NodeState, Vec<String>)>,
    /// Held jobs that no trouble names.
    pub held_jobs: Vec<String>,
    /// By kind, those that had a trouble and have none of that kind now.
    pub recovered: BTreeMap<String, Vec<Subject>>,
    /// Nodes that were taken out of the cluster while in trouble.
    pub removed: Vec<String>,
    /// Its nodes that the last sweep saw in service.
    pub in_service: BTreeSet<String>,
    pub in_force: Vec<InForce>,
    pub deeds: Vec<Deed>,
    pub lost: Vec<Lost>,
    pub failure: Option<Failure>,
    /// The troubles that no notice has told yet, and whether each still lasts.
    pub untold: Vec<(Trouble, bool)>,
    /// The number of its nodes and jobs that have had a trouble.
    ever_in_trouble: usize,
    /// Those of them that no notice has named.
    untold_newcomers: usize,
    /// The run that a person should look at, or else the one at work.
    pub run: Option<RunFacts>,
    /// The latest run that no other started, if it has ended.
    pub ended_run: Option<RunFacts>,
}

impl Standing {
    pub fn of(facts: &Facts) -> Self {
        let live = || facts.runs.iter().filter(|run| run.ended_at.is_none());
        let attended = facts::latest_attended(&facts.runs);
        let urgency = |run: &&RunFacts| {
            (Some(run.id) >= attended, run.status == RunStatus::Paused, run.status == RunStatus::Waiting, run.id)
        };
        let latest = facts::latest(&facts.runs);
        let (recovered, removed) = recovered(&facts.episodes);
        let in_service = facts.nodes.iter().filter(|(_, state)| state.in_service());
        let first_episodes: HashMap<_, _> = facts.episodes.iter().rev().map(|one| (&one.subject, one)).collect();
        let mut standing = Self {
            phase: Phase::Resolved,
            is_task: facts.kind == kind::TASK,
            swept: facts.swept,
            is_behind: facts.deeds.iter().any(|deed| deed.settled_at.is_some() && deed.settled_at > facts.swept.at),
            resolved_at: facts.resolved_at,
            known_until: facts.known_until,
            troubles: troubles(facts),
            untold: untold(facts),
            ever_in_trouble: first_episodes.len(),
            untold_newcomers: first_episodes.values().filter(|first| first.untold).count(),
            out: out(facts),
            held_jobs: held_jobs(facts),
            recovered,
            removed,
            in_service: in_service.map(|(name, _)| name.clone()).collect(),
            in_force: facts.in_force.clone(),
            deeds: facts.deeds.clone(),
            lost: losses::of(facts),
            failure: facts.failure.clone(),
            run: live().max_by_key(urgency).cloned(),
            ended_run: latest.filter(|run| run.ended_at.is_some()).cloned(),
        };
        if facts.resolved_at.is_none() {
            standing.phase = standing.phase(facts, live().any(|run| !run.background));
        }
        standing
    }

    fn phase(&self, facts: &Facts, is_attended: bool) -> Phase {
        let is_over = !self.has_own_trouble() && self.in_force.is_empty() && !self.is_behind;
        // One that a person opened is about something that no sweep sees.
        let was_found = |episode: &Episode| episode.source != Source::Paste && episode.kind == facts.kind;
        let ended = self.ended_run.as_ref().map(|run| run.status);
        match self.run.as_ref().map(|run| run.status) {
            // A question that nobody has touched has lost its point.
            _ if is_over && !is_attended && facts.episodes.iter().any(was_found) => Phase::Cleared,
            Some(RunStatus::Paused) => Phase::Failed,
            Some(RunStatus::Waiting) => Phase::Waiting,
            Some(_) => Phase::Working,
            None if self.is_behind && facts.swept.is_current => Phase::Checking,
            None if ended == Some(RunStatus::Failed) => Phase::Failed,
            None if self.has_own_trouble() => Phase::Troubled,
            None if !self.in_force.is_empty() => Phase::InForce,
            None if is_over && self.is_task && ended == Some(RunStatus::Succeeded) => Phase::Finished,
            None if self.is_task && ended == Some(RunStatus::Abandoned) && facts.deeds.is_empty() => Phase::Finished,
            None => Phase::Idle,
        }
    }

    pub fn own_troubles(&self) -> impl Iterator<Item = &Trouble> {
        self.troubles.iter().filter(|trouble| trouble.filed_in.is_none())
    }

    /// A task did not come about because of its nodes' state, so that alone does not keep it open.
    fn has_own_trouble(&self) -> bool {
        // A short overload, or a drain that opens no incident, is somebody's routine.
        let is_down = |(state, _): &(NodeState, _)| state.seems_dead();
        self.own_troubles().next().is_some()
            || (!self.is_task && (self.out.iter().any(is_down) || !self.held_jobs.is_empty()))
    }

    pub fn has_untold_losses(&self) -> bool {
        self.lost.iter().any(|lost| lost.untold)
    }

    /// More nodes or jobs have joined since the last notice than it had before.
    pub fn has_doubled(&self) -> bool {
        self.untold_newcomers > 1 && 2 * self.untold_newcomers > self.ever_in_trouble
    }

    pub fn has_untold_news(&self) -> bool {
        !self.untold.is_empty() || self.has_untold_losses()
    }

    pub fn rebooted(&self) -> BTreeSet<&str> {
        self.deeds.iter().flat_map(|deed| &deed.rebooted).map(String::as_str).collect()
    }

    pub fn tested(&self) -> BTreeSet<&str> {
        self.deeds.iter().flat_map(|deed| &deed.tested).map(String::as_str).collect()
    }

    /// The nodes that a failed or abandoned test has left behind their fence.
    pub fn to_test_again(&self) -> Vec<&str> {
        let fences = self.in_force.iter().filter(|entry| self.run.is_none() && entry.kind == register::FENCE);
        let rebooted = self.rebooted();
        fences
            .map(|entry| entry.subject.as_str())
            .filter(|node| self.failure.is_some() || rebooted.contains(node))
            .collect()
    }
}

fn troubles(facts: &Facts) -> Vec<Trouble> {
    let own = || facts.episodes.iter().filter(|episode| episode.lasts());
    let named: HashSet<_> = own().map(|episode| (&episode.kind, &episode.subject)).collect();
    let others = facts.elsewhere.iter().filter(|episode| !named.contains(&(&episode.kind, &episode.subject)));
    grouped(facts, own().map(|episode| (episode, None)).chain(others.map(|one| (one, Some(one.incident_id)))))
}

/// A node that flaps may be well at the moment when the next notice is due.
fn untold(facts: &Facts) -> Vec<(Trouble, bool)> {
    let untold = facts.episodes.iter().filter(|episode| episode.untold);
    let latest: BTreeMap<_, _> = untold.map(|episode| ((&episode.kind, &episode.subject), episode)).collect();
    let those = |lasts| {
        let episodes = latest.values().filter(|episode| episode.lasts() == lasts).map(|&episode| (episode, None));
        grouped(facts, episodes).into_iter().map(move |trouble| (trouble, lasts))
    };
    those(true).chain(those(false)).collect()
}

fn grouped<'a>(facts: &Facts, episodes: impl Iterator<Item = (&'a Episode, Option<IncidentId>)>) -> Vec<Trouble> {
    let mut times = HashMap::<_, usize>::new();
    facts.episodes.iter().for_each(|episode| *times.entry((&episode.kind, &episode.subject)).or_default() += 1);
    let mut groups = indexmap::IndexMap::<_, Trouble>::new();
    for (Episode { kind, symptom, source, began_at, subject, .. }, filed_in) in episodes {
        let times = times.get(&(kind, subject)).copied().filter(|_| filed_in.is_none()).unwrap_or(1);
        let trouble = groups.entry((kind, symptom, times, filed_in)).or_insert_with(|| Trouble {
            kind: kind.clone(),
            symptom: symptom.clone(),
            source: *source,
            subjects: Vec::new(),
            since: *began_at,
            times,
            filed_in,
        });
        trouble.since = trouble.since.min(*began_at);
        trouble.subjects.push(subject.clone());
    }
    groups.into_values().collect()
}

fn out(facts: &Facts) -> Vec<(NodeState, Vec<String>)> {
    let lasting = facts.episodes.iter().chain(&facts.elsewhere).filter(|episode| episode.lasts());
    let explained: HashSet<_> = lasting.filter_map(|episode| episode.subject.node()).collect();
    let ours = facts.in_force.iter().filter(|entry| entry.kind == register::DRAIN);
    let ours: HashSet<_> = ours.map(|entry| &entry.subject).collect();
    let mut groups = indexmap::IndexMap::<_, Vec<_>>::new();
    for (name, state) in &facts.nodes {
        let is_our_drain = matches!(state, NodeState::Drained | NodeState::Draining) && ours.contains(name);
        let is_well = matches!(state, NodeState::Idle | NodeState::Busy | NodeState::Off);
        if !is_well && !is_our_drain && !explained.contains(name.as_str()) {
            groups.entry(*state).or_default().push(name.clone());
        }
    }
    groups.into_iter().collect()
}

fn held_jobs(facts: &Facts) -> Vec<String> {
    let named: HashSet<_> = facts.episodes.iter().filter(|one| one.lasts()).map(|one| &one.subject).collect();
    let held = facts.jobs.iter().filter(|job| job.fate.is_none() && job.state == Some(JobState::Held));
    let held = held.filter(|job| facts.resolved_at.is_none() && !named.contains(&Subject::Job(job.job.clone())));
    held.map(|job| job.job.clone()).collect()
}

fn recovered(episodes: &[Episode]) -> (BTreeMap<String, Vec<Subject>>, Vec<String>) {
    let found = episodes.iter().filter(|episode| episode.source != Source::Paste);
    let latest: BTreeMap<_, _> = found.map(|episode| ((&episode.kind, &episode.subject), episode)).collect();
    let (mut recovered, mut removed) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for episode in latest.into_values().filter(|episode| !episode.lasts()) {
        match episode.removed {
            true => drop(removed.insert(episode.subject.name().to_owned())),
            false => recovered.entry(episode.kind.clone()).or_default().push(episode.subject.clone()),
        }
    }
    (recovered, removed.into_iter().collect())
}
