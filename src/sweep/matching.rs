//! What one sweep changes about the troubles that open incidents hold. Nothing here reads or writes.

use std::collections::{HashMap, HashSet};

use crate::{
    cluster::{Finding, IncidentId, Node, NodeState, Source, Survey, Time, kind},
    incident::episodes::{Episode, Mend, Mends, Subject},
};

/// What was known when the sweep was stored.
#[derive(Default)]
pub struct Known {
    /// Those of open incidents, oldest first.
    pub episodes: Vec<Episode>,
    /// The kind of each open incident.
    pub kinds: HashMap<IncidentId, String>,
    /// Those that are known until a date.
    pub silenced: HashSet<IncidentId>,
    /// When the sweep before began.
    pub previous: Option<Time>,
    pub mends: Vec<Mend>,
    /// The nodes and jobs that were changed, or whose incident was resolved, while the sweep was reading.
    pub outdated: HashSet<String>,
    /// The nodes that an incident holds while a run of it is under way.
    pub at_work: HashMap<String, IncidentId>,
    /// The nodes under a drain of ours, with its incident if that is open.
    pub our_drains: HashMap<String, Option<IncidentId>>,
    pub our_fences: HashSet<String>,
    /// Whether a node that the scheduler does not list has been removed.
    pub lists_dead_nodes: bool,
}

pub enum Update {
    Ended,
    /// It has another cause.
    Changed,
    /// Only a figure in it differs, or the sweep has taken it over from another source.
    Reworded,
}

#[derive(Debug, PartialEq)]
pub enum Place {
    /// Our own work explains it, or it may be gone already.
    Nowhere,
    Relapse(IncidentId),
    /// The node is out of service in that incident, or being worked on. `expected` if that work can cause this.
    With {
        incident: IncidentId,
        expected: bool,
    },
    /// The incident of its kind and signature.
    ItsOwn,
}

impl Known {
    /// Updates the episodes that last. Returns the place of each that it changed, and the findings that are new.
    pub fn compare<'a>(&mut self, survey: &'a Survey, now: Time) -> (Vec<(usize, Update)>, Vec<&'a Finding>) {
        let found: HashMap<_, _> = survey.findings.iter().map(|one| ((one.kind, one.subject()), one)).collect();
        let mends = Mends::new(&self.mends);
        let wanted: HashSet<_> = self.episodes.iter().filter_map(|episode| episode.subject.node()).collect();
        let nodes = survey.nodes.iter().filter(|node| wanted.contains(node.name.as_str()));
        let nodes: HashMap<_, _> = nodes.map(|node| (node.name.as_str(), node)).collect();
        let listed_jobs = survey.jobs.iter().filter(|_| survey.partial).map(|job| job.id.as_str()).collect();
        let (mut updates, mut matched) = (Vec::new(), HashSet::new());
        for (place, episode) in self.episodes.iter_mut().enumerate().filter(|(_, episode)| episode.lasts()) {
            let finding = found.get(&(episode.kind.as_str(), episode.subject.name())).copied();
            if episode.source != Source::Sweep && finding.is_none() {
                continue;
            }
            // The trouble may be back before any sweep has seen it gone.
            let mend = mends.end_of(episode);
            let node = episode.subject.node().and_then(|name| nodes.get(name).copied());
            let update = match (mend, finding) {
                // The sweep after the paste did not see it, so what is found now is another trouble.
                _ if episode.source != Source::Sweep && Some(episode.began_at) < self.previous => {
                    episode.ended_at = Some(now);
                    Some(Update::Reworded)
                }
                (Some(at), _) => {
                    episode.ended_at = Some(at);
                    Some(Update::Ended)
                }
                (None, Some(finding)) => {
                    matched.insert((finding.kind, finding.subject()));
                    carry_on(episode, finding)
                }
                (None, None) if was_read(episode, node, (survey, &listed_jobs), self.lists_dead_nodes) => {
                    (episode.ended_at, episode.removed) = (Some(now), is_of_a_worker(episode) && node.is_none());
                    Some(Update::Ended)
                }
                (None, None) => None,
            };
            updates.extend(update.map(|update| (place, update)));
        }
        (updates, survey.findings.iter().filter(|one| matched.insert((one.kind, one.subject()))).collect())
    }

    /// Call after `compare`.
    pub fn place(&self, findings: &[&Finding]) -> Vec<Place> {
        let mut episodes = HashMap::<_, Vec<_>>::new();
        let lasting = self.episodes.iter().filter(|episode| episode.lasts());
        // Such an incident was silenced for those that are still in trouble, not for one that had recovered.
        let left: HashSet<_> =
            lasting.map(|episode| episode.incident_id).filter(|id| self.silenced.contains(id)).collect();
        let counts = |one: &&Episode| one.source == Source::Sweep && (one.lasts() || !left.contains(&one.incident_id));
        self.episodes
            .iter()
            .filter(counts)
            .for_each(|episode| episodes.entry(&episode.subject).or_default().push(episode));
        let own = |finding| episodes.get(&Subject::of(finding)).map_or(&[][..], Vec::as_slice);
        findings.iter().map(|&finding| self.place_one(finding, own(finding))).collect()
    }

    fn place_one(&self, finding: &Finding, own: &[&Episode]) -> Place {
        let node = finding.node.as_deref().unwrap_or_default();
        let (our_drain, at_work) = (self.our_drains.get(node), self.at_work.get(node).copied());
        if self.outdated.contains(finding.subject()) || (finding.may_be_ours && our_drain.is_some()) {
            return Place::Nowhere;
        }
        // A reboot makes a node silent, and its first dummy job may fail.
        let may_be_our_work = self.our_fences.contains(node) || (our_drain.is_some() && finding.is_silence());
        if let Some(incident) = at_work.filter(|_| may_be_our_work) {
            return Place::With { incident, expected: true };
        }
        let is_same = |earlier: &&&Episode| {
            earlier.kind == finding.kind
                && self.kinds.get(&earlier.incident_id) == Some(&earlier.kind)
                && earlier.signature.as_ref().is_none_or(|was| *was == finding.signature)
        };
        if let Some(earlier) = own.iter().rfind(is_same) {
            return Place::Relapse(earlier.incident_id);
        }
        let keeps_it_out = |one: &&&Episode| one.lasts() && kind::OUT_OF_SERVICE.contains(&one.kind.as_str());
        let out_in = own.iter().find(keeps_it_out).map(|episode| episode.incident_id);
        match at_work.or(our_drain.copied().flatten()).or(out_in) {
            Some(incident) => Place::With { incident, expected: false },
            None => Place::ItsOwn,
        }
    }
}

fn carry_on(episode: &mut Episode, finding: &Finding) -> Option<Update> {
    let is_same = episode.source == Source::Sweep && episode.signature.as_ref() == Some(&finding.signature);
    if is_same && episode.symptom == finding.symptom {
        return None;
    }
    let was_known = episode.source == Source::Sweep && episode.signature.is_some();
    let has_changed = was_known && !is_same;
    episode.untold |= has_changed && !finding.may_be_ours;
    (episode.source, episode.signature) = (Source::Sweep, Some(finding.signature.clone()));
    episode.symptom.clone_from(&finding.symptom);
    Some(if has_changed { Update::Changed } else { Update::Reworded })
}

fn is_of_a_worker(episode: &Episode) -> bool {
    episode.subject.node().is_some() && episode.kind != kind::ACCESS_NODE
}

/// Whether the survey would have found this trouble, had it still been there.
fn was_read(
    episode: &Episode,
    node: Option<&Node>,
    (survey, listed_jobs): (&Survey, &HashSet<&str>),
    lists_dead_nodes: bool,
) -> bool {
    match node {
        _ if episode.kind == kind::SWEEP_FAILED => true,
        _ if matches!(episode.subject, Subject::Job(_)) => {
            !survey.partial || listed_jobs.contains(episode.subject.name())
        }
        _ if !is_of_a_worker(episode) => !survey.partial,
        None => lists_dead_nodes && !survey.partial,
        Some(_) if episode.kind == kind::ORPHAN_SLOT && survey.partial => false,
        Some(node) if node.state == NodeState::Unknown => false,
        // The scheduler knows whether it has drained a node, whatever the node does.
        Some(node) if node.state == NodeState::NotResponding => {
            [kind::DRAINED, kind::OFFLINE].contains(&episode.kind.as_str()) && !node.closed
        }
        Some(node) if node.state == NodeState::Down => episode.kind != kind::HIGH_LOAD,
        Some(_) => true,
    }
}
