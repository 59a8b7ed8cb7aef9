//! What sweeps have seen of a run's nodes and jobs, and so when its question is to be read again.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, types::Json};

use super::premise::Lapsed;
use crate::cluster::{Job, Node, NodeState, RunId, Survey, Time};

/// The pause before the n-th reading in a row is n² seconds, up to these.
const LONGEST_PAUSE_FOR_STATES: i64 = 600;
const LONGEST_PAUSE_FOR_JOBS: i64 = 3600;

/// One sweep's result, for looking things up.
pub(super) struct Sight<'a> {
    pub nodes: HashMap<&'a str, &'a Node>,
    pub jobs: HashMap<&'a str, &'a Job>,
    jobs_on: HashMap<&'a str, Vec<&'a Job>>,
    pub is_partial: bool,
    pub began: Time,
}

/// Another release may hash differently. That costs one reading.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Digest {
    /// Who is in trouble, and the state of each.
    states: u32,
    /// The jobs on the nodes. On a busy node, this changes with every sweep.
    jobs: u32,
}

impl<'a> Sight<'a> {
    pub fn new(survey: &'a Survey, began: Time) -> Self {
        let mut jobs_on = HashMap::<_, Vec<_>>::new();
        for job in survey.jobs.iter().filter(|job| job.state.has_processes()) {
            job.nodes.iter().for_each(|node| jobs_on.entry(node.as_str()).or_default().push(job));
        }
        Self {
            nodes: survey.nodes.iter().map(|node| (node.name.as_str(), node)).collect(),
            jobs: survey.jobs.iter().map(|job| (job.id.as_str(), job)).collect(),
            jobs_on,
            is_partial: survey.partial,
            began,
        }
    }

    pub fn digest(&self, nodes: &[String], jobs: &[String], troubles: impl Hash) -> Digest {
        let (mut states, mut running) = (DefaultHasher::new(), DefaultHasher::new());
        (nodes, jobs, troubles).hash(&mut states);
        for name in nodes {
            let own = self.jobs_on.get(name.as_str()).map_or(&[][..], Vec::as_slice);
            std::collections::BTreeSet::from_iter(own.iter().map(|job| (&job.id, job.started))).hash(&mut running);
            let Some(node) = self.nodes.get(name.as_str()) else { continue };
            // While jobs come and go, so do the flags that say how full the node is.
            let flags = (node.state != NodeState::Busy && own.is_empty()).then_some(&node.flags);
            (name, node.state, node.closed, node.reason_text(), node.memory_mb, flags).hash(&mut states);
        }
        jobs.iter().for_each(|id| self.jobs.get(id.as_str()).map(|job| (job.state, job.started)).hash(&mut states));
        Digest { states: states.finish() as u32, jobs: running.finish() as u32 }
    }
}

/// What a person had entered into a question's form when they asked for a fresh look.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unsent {
    pub by: String,
    pub fields: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    /// As of the latest sweep.
    pub seen: Option<Digest>,
    /// As of the last sweep before the reading. Unknown for a run that a person has started, which is therefore read
    /// once more.
    read: Option<Digest>,
    read_at: Option<Time>,
    /// How often it has read again since a person last asked for that.
    readings: i64,
    pub unsent: Option<Unsent>,
    pub lapsed: Option<Lapsed>,
}

/// Whoever stores it holds the incident's lock.
#[derive(Clone, Debug)]
pub struct Watch {
    run: RunId,
    pub(super) notes: Notes,
}

impl Watch {
    pub async fn of(db: &mut PgConnection, run: RunId) -> sqlx::Result<Self> {
        let query =
            sqlx::query_scalar!(r#"SELECT notes AS "notes: Json<Notes>" FROM watches WHERE run_id = $1"#, run.0);
        let notes: Option<Json<Notes>> = query.fetch_optional(db).await?;
        Ok(Self { run, notes: notes.map(|notes| notes.0).unwrap_or_default() })
    }

    /// For a run whose reads begin after the sweep that saw this.
    pub(super) fn new(run: RunId, seen: Option<Digest>) -> Self {
        Self { run, notes: Notes { seen, read: seen, ..Notes::default() } }
    }

    pub(super) async fn store(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "INSERT INTO watches VALUES ($1, $2) ON CONFLICT (run_id) DO UPDATE SET notes = $2",
            self.run.0,
            Json(&self.notes) as _,
        );
        query.execute(db).await.map(drop)
    }

    /// `self` is as it was when the reading began.
    pub(super) async fn note_reading(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        self.note_try(db, self.notes.seen).await
    }

    /// What has changed is still to be read, after the usual pause.
    pub(super) async fn note_failure(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        self.note_try(db, self.notes.read).await
    }

    async fn note_try(&self, db: &mut PgConnection, read: Option<Digest>) -> sqlx::Result<()> {
        let mut now = Self::of(db, self.run).await?;
        now.notes.read = read;
        now.notes.read_at = Some(chrono::Utc::now());
        now.notes.readings += 1;
        now.store(db).await
    }

    pub(super) async fn note_look(mut self, db: &mut PgConnection, unsent: Option<Unsent>) -> sqlx::Result<()> {
        self.notes.readings = 0;
        self.notes.unsent = unsent.or(self.notes.unsent);
        self.store(db).await
    }

    /// Whether a sweep has seen more change than jobs coming and going.
    pub fn is_outdated(&self) -> bool {
        self.notes.seen.zip(self.notes.read).is_some_and(|(seen, read)| seen.states != read.states)
    }

    pub fn unsent(&self, by: &str) -> Option<&Unsent> {
        self.notes.unsent.as_ref().filter(|unsent| unsent.by == by)
    }

    /// When to read again, if anything has changed.
    pub(super) fn due(&self) -> Option<Time> {
        let Notes { seen, read, read_at, readings, .. } = &self.notes;
        let longest = if self.is_outdated() { LONGEST_PAUSE_FOR_STATES } else { LONGEST_PAUSE_FOR_JOBS };
        let pause = TimeDelta::seconds(readings.saturating_mul(*readings).min(longest));
        (seen.is_some() && seen != read).then(|| read_at.map_or_else(chrono::Utc::now, |at| at + pause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_that_never_rest_are_read_ever_less_often() {
        let start = chrono::Utc::now();
        let readings_in_a_day = |seen| {
            let mut watch = Watch::new(RunId(1), Some(Digest { states: 0, jobs: 0 }));
            assert_eq!(watch.due(), None);
            (watch.notes.seen, watch.notes.read_at) = (Some(seen), Some(start));
            while let Some(due) = watch.due().filter(|due| *due < start + TimeDelta::days(1)) {
                (watch.notes.read_at, watch.notes.readings) = (Some(due), watch.notes.readings + 1);
            }
            watch.notes.readings
        };
        assert!((24..70).contains(&readings_in_a_day(Digest { states: 0, jobs: 1 })));
        assert!((144..170).contains(&readings_in_a_day(Digest { states: 1, jobs: 1 })));
    }
}
