//! A standing in an operator's words.

use indexmap::IndexMap;

use super::{
    How, Lost, Phase, Standing, Trouble,
    facts::{DeedResult, Failure},
};
use crate::{
    cluster::{IncidentId, JobAction, NodeState, Settings, Source, Time, adjective, hostlist, kind, words},
    engine::RunStatus,
    incident::episodes::Subject,
    register,
};

const MAX_IN_HEADLINE: usize = 3;
const MAX_IDS: usize = 8;

/// The state of an incident.
#[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
#[schemars(rename = "IncidentState")]
pub struct Told {
    pub phase: Phase,
    pub headline: String,
    /// What is still wrong. For a resolved incident, what was when it was resolved.
    pub wrong: Vec<Line>,
    /// What was wrong and is not any more.
    pub recovered: Vec<String>,
    /// The changes that were sent, oldest first.
    pub done: Vec<String>,
    /// What was lost, and by whose hand.
    pub lost: Vec<String>,
    /// What a person should do, if anything.
    pub next: String,
    /// When the cluster was last read, or the incident resolved.
    pub as_of: Option<Time>,
    /// The cluster could not be read since then.
    pub is_stale: bool,
}

#[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
#[schemars(rename = "IncidentTrouble")]
pub struct Line {
    pub text: String,
    /// Set if another incident deals with it.
    pub incident: Option<IncidentId>,
}

impl std::fmt::Display for Line {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(to, "{}", self.text)?;
        self.incident.map_or(Ok(()), |incident| write!(to, " See incident {incident}."))
    }
}

fn nodes<'a>(names: impl IntoIterator<Item = &'a str>) -> (String, bool) {
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
    let folded = hostlist::fold(&names);
    (if folded.len() > 80 { words::count(names.len(), "node") } else { folded }, names.len() > 1)
}

fn numbered(noun: &str, ids: &[&str]) -> String {
    match ids {
        [id] => format!("{noun} {id}"),
        _ if ids.len() > MAX_IDS => words::count(ids.len(), noun),
        _ => format!("{} ({})", words::count(ids.len(), noun), ids.join(", ")),
    }
}

/// With whether it is a plural.
fn named<'a>(subjects: impl IntoIterator<Item = &'a Subject>) -> (String, bool) {
    let subjects = Vec::from_iter(subjects);
    let names = Vec::from_iter(subjects.iter().map(|subject| subject.name()));
    match subjects.first() {
        Some(Subject::Job(_)) => (numbered("job", &names), names.len() > 1),
        _ => nodes(names),
    }
}

fn is(plural: bool) -> &'static str {
    if plural { "are" } else { "is" }
}

/// A node's name keeps its case.
fn sentence(text: String) -> String {
    let text = if let Some(rest) = text.strip_prefix("job ") { format!("Job {rest}") } else { text };
    if let Some(rest) = text.strip_prefix("the ") { format!("The {rest}") } else { text }
}

fn state_word(state: NodeState) -> String {
    if state == NodeState::Unknown { "in an unknown state".into() } else { state.label() }
}

impl Standing {
    pub fn tell(&self, settings: &Settings) -> Told {
        Told {
            phase: self.phase,
            headline: self.headline(),
            wrong: self.wrong(settings),
            recovered: self.recoveries(),
            done: self.deeds.iter().map(|deed| done(&deed.title, deed.result)).collect(),
            lost: losses(&self.lost),
            next: self.next(settings),
            as_of: self.resolved_at.or(self.swept.at),
            is_stale: self.resolved_at.is_none() && self.swept.at.is_some() && !self.swept.is_current,
        }
    }

    pub fn headline(&self) -> String {
        let clauses = self.clauses();
        let shown = clauses.iter().take(MAX_IN_HEADLINE).cloned();
        let shown =
            Vec::from_iter(shown.chain((clauses.len() > MAX_IN_HEADLINE).then(|| "and more".into()))).join("; ");
        match (&self.failure, &self.run) {
            _ if self.phase == Phase::Checking => "Reading the cluster again after the last change".into(),
            (Some(failure), _) if self.phase == Phase::Failed => failure.place(),
            _ if !clauses.is_empty() && self.resolved_at.is_some() => {
                format!("When last seen before this was resolved, {shown}")
            }
            _ if !clauses.is_empty() => sentence(shown),
            (_, Some(run)) if self.recovered.is_empty() => match self.phase {
                Phase::Working => format!("“{}” is under way", run.title),
                Phase::Waiting => format!("“{}” waits for a person", run.title),
                _ => self.good_news(),
            },
            _ => self.good_news(),
        }
    }

    /// One for each kind of thing that is wrong or in force.
    fn clauses(&self) -> Vec<String> {
        let verb = |plural| match (self.resolved_at, plural) {
            (None, _) => is(plural),
            (Some(_), true) => "were",
            (Some(_), false) => "was",
        };
        let mut kinds = IndexMap::<_, Vec<&Trouble>>::new();
        self.troubles.iter().for_each(|one| kinds.entry((&one.kind, one.filed_in.is_none())).or_default().push(one));
        let mut clauses = Vec::new();
        for ((kind, is_own), all) in kinds {
            let (names, plural) = named(all.iter().flat_map(|trouble| &trouble.subjects));
            let (verb, adjective) = (verb(plural), adjective(kind));
            let has_outlasted = |deed: &super::facts::Deed| all.iter().any(|trouble| trouble.since < deed.at);
            let is_still = is_own && (self.recovered.contains_key(kind) || self.deeds.iter().any(has_outlasted));
            clauses.push(match all.iter().map(|trouble| trouble.times).min() {
                _ if all[0].source == Source::Paste => format!("{names} {} {adjective} in the pasted output", verb),
                Some(2..) => format!("{names} {verb} {adjective} again"),
                _ if is_still || self.resolved_at.is_some() => format!("{names} {verb} still {adjective}"),
                _ => format!("{names} {verb} {adjective}"),
            });
        }
        clauses.extend(self.unexplained());
        let mut ours = IndexMap::<_, Vec<&str>>::new();
        self.in_force.iter().for_each(|entry| ours.entry(entry.kind.as_str()).or_default().push(&entry.subject));
        clauses.extend(ours.into_iter().map(|(kind, subjects)| {
            let (names, plural) = nodes(subjects);
            match kind {
                register::DRAIN => format!("{names} {} drained by us", verb(plural)),
                register::FENCE => format!("{names} {} reserved for test jobs", verb(plural)),
                _ => format!("our {} of {names} {} in force", kind.replace('-', " "), verb(false)),
            }
        }));
        if let Some(first) = clauses.first_mut().filter(|first| first.starts_with("our ") && self.resolved_at.is_none())
        {
            first.replace_range(..1, "O");
        }
        clauses
    }

    fn unexplained(&self) -> Vec<String> {
        let out = self.out.iter().map(|(state, names)| {
            let (names, plural) = nodes(names.iter().map(String::as_str));
            format!("{names} {} {}", is(plural), state_word(*state))
        });
        let held = Vec::from_iter(self.held_jobs.iter().map(String::as_str));
        out.chain((!held.is_empty()).then(|| format!("{} {} held", numbered("job", &held), is(held.len() > 1))))
            .collect()
    }

    pub fn back_after_a_test(&self) -> Option<String> {
        let mut tested = self.tested();
        tested.retain(|name| self.resolved_at.is_some() || self.in_service.contains(*name));
        let what = if tested.is_subset(&self.rebooted()) { "Rebooted, tested" } else { "Tested" };
        (!tested.is_empty()).then(|| format!("{what}, back in service: {}", nodes(tested).0))
    }

    /// Only for when nothing is wrong or in force.
    fn good_news(&self) -> String {
        let is_back = |name: &str| self.in_service.contains(name);
        if let Some(tested) = self.back_after_a_test() {
            return tested;
        }
        let out_kinds = self.recovered.iter().filter(|(kind, _)| kind::OUT_OF_SERVICE.contains(&kind.as_str()));
        let were_out = Vec::from_iter(out_kinds.flat_map(|(_, subjects)| subjects).map(Subject::name));
        if !were_out.is_empty() && were_out.iter().all(|name| is_back(name)) {
            return format!("Back in service: {}", nodes(were_out).0);
        }
        if let Some(first) = self.recoveries().first() {
            return first.trim_end_matches('.').into();
        }
        match (self.deeds.last(), &self.ended_run) {
            (Some(deed), _) => done(&deed.title, deed.result),
            (None, Some(run)) if run.status == RunStatus::Abandoned => {
                format!("“{}” was abandoned, and nothing was changed", run.title)
            }
            (None, Some(run)) if self.is_task => format!("“{}” has ended, and nothing was changed", run.title),
            _ if !self.in_service.is_empty() => {
                format!("The scheduler shows {} in service", nodes(self.in_service.iter().map(String::as_str)).0)
            }
            _ => "Nothing was changed".into(),
        }
    }

    fn wrong(&self, settings: &Settings) -> Vec<Line> {
        let failure = self.failure.iter().filter(|failure| self.phase == Phase::Failed && !failure.found.is_empty());
        let failure = failure.map(|failure| Line { text: failure.found.clone(), incident: None });
        let troubles = self.troubles.iter().map(|trouble| {
            let since = settings.time(Some(trouble.since));
            let when = match (trouble.source, trouble.times) {
                (Source::Paste, _) => format!("Seen in output that was pasted at {since}."),
                (_, 1) => format!("First seen at {since}."),
                (_, times) => format!("It has come back: {times} times so far, the last at {since}."),
            };
            Line { text: format!("{}. {when}", trouble.describe()), incident: trouble.filed_in }
        });
        let others = self.unexplained().into_iter().map(|text| Line { text: sentence(text) + ".", incident: None });
        failure.chain(troubles).chain(others).collect()
    }

    fn recoveries(&self) -> Vec<String> {
        let kinds =
            self.recovered.iter().map(|(kind, all)| format!("No longer {}: {}.", adjective(kind), named(all).0));
        let (removed, _) = nodes(self.removed.iter().map(String::as_str));
        kinds.chain((!removed.is_empty()).then(|| format!("No longer listed by the scheduler: {removed}."))).collect()
    }

    /// The first loss, short enough for a mail's subject.
    pub fn loss_in_brief(&self) -> Option<String> {
        by_hand(&self.lost).first().map(|(how, what, _)| how.tell(what, 0.0).trim_end_matches('.').into())
    }

    /// For a notice.
    pub fn failure_in_full(&self) -> String {
        let told = |failure: &Failure| format!("{}. {}", failure.place(), failure.found);
        self.failure.as_ref().map_or_else(|| self.headline(), told)
    }

    /// For a notice: what has been added, has come back or was lost since the last one.
    pub fn news(&self) -> String {
        let troubles = self.untold.iter().map(|(trouble, lasts)| {
            let over = if *lasts { "" } else { ", and gone again" };
            match trouble.times {
                1 => format!("New in this incident{over}: {}.", trouble.describe()),
                times => format!("Back, {times} times so far{over}: {}.", trouble.describe()),
            }
        });
        let mut all = losses(self.lost.iter().filter(|lost| lost.untold));
        all.splice(..0, troubles);
        all.join(" ")
    }

    fn next(&self, settings: &Settings) -> String {
        let (to_test, _) = nodes(self.to_test_again());
        match (self.phase, &self.run) {
            (Phase::Resolved, _) if !self.in_force.is_empty() => {
                "Undo what is still in force once it is not needed.".into()
            }
            (Phase::Resolved | Phase::Checking, _) => String::new(),
            (Phase::Cleared, _) => format!(
                "Nothing needs a person. Unless the trouble comes back, this resolves itself {} after it cleared.",
                words::span(
                    chrono::TimeDelta::from_std(settings.resolve_cleared_after).unwrap_or(chrono::TimeDelta::MAX)
                )
            ),
            (Phase::Finished, _) => "Nothing needs a person, so this closes itself.".into(),
            (Phase::Working, Some(run)) => format!("Nothing needs a person yet. The run is at “{}”.", run.step),
            (Phase::Waiting, Some(run)) => format!("“{}” waits for a person.", run.step),
            (_, Some(run)) if self.failure.is_none() => {
                format!("“{}” is still paused at “{}”. Try that again, or abandon the run.", run.title, run.step)
            }
            (_, Some(run)) => format!("Find out why “{}” failed. Then try it again, or abandon the run.", run.step),
            _ if !to_test.is_empty() => format!("Repair the cause, then test {to_test} again."),
            (Phase::Failed, _) => "Repair the cause, then start the runbook again.".into(),
            (Phase::Troubled, _) if let Some(day) = self.known_until => {
                format!("This is left as it is until {day}. Start a runbook if it is repaired sooner.")
            }
            (Phase::Troubled, _) => "Start a runbook for what is still wrong.".into(),
            (Phase::InForce, _) => {
                "Undo what is in force once it is not needed. It stays in the list of temporary changes if you resolve the incident."
                    .into()
            }
            _ => "Resolve the incident if it is over.".into(),
        }
    }
}

impl Failure {
    fn place(&self) -> String {
        let (names, _) = nodes(self.nodes.iter().map(String::as_str));
        let on = if names.is_empty() { names } else { format!(" on {names}") };
        format!("“{}” failed{on} at “{}”", self.run, self.step)
    }
}

impl Trouble {
    /// Without a full stop.
    pub fn describe(&self) -> String {
        let symptom = self.symptom.trim_end_matches('.');
        match self.subjects[0] {
            Subject::Cluster(_) => symptom.into(),
            _ => sentence(format!("{} {symptom}", named(&self.subjects).0)),
        }
    }
}

impl How {
    /// `what` names the jobs or processes.
    pub fn tell(&self, what: &str, core_hours: f64) -> String {
        let work = if core_hours > 0.0 { format!(", which lost {core_hours:.1} core-hours") } else { String::new() };
        match self {
            Self::Ended(Some(JobAction::Requeue)) => format!("We requeued {what}{work}."),
            Self::Ended(Some(JobAction::Hold)) => format!("We held {what}{work}."),
            Self::Ended(_) => format!("We ended {what}{work}."),
            Self::NotSeenToEnd => format!("We tried to end {what}, and have not seen that work."),
            Self::ProcessKilled => format!("We killed {what}."),
            Self::RemainsKilled => format!("Our restart was to kill the processes that were left of {what}."),
            Self::FailedWithNode(node) => {
                format!("The scheduler failed {what} when {} went down.", node.as_deref().unwrap_or("a node"))
            }
            Self::RequeuedFromNode(node) => format!("The scheduler requeued {what} when {node} went down."),
            Self::LeftOnDeadNode(node) => sentence(format!("{what} left the queue while {node} was down.")),
        }
    }
}

/// Each way in which something was lost, with what it took and the core-hours.
fn by_hand<'a>(lost: impl IntoIterator<Item = &'a Lost>) -> Vec<(&'a How, String, f64)> {
    let mut groups = IndexMap::<_, Vec<&Lost>>::new();
    lost.into_iter().for_each(|lost| groups.entry((&lost.how, lost.is_process)).or_default().push(lost));
    let sum_up = |((how, is_process), all): ((&'a How, bool), Vec<&Lost>)| {
        let ids = Vec::from_iter(all.iter().map(|lost| lost.id.as_str()));
        let owner =
            Some(&all[0].owner).filter(|owner| !owner.is_empty() && all.iter().all(|lost| lost.owner == **owner));
        let whose = owner.map(|owner| format!(" of {owner}")).unwrap_or_default();
        let what = numbered(if is_process { "process" } else { "job" }, &ids) + &whose;
        (how, what, all.iter().map(|lost| lost.core_hours).sum())
    };
    groups.into_iter().map(sum_up).collect()
}

fn losses<'a>(lost: impl IntoIterator<Item = &'a Lost>) -> Vec<String> {
    by_hand(lost).into_iter().map(|(how, what, core_hours)| how.tell(&what, core_hours)).collect()
}

fn done(title: &str, result: DeedResult) -> String {
    let result = match result {
        DeedResult::UnderWay => "under way",
        DeedResult::Worked => "done",
        DeedResult::Failed => "sent, but it failed",
        DeedResult::Unknown => "sent, with an unknown outcome",
        DeedResult::Refused => "sent, but not carried out",
    };
    format!("{title}: {result}")
}
