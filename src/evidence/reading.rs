//! Running a probe, and storing its evidence together with what it made of it.

use sqlx::{PgConnection, PgPool, types::Json};

use super::{Recorder, coverage};
use crate::{
    auth::Actor,
    cluster::{Args, EntryId, IncidentId, Outcome, Probe, Problem, ReadingId, Time},
    error::Result,
    fleet::Cluster,
    health,
    incident::{
        Incident, jobs,
        timeline::{self, NewEntry},
    },
    input,
};

const PURGED: &str = "The evidence for this was purged.";

/// A probe's result that is not yet stored.
pub struct Reading {
    pub outcome: Outcome,
    /// Set if the probe gave up as a whole.
    pub problem: Option<Problem>,
    probe: &'static str,
    cluster: String,
    /// Evidence is as old as its oldest read.
    at: Option<Time>,
    /// Those that were not committed in a batch.
    entries: Vec<NewEntry>,
}

pub async fn take_reading(
    pool: &PgPool,
    cluster: &Cluster,
    incident: IncidentId,
    probe: &dyn Probe,
    args: &Args,
) -> sqlx::Result<Reading> {
    let recorder = Recorder::new(pool, cluster, Some(incident));
    let result = probe.run(recorder.context(), args).await;
    Reading::new(recorder, probe, result)
}

impl Reading {
    pub fn new(recorder: Recorder<'_>, probe: &dyn Probe, result: Result<Outcome, Problem>) -> sqlx::Result<Self> {
        // A probe takes a node that gives no answer for a sick one, so none of its conclusions would hold.
        let result = recorder.want_of_root().map_or(result, Err);
        let cluster = recorder.cluster().to_owned();
        let (mut reads, entries) = (recorder.taken(), recorder.finish()?);
        reads.extend(entries.iter().filter_map(|entry| entry.reserved));
        reads.sort_unstable();
        let problem = result.as_ref().err().cloned();
        let mut outcome = result.unwrap_or_else(Outcome::from);
        outcome.evidence = reads.iter().map(|(id, _)| *id).collect();
        Ok(Self { outcome, problem, probe: probe.name(), cluster, at: reads.iter().map(|(_, at)| *at).min(), entries })
    }

    /// One transaction holds the bytes and the claim that they cover a subject. Returns the id.
    pub async fn store(mut self, db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<ReadingId> {
        // An entry of an early batch can be purged before there is a reading for the purge to reach.
        if self.entries.len() < self.outcome.evidence.len() {
            let purged = sqlx::query_scalar!(
                r#"SELECT EXISTS (SELECT FROM entries WHERE incident_id = $1 AND kind = 'purge' AND refers_to = ANY($2))
                 AS "purged!""#,
                incident.0,
                &self.outcome.evidence as _,
            );
            if purged.fetch_one(&mut *db).await? {
                self.outcome = Outcome {
                    summary: PURGED.into(),
                    blocks: Vec::new(),
                    diagnosis: None,
                    facts: None,
                    ..self.outcome
                };
            }
        }
        timeline::add_all(db, incident, self.entries).await?;
        let id = sqlx::query_scalar!(
            "INSERT INTO readings (incident_id, probe, at, evidence, outcome, facts)
             VALUES ($1, $2, coalesce($3, now()), $4, $5, $6) RETURNING id",
            incident.0,
            self.probe,
            self.at,
            &self.outcome.evidence as _,
            Json(&self.outcome) as _,
            self.outcome.facts as _,
        )
        .fetch_one(&mut *db)
        .await?;
        coverage::record(db, id, &self.outcome).await?;
        jobs::saw(db, incident, &self.outcome.jobs, self.at.unwrap_or_else(chrono::Utc::now)).await?;
        // In one order, so that two readings of the same nodes cannot wait for each other.
        self.outcome.visits.sort_by(|a, b| a.node.cmp(&b.node));
        for visit in &self.outcome.visits {
            health::note_usual(db, &self.cluster, visit).await?;
            health::note_faults(db, incident, visit).await?;
        }
        if let Some(diagnosis) = &self.outcome.diagnosis {
            Incident::diagnose(db, incident, diagnosis).await?;
        }
        Ok(id)
    }
}

pub struct StoredReading {
    pub id: ReadingId,
    pub at: Time,
    pub outcome: Json<Outcome>,
}

/// The latest readings about each job or process of an incident.
pub async fn readings_that_cover(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<StoredReading>> {
    let query = sqlx::query_as!(
        StoredReading,
        "SELECT id, at, outcome FROM readings WHERE id IN (SELECT reading_id FROM coverage WHERE incident_id = $1) ORDER BY id",
        incident.0,
    );
    query.fetch_all(db).await
}

/// Deletes an entry's bytes, and the facts and tables that probes made from them. The entry and its hashes stay.
pub async fn purge(db: &mut PgConnection, incident: &Incident, entry: EntryId, by: &Actor, reason: &str) -> Result<()> {
    let reason = input::text("reason", reason)?;
    timeline::purge(db, incident.id, entry, by, &reason).await?;
    let diagnoses = sqlx::query_scalar!(
        "SELECT outcome->'diagnosis'->>'sentence' FROM readings WHERE incident_id = $1 AND $2 = ANY(evidence)",
        incident.id.0,
        entry.0,
    );
    let diagnoses = Vec::from_iter(diagnoses.fetch_all(&mut *db).await?.into_iter().flatten());
    Incident::forget_diagnosis(db, incident.id, &diagnoses).await?;
    let purged = sqlx::query_scalar!(
        "UPDATE readings SET facts = NULL, outcome = outcome - '{blocks,diagnosis}'::text[]
             || jsonb_build_object('summary', $3::text)
         WHERE incident_id = $1 AND $2 = ANY(evidence) RETURNING id",
        incident.id.0,
        entry.0,
        PURGED,
    );
    let purged = purged.fetch_all(&mut *db).await?;
    coverage::forget(db, &purged).await?;
    Ok(jobs::forget_names(db, incident.id).await?)
}
