//! Finds the targets of a waiting plan that no longer need it. This only informs: the gate plans afresh before it sends.

use serde::{Deserialize, Serialize};

use super::watch::{Sight, Watch};
use crate::{
    cluster::{JobState, Target, Time, arguments::Text, hostlist, words},
    gate::{ChangeRecord, State},
    incident::Incident,
    register::DRAIN,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lapsed {
    plan_hash: String,
    targets: Vec<(String, Why)>,
    /// When the sweep began that first saw it so.
    pub at: Time,
    /// It is so for every target.
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Why {
    InService,
    LeftTheQueue,
    NotHeld,
}

impl Lapsed {
    pub(super) fn find(sight: &Sight<'_>, incident: &Incident, change: &ChangeRecord) -> Option<Self> {
        let jobs = std::collections::HashSet::<_>::from_iter(change.args.list("jobs").unwrap_or_default());
        let releases = change.args.get::<Text>("how").is_ok_and(|how| how.eq_ignore_ascii_case("release"));
        let why = |target: &Target| {
            if target.lifts.as_deref() == Some(DRAIN) {
                let node = sight.nodes.get(target.key.as_str())?;
                return (!node.closed && node.state.in_service()).then_some(Why::InService);
            }
            // A sweep may list the waiting tasks of an array as one job, so it is believed only of those that it knows.
            let is_swept = !target.nodes.is_empty() || incident.signature.is_some();
            match sight.jobs.get(jobs.get(&target.key)?.as_str()).map(|job| job.state) {
                None | Some(JobState::Ended) => (is_swept && !sight.is_partial).then_some(Why::LeftTheQueue),
                Some(state) => (releases && state != JobState::Held).then_some(Why::NotHeld),
            }
        };
        let all = &change.plan.targets;
        let targets: Vec<_> = all.iter().filter_map(|target| Some((target.key.clone(), why(target)?))).collect();
        let (plan_hash, is_whole) = (change.plan_hash.clone(), targets.len() == all.len());
        (change.awaits_consent() && !targets.is_empty()).then_some(Self {
            plan_hash,
            targets,
            at: sight.began,
            is_whole,
        })
    }

    pub(super) fn says_the_same(one: Option<&Self>, other: Option<&Self>) -> bool {
        one.map(|one| (&one.plan_hash, &one.targets)) == other.map(|other| (&other.plan_hash, &other.targets))
    }

    pub fn keys(&self) -> Vec<String> {
        self.targets.iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn sentences(&self) -> String {
        let sentence = |why: Why| {
            let keys: Vec<_> = self.targets.iter().filter(|(_, own)| *own == why).map(|(key, _)| key.clone()).collect();
            let (job, is, has) = if keys.len() == 1 { ("Job", "is", "has") } else { ("Jobs", "are", "have") };
            let [nodes, jobs] = [hostlist::fold(&keys), keys.join(", ")].map(|list| words::shorten(&list, 300));
            (!keys.is_empty()).then(|| match why {
                Why::InService => format!("{nodes} {is} already in service."),
                Why::LeftTheQueue => format!("{job} {jobs} {has} left the queue."),
                Why::NotHeld => format!("{job} {jobs} {is} no longer held."),
            })
        };
        Vec::from_iter([Why::InService, Why::LeftTheQueue, Why::NotHeld].into_iter().filter_map(sentence)).join(" ")
    }
}

impl Watch {
    pub fn lapsed(&self, change: &ChangeRecord) -> Option<&Lapsed> {
        self.notes.lapsed.as_ref().filter(|lapsed| change.awaits_consent() && lapsed.plan_hash == change.plan_hash)
    }
}

impl ChangeRecord {
    pub(super) fn awaits_consent(&self) -> bool {
        matches!(self.state, State::Proposed | State::AwaitingApproval)
    }
}
