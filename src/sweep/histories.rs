//! Plays random histories on a model of a Slurm cluster, and holds each incident's standing against the model.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{
    fates::{Inquiry, Queue},
    matching::{Known, Place},
};
use crate::{
    cluster::{
        Checks, EpisodeId, IncidentId, Job, JobAction, JobEnd, JobState, Loss, Node, NodeState, Reason, Settings,
        Source, Survey, Time, kind,
    },
    incident::{
        episodes::{Episode, Mend, Subject},
        jobs::KnownJob,
    },
    scheduler,
    standing::{
        How, Phase, Standing,
        facts::{Deed, DeedResult, Facts, Swept},
    },
};

const NODES: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// For one of two causes. A second node with the same cause joins the incident.
    Drain(usize, bool),
    Die(usize),
    Heal(usize),
    ResumeByHand(usize),
    WeResume(usize),
    JobStarts(usize, bool),
    JobEnds(usize),
    WeCancel(usize),
    Sweep,
}

#[derive(Default)]
struct TrueNode {
    is_drained: bool,
    /// It lingers after a resume.
    reason: String,
    is_dead: bool,
    /// Set from when a sweep sees its drain until a sweep or a read-back sees it gone.
    drain_is_known: bool,
    drains_seen: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Running,
    ByItself,
    ByUs,
    Failed,
    Requeued,
}

struct TrueJob {
    job: Job,
    may_requeue: bool,
    end: End,
}

#[derive(Default)]
struct World {
    minutes: i64,
    nodes: [TrueNode; NODES],
    jobs: Vec<TrueJob>,
    /// As the last sweep saw them.
    running: Vec<Job>,
    /// The jobs that a sweep saw running, and the next saw gone from a dead node.
    seen_to_die: BTreeSet<String>,
    known: Known,
    incidents: Vec<((&'static str, String), Facts)>,
}

fn name(node: usize) -> String {
    format!("n{node}")
}

impl World {
    fn now(&self) -> Time {
        Time::UNIX_EPOCH + TimeDelta::minutes(self.minutes)
    }

    fn running_on(&mut self, node: usize) -> impl Iterator<Item = &mut TrueJob> {
        self.jobs.iter_mut().filter(move |job| job.end == End::Running && job.job.nodes == [name(node)])
    }

    fn incident_of(&mut self, node: usize) -> Option<&mut Facts> {
        let episode = self.known.episodes.iter().find(|one| one.lasts() && one.subject.name() == name(node))?;
        Some(&mut self.incidents[episode.incident_id.0 as usize].1)
    }

    fn play(&mut self, event: Event) {
        self.minutes += 1;
        let at = self.now();
        let deed = |losses| Deed {
            title: "A change".into(),
            at,
            result: DeedResult::Worked,
            settled_at: Some(at),
            job_action: Some(JobAction::Cancel),
            losses,
            rebooted: Vec::new(),
            tested: Vec::new(),
        };
        match event {
            Event::Drain(node, is_fan) => {
                self.nodes[node].is_drained = true;
                self.nodes[node].reason = format!("{} {}", if is_fan { "fan at" } else { "ECC errors:" }, self.minutes);
            }
            Event::Die(node) => {
                self.nodes[node].is_dead = true;
                self.running_on(node)
                    .for_each(|job| job.end = if job.may_requeue { End::Requeued } else { End::Failed });
            }
            Event::Heal(node) => self.nodes[node].is_dead = false,
            Event::ResumeByHand(node) => self.nodes[node].is_drained = false,
            Event::WeResume(node) if self.nodes[node].is_drained && !self.nodes[node].is_dead => {
                let Some(facts) = self.incident_of(node) else { return };
                facts.deeds.push(deed(Vec::new()));
                (self.nodes[node].is_drained, self.nodes[node].drain_is_known) = (false, false);
                self.known.mends.push(Mend { subject: Subject::Node(name(node)), kinds: &[kind::DRAINED], at });
            }
            Event::JobStarts(node, may_requeue) if !self.nodes[node].is_drained && !self.nodes[node].is_dead => {
                let job = serde_json::json!({
                    "id": self.jobs.len().to_string(), "owner": "u", "name": "j", "state": "running", "flags": "RUNNING",
                    "nodes": [name(node)], "cores": 1, "started": at,
                });
                self.jobs.push(TrueJob { job: serde_json::from_value(job).unwrap(), may_requeue, end: End::Running });
            }
            Event::JobEnds(node) => self.running_on(node).take(1).for_each(|job| job.end = End::ByItself),
            Event::WeCancel(node) if self.incident_of(node).is_some() => {
                let Some(job) = self.running_on(node).next() else { return };
                job.end = End::ByUs;
                let (job, facts) = (job.job.clone(), self.incident_of(node).unwrap());
                facts.deeds.push(deed(vec![(Loss::of(&job), true)]));
            }
            Event::Sweep => self.sweep(),
            _ => {}
        }
    }

    fn survey(&self) -> Survey {
        let node = |(at, truth): (usize, &TrueNode)| {
            let (state, flags) = match (truth.is_dead, truth.is_drained) {
                (true, true) => (NodeState::NotResponding, "DOWN+DRAIN+NOT_RESPONDING"),
                (true, false) => (NodeState::NotResponding, "DOWN+NOT_RESPONDING"),
                (false, true) => (NodeState::Drained, "IDLE+DRAIN"),
                (false, false) => (NodeState::Idle, "IDLE"),
            };
            let parts = [truth.reason.as_str(), if truth.is_dead { "Not responding" } else { "" }];
            let text = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" : ");
            let reason = Some(Reason { text, ..Reason::default() });
            Node { name: name(at), state, flags: flags.into(), closed: truth.is_drained, reason, ..Node::default() }
        };
        let nodes = Vec::from_iter(self.nodes.iter().enumerate().map(node));
        let slurm = scheduler::ALL.iter().find(|scheduler| scheduler.name() == "slurm").unwrap();
        let jobs = self.jobs.iter().filter_map(|TrueJob { job, end, .. }| match end {
            End::Running => Some(job.clone()),
            End::Requeued => Some(Job { state: JobState::Waiting, started: None, nodes: Vec::new(), ..job.clone() }),
            _ => None,
        });
        let findings = nodes.iter().flat_map(|node| slurm.findings(node, &Checks::default())).collect();
        Survey { nodes, jobs: jobs.collect(), findings, partial: false }
    }

    fn sweep(&mut self) {
        let (survey, now) = (self.survey(), self.now());
        let (_, new) = self.known.compare(&survey, now);
        self.known.mends.clear();
        for finding in new {
            let cause = (finding.kind, finding.signature.clone());
            let incident_id = match self.known.place(&[finding]).remove(0) {
                Place::Nowhere => continue,
                Place::Relapse(incident) | Place::With { incident, .. } => incident,
                Place::ItsOwn => {
                    if !self.incidents.iter().any(|(own, _)| *own == cause) {
                        self.known.kinds.insert(IncidentId(self.incidents.len() as i64), finding.kind.into());
                        self.incidents.push((cause.clone(), Facts { kind: finding.kind.into(), ..Facts::default() }));
                    }
                    IncidentId(self.incidents.iter().position(|(own, _)| *own == cause).unwrap() as i64)
                }
            };
            self.known.episodes.push(Episode {
                id: EpisodeId(self.known.episodes.len() as i64),
                incident_id,
                source: Source::Sweep,
                kind: finding.kind.into(),
                subject: Subject::of(finding),
                signature: Some(cause.1),
                symptom: finding.symptom.clone(),
                began_at: now,
                ended_at: None,
                removed: false,
                untold: false,
            });
        }
        self.follow_jobs(&survey);
        for node in &mut self.nodes {
            node.drains_seen += usize::from(node.is_drained && !node.drain_is_known);
            node.drain_is_known = node.is_drained;
        }
        self.check(&survey);
    }

    /// As if a probe of a node's incident had listed its jobs after the sweep before.
    fn follow_jobs(&mut self, survey: &Survey) {
        let ended = self.jobs.iter().filter(|job| !matches!(job.end, End::Running | End::Requeued));
        let ends = ended.map(|job| JobEnd { id: job.job.id.clone(), with_its_node: job.end == End::Failed }).collect();
        let (inquiry, now) = (Inquiry { ends, ..Inquiry::default() }, self.now());
        let queue = Queue::new(survey, &inquiry, now);
        for job in std::mem::take(&mut self.running) {
            let node = (0..NODES).find(|node| job.nodes == [name(*node)]).unwrap();
            let end = self.jobs.iter().find(|own| own.job.id == job.id).unwrap().end;
            if self.nodes[node].is_dead && matches!(end, End::Failed | End::Requeued) {
                self.seen_to_die.insert(job.id.to_string());
            }
            let known = KnownJob::new(IncidentId(0), &job, now - TimeDelta::seconds(1));
            self.incident_of(node).into_iter().for_each(|facts| facts.jobs.extend(queue.follow(&known)));
        }
        self.running = survey.jobs.iter().filter(|job| job.state == JobState::Running).cloned().collect();
    }

    fn true_troubles(&self, nodes: &BTreeSet<String>) -> Vec<(String, &'static str)> {
        let own = self.nodes.iter().enumerate().filter(|(at, _)| nodes.contains(&name(*at)));
        let of_node = |(at, node): (usize, &TrueNode)| {
            let kinds = [(node.is_drained, kind::DRAINED), (node.is_dead, kind::NOT_RESPONDING)];
            kinds.into_iter().filter(|(has, _)| *has).map(move |(_, kind)| (name(at), kind))
        };
        own.flat_map(of_node).collect()
    }

    fn check(&self, survey: &Survey) {
        let (mut filed, mut losses) = (Vec::new(), BTreeMap::new());
        for (at, (_, facts)) in self.incidents.iter().enumerate() {
            let (episodes, others): (Vec<_>, Vec<_>) =
                self.known.episodes.iter().cloned().partition(|episode| episode.incident_id.0 == at as i64);
            let nodes = BTreeSet::from_iter(episodes.iter().map(|episode| episode.subject.name().to_owned()));
            let listed = survey.nodes.iter().filter(|node| nodes.contains(&node.name));
            let standing = Standing::of(&Facts {
                swept: Swept { at: Some(self.now()), is_current: true },
                nodes: listed.map(|node| (node.name.clone(), node.state)).collect(),
                elsewhere: others.into_iter().filter(|one| one.lasts() && nodes.contains(one.subject.name())).collect(),
                episodes,
                ..facts.clone()
            });
            let said = |is_wanted: fn(bool) -> bool| {
                let troubles = standing.troubles.iter().filter(|trouble| is_wanted(trouble.filed_in.is_none()));
                let all =
                    troubles.flat_map(|one| one.subjects.iter().map(|node| (node.name().to_owned(), one.kind.clone())));
                let mut all = Vec::from_iter(all);
                all.sort();
                all
            };
            let (truth, told) = (self.true_troubles(&nodes), standing.tell(&Settings::default()));
            assert_eq!(format!("{:?}", said(|_| true)), format!("{truth:?}"), "{told:?}");
            assert_eq!(standing.phase == Phase::Cleared, said(|is_own| is_own).is_empty(), "{told:?}");
            assert_eq!(told.headline.starts_with("Back in service"), truth.is_empty(), "{told:?}");
            assert_eq!((told.wrong.is_empty(), told.done.len()), (truth.is_empty(), facts.deeds.len()), "{told:?}");
            filed.extend(said(|is_own| is_own));
            for lost in standing.lost {
                assert_eq!(losses.insert(lost.id, lost.how), None, "a loss is told twice");
            }
        }
        filed.sort();
        let truth = self.true_troubles(&(0..NODES).map(name).collect());
        assert_eq!(format!("{filed:?}"), format!("{truth:?}"), "each trouble is filed once");
        for (at, node) in self.nodes.iter().enumerate() {
            let drains =
                self.known.episodes.iter().filter(|one| one.kind == kind::DRAINED && one.subject.name() == name(at));
            assert_eq!(drains.count(), node.drains_seen, "the drains of {}", name(at));
        }
        for TrueJob { job, end, .. } in &self.jobs {
            let must_be_told = *end == End::ByUs || self.seen_to_die.contains(job.id.as_str());
            match (end, losses.get(job.id.as_str())) {
                (_, None) => assert!(!must_be_told, "job {} is {end:?}, and nobody is told", job.id),
                (End::ByUs, Some(How::Ended(_)))
                | (End::Failed, Some(How::FailedWithNode(_)))
                | (End::Requeued, Some(How::RequeuedFromNode(_))) => {}
                (_, Some(how)) => panic!("job {} is {end:?}, but is told as {how:?}", job.id),
            }
        }
    }
}

#[test]
fn the_standing_is_true_of_any_history() {
    let node = || 0..NODES;
    let event = prop_oneof![
        3 => (node(), any::<bool>()).prop_map(|(node, is_fan)| Event::Drain(node, is_fan)),
        2 => node().prop_map(Event::Die),
        3 => node().prop_map(Event::Heal),
        2 => node().prop_map(Event::ResumeByHand),
        3 => node().prop_map(Event::WeResume),
        4 => (node(), any::<bool>()).prop_map(|(node, may_requeue)| Event::JobStarts(node, may_requeue)),
        1 => node().prop_map(Event::JobEnds),
        2 => node().prop_map(Event::WeCancel),
        6 => Just(Event::Sweep),
    ];
    let config = Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&vec(event, 1..60), |events| {
        let mut world = World::default();
        events.into_iter().chain([Event::Sweep]).for_each(|event| world.play(event));
        Ok(())
    });
    outcome.unwrap();
}
