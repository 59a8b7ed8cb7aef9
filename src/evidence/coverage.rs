//! Which subjects the stored evidence is about. Only a stored reading can add to this.

use std::{collections::HashMap, time::Duration};

use sqlx::{PgConnection, types::Json};

use crate::cluster::{IncidentId, Need, Outcome, Problem, ReadingId, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Covered {
    Stored,
    /// Tried, and the failed attempt is stored.
    Failed(Problem),
    /// Never read, or too long ago.
    Missing,
}

#[derive(Clone, Debug)]
pub struct Coverage {
    pub need: Need,
    pub covered: Covered,
    pub reading: Option<(ReadingId, Time)>,
}

struct Row {
    probe: String,
    subject: String,
    reading_id: ReadingId,
    at: Time,
    problem: Option<Json<Problem>>,
}

pub(super) async fn record(db: &mut PgConnection, reading: ReadingId, outcome: &Outcome) -> sqlx::Result<()> {
    let covers = outcome.covers.iter().map(|subject| (subject.as_str(), None));
    // Collected last, so that one miss outweighs a cover of the same subject.
    let misses = outcome.misses.iter().map(|(subject, problem)| (subject.as_str(), Some(Json(problem))));
    let (subjects, problems): (Vec<_>, Vec<_>) = covers.chain(misses).collect::<HashMap<_, _>>().into_iter().unzip();
    let query = sqlx::query!(
        "INSERT INTO coverage SELECT incident_id, probe, subject, at, id, problem
         FROM readings, unnest($2::text[], $3::jsonb[]) AS t (subject, problem) WHERE id = $1
         ON CONFLICT (incident_id, probe, subject)
         DO UPDATE SET at = excluded.at, reading_id = excluded.reading_id, problem = excluded.problem",
        reading.0,
        subjects as _,
        problems as _,
    );
    query.execute(db).await.map(drop)
}

/// What rested on readings whose bytes are gone is not covered any more.
pub(super) async fn forget(db: &mut PgConnection, readings: &[ReadingId]) -> sqlx::Result<()> {
    sqlx::query!("DELETE FROM coverage WHERE reading_id = ANY($1)", readings as _).execute(db).await.map(drop)
}

pub async fn of(
    db: &mut PgConnection,
    incident: IncidentId,
    needs: Vec<Need>,
    max_age: Duration,
) -> sqlx::Result<Vec<Coverage>> {
    let rows: Vec<Row> = sqlx::query_as!(
        Row,
        "SELECT probe, subject, reading_id, at, problem FROM coverage
         WHERE incident_id = $1 AND subject = ANY($2) AND at > clock_timestamp() - $3::interval",
        incident.0,
        needs.iter().map(|need| need.subject.as_str()).collect::<Vec<_>>() as _,
        max_age as _,
    )
    .fetch_all(db)
    .await?;
    let fresh: HashMap<_, _> = rows.iter().map(|row| ((&row.probe, &row.subject), row)).collect();
    let cover = |need: Need| {
        let row = fresh.get(&(&need.probe, &need.subject)).copied();
        let covered = match row.map(|row| &row.problem) {
            Some(None) => Covered::Stored,
            Some(Some(Json(problem))) => Covered::Failed(problem.clone()),
            None => Covered::Missing,
        };
        Coverage { covered, reading: row.map(|row| (row.reading_id, row.at)), need: need.clone() }
    };
    Ok(needs.into_iter().map(cover).collect())
}
