//! Follows the jobs of open incidents until they leave, and learns how they left.

use std::collections::{BTreeSet, HashMap, HashSet};

use sqlx::PgConnection;

use super::Sweep;
use crate::{
    cluster::{Job, JobEnd, JobFilter, JobId, NodeState, Survey, Time, kind},
    error::Result,
    evidence::Recorder,
    incident::{
        Incident, episodes,
        jobs::{self, Fate, KnownJob},
    },
    inventory,
};

/// What the scheduler says of the jobs that the survey lacks.
#[derive(Default)]
pub struct Inquiry {
    /// The jobs that the sweep before saw on nodes which are down now, with those nodes.
    pub on_dead_nodes: Vec<Job>,
    pub asked: HashSet<String>,
    /// A survey may fold waiting array tasks into one row.
    pub still_queued: Vec<Job>,
    pub ends: Vec<JobEnd>,
}

/// The queue as one sweep saw it.
pub struct Queue<'a> {
    jobs: HashMap<&'a str, &'a Job>,
    ends: HashMap<&'a str, &'a JobEnd>,
    asked: &'a HashSet<String>,
    down: HashSet<&'a str>,
    read_at: Time,
}

fn down_nodes(survey: &Survey) -> HashSet<&str> {
    let lost =
        survey.findings.iter().filter(|finding| finding.is_silence()).flat_map(|finding| finding.node.as_deref());
    let silent = survey.nodes.iter().filter(|node| node.state == NodeState::NotResponding);
    lost.chain(silent.map(|node| node.name.as_str())).collect()
}

impl<'a> Queue<'a> {
    pub fn new(survey: &'a Survey, inquiry: &'a Inquiry, read_at: Time) -> Self {
        Self {
            jobs: survey.jobs.iter().chain(&inquiry.still_queued).map(|job| (job.id.as_str(), job)).collect(),
            ends: inquiry.ends.iter().map(|end| (end.id.as_str(), end)).collect(),
            asked: &inquiry.asked,
            down: down_nodes(survey),
            read_at,
        }
    }

    /// The job as it is now, if that differs from what is known.
    pub fn follow(&self, known: &KnownJob) -> Option<KnownJob> {
        // A probe has seen it since this sweep began.
        if known.seen_at >= self.read_at {
            return None;
        }
        let fate = match (self.jobs.get(known.job.as_str()), self.ends.get(known.job.as_str())) {
            (Some(job), _) if known.started.is_some() && job.started != known.started => Fate::Requeued,
            (Some(job), _) if (Some(job.state), job.started) == (known.state, known.started) => return None,
            (Some(job), _) => return Some(KnownJob::new(known.incident_id, job, self.read_at)),
            (None, Some(end)) if end.with_its_node => Fate::LostWithNode,
            (None, Some(_)) => Fate::Ended,
            (None, None) if self.asked.contains(&known.job) => Fate::Left,
            (None, None) => return None,
        };
        let down_node = known.nodes.iter().find(|node| self.down.contains(node.as_str())).cloned();
        Some(KnownJob { fate: Some(fate), fate_at: Some(self.read_at), down_node, ..known.clone() })
    }

    fn has_as_before(&self, earlier: &Job) -> bool {
        self.jobs.get(earlier.id.as_str()).is_some_and(|job| job.started == earlier.started)
    }
}

impl Sweep<'_> {
    /// Asks nothing unless a job has gone that matters to an incident. Call before the inventory is replaced.
    pub(super) async fn inquire(&self, survey: &Survey) -> sqlx::Result<Inquiry> {
        let mut db = self.engine.pool.acquire().await?;
        let on_dead_nodes =
            inventory::jobs_on(&mut db, &self.cluster.name, &Vec::from_iter(down_nodes(survey))).await?;
        let followed = jobs::followed(&mut db, &self.cluster.name).await?;
        drop(db);
        let mut inquiry = Inquiry { on_dead_nodes, ..Inquiry::default() };
        let known = followed.iter().map(|job| job.job.as_str());
        let mut missing = BTreeSet::from_iter(known.chain(inquiry.on_dead_nodes.iter().map(|job| job.id.as_str())));
        let jobs = if missing.is_empty() { &[][..] } else { &survey.jobs };
        for job in jobs {
            // An array that was known by its number is there as long as any of its tasks is.
            let array = job.id.as_str().split(['_', '+', '.']).next();
            // A job that was known by a short id must be asked for, to come back under that id.
            let array = array.filter(|number| !self.cluster.scheduler.is_id_of(number, job));
            for id in [Some(job.id.as_str()), array, job.local_id.as_deref()].into_iter().flatten() {
                missing.remove(id);
            }
        }
        let missing: Vec<JobId> = missing.into_iter().filter_map(|id| id.parse().ok()).collect();
        if missing.is_empty() || survey.partial {
            return Ok(inquiry);
        }
        let (recorder, scheduler) = (Recorder::new(&self.engine.pool, self.cluster, None), self.cluster.scheduler);
        let Ok(queued) = scheduler.jobs(recorder.context(), JobFilter::Ids(&missing)).await else { return Ok(inquiry) };
        let Ok(ends) = scheduler.job_ends(recorder.context(), &missing).await else { return Ok(inquiry) };
        (inquiry.still_queued, inquiry.ends) = (queued, ends);
        inquiry.asked = missing.iter().map(JobId::to_string).collect();
        Ok(inquiry)
    }

    /// Call once the findings are stored.
    pub(super) async fn follow_jobs(&self, db: &mut PgConnection, survey: &Survey, inquiry: &Inquiry) -> Result<()> {
        let (mut known, open) =
            (jobs::followed(db, &self.cluster.name).await?, Incident::unresolved(db, &self.cluster.name).await?);
        if known.is_empty() && inquiry.on_dead_nodes.is_empty() && open.iter().all(|one| one.jobs.is_empty()) {
            return Ok(());
        }
        let queue = Queue::new(survey, inquiry, self.began);
        let followed: HashSet<_> = known.iter().map(|job| (job.incident_id, job.job.as_str())).collect();
        let own = open.iter().flat_map(|incident| incident.jobs.iter().map(|id| (incident.id, id.as_str())));
        let own = own.filter(|key| !followed.contains(key));
        let mut seen =
            Vec::from_iter(own.filter_map(|(to, id)| Some(KnownJob::new(to, queue.jobs.get(id)?, self.began))));

        // A dead node's jobs are taken up only as they leave: a storm can hold a hundred thousand.
        let gone = Vec::from_iter(inquiry.on_dead_nodes.iter().filter(|job| !queue.has_as_before(job)));
        let nodes = Vec::from_iter(BTreeSet::from_iter(gone.iter().flat_map(|job| job.nodes.clone())));
        let troubles = episodes::lasting_on(db, &self.cluster.name, &nodes).await?;
        let silent = troubles.iter().filter(|episode| episode.kind == kind::NOT_RESPONDING);
        let mut told_in: HashMap<_, _> =
            open.iter().flat_map(|one| one.nodes.iter().map(|node| (node.as_str(), one.id))).collect();
        told_in.extend(silent.map(|episode| (episode.subject.name(), episode.incident_id)));
        let earlier = self.previous.unwrap_or(self.began);
        let left = gone.iter().filter_map(|job| {
            let incident = job.nodes.iter().find_map(|node| told_in.get(node.as_str()))?;
            let is_new = !followed.contains(&(*incident, job.id.as_str()));
            is_new.then(|| KnownJob::new(*incident, job, earlier))
        });
        let left = Vec::from_iter(left);
        seen.extend(left.iter().cloned());
        known.extend(left);

        let (ended, changed): (Vec<_>, Vec<_>) =
            known.iter().filter_map(|job| queue.follow(job)).partition(|job| job.fate.is_some());
        seen.extend(changed);
        // A worker locks the incident before it stores the jobs that a probe saw.
        for incident in BTreeSet::from_iter(seen.iter().chain(&ended).map(|job| job.incident_id)) {
            Incident::hold(db, incident).await?;
        }
        jobs::store(db, &seen).await?;
        Ok(jobs::store_fates(db, &ended).await?)
    }
}
