//! Matches a sweep's findings to the incidents that are open.

use std::collections::{BTreeMap, HashMap, HashSet};

use sqlx::PgConnection;

use super::Sweep;
use crate::{
    auth::SERVICE,
    cluster::{Finding, IncidentId, NodeState, Survey, Time, kind, words},
    error::Result,
    incident::timeline::{self, Kind, NewEntry},
    register,
};

#[derive(sqlx::FromRow)]
struct Known {
    incident_id: IncidentId,
    key: String,
    subject: String,
    symptom: String,
    cleared_at: Option<Time>,
    signature: Option<String>,
    about_node: bool,
}

impl Sweep<'_> {
    pub(super) async fn reconcile(&self, db: &mut PgConnection, survey: &Survey) -> Result<()> {
        let known: Vec<Known> = sqlx::query_as(
            "SELECT findings.*, signature, subject = ANY(nodes) AND subject <> $2 AS about_node FROM findings JOIN incidents ON id = incident_id
             WHERE cluster = $1 AND resolved_at IS NULL ORDER BY cleared_at NULLS FIRST, id",
        )
        .bind(&self.cluster.name)
        .bind(self.cluster.head.as_str())
        .fetch_all(&mut *db)
        .await?;
        let mut unplaced: HashMap<_, _> = survey.findings.iter().map(|finding| (finding.key(), finding)).collect();
        // A finding about a node clears only when that node was read.
        let read =
            survey.nodes.iter().filter(|node| !matches!(node.state, NodeState::Unknown | NodeState::NotResponding));
        let subjects: HashSet<_> = known.iter().map(|row| &row.subject).collect();
        let read: HashSet<_> = read.map(|node| &node.name).filter(|name| subjects.contains(name)).collect();
        let (mut cleared, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for row in &known {
            let active = row.cleared_at.is_none();
            match unplaced.get(&row.key) {
                // After it has cleared, only the same cause is the same incident.
                Some(&finding) if active || row.signature.as_ref() == Some(&finding.signature) => {
                    unplaced.remove(&row.key);
                    if !active || row.symptom != finding.symptom {
                        seen.entry(row.incident_id).or_default().push(finding);
                    }
                }
                None if active && (read.contains(&row.subject) || !(survey.partial || row.about_node)) => {
                    cleared.entry(row.incident_id).or_default().push(row)
                }
                _ => {}
            }
        }
        for (incident, rows) in cleared {
            clear(db, incident, &rows).await?;
        }
        for (incident, findings) in seen {
            attach(db, incident, &findings, "Seen again").await?;
        }
        let findings = self.settled(db, unplaced.into_values().collect()).await?;
        let findings = self.unexplained(db, findings).await?;
        self.open_incidents(db, findings).await
    }

    /// Keeps those that have lasted as long as they must.
    async fn settled<'a>(
        &self,
        db: &mut PgConnection,
        mut findings: Vec<&'a Finding>,
    ) -> sqlx::Result<Vec<&'a Finding>> {
        let since: Vec<(String, Time)> = sqlx::query_as(
            "WITH gone AS (DELETE FROM sightings WHERE cluster = $1 AND key <> ALL($2)),
                  new AS (INSERT INTO sightings SELECT $1, unnest($2::text[]), $3 ON CONFLICT DO NOTHING)
             SELECT key, since FROM sightings WHERE cluster = $1",
        )
        .bind(&self.cluster.name)
        .bind(
            findings
                .iter()
                .filter(|finding| !finding.settle.is_zero())
                .map(|finding| finding.key())
                .collect::<Vec<_>>(),
        )
        .bind(self.began)
        .fetch_all(db)
        .await?;
        let since: HashMap<_, _> = since.into_iter().collect();
        findings.retain(|finding| *since.get(&finding.key()).unwrap_or(&self.began) + finding.settle <= self.began);
        Ok(findings)
    }

    /// Takes out what our own work explains, and what was mended while the sweep was reading.
    async fn unexplained<'a>(&self, db: &mut PgConnection, findings: Vec<&'a Finding>) -> Result<Vec<&'a Finding>> {
        if findings.is_empty() {
            return Ok(findings);
        }
        let outdated: Vec<String> = sqlx::query_scalar(
            "SELECT unnest(nodes || jobs) FROM incidents WHERE cluster = $1 AND resolved_at > $2
             UNION SELECT unnest(changes.nodes) FROM changes JOIN incidents ON incidents.id = incident_id
             WHERE cluster = $1 AND settled_at > $2",
        )
        .bind(&self.cluster.name)
        .bind(self.began)
        .fetch_all(&mut *db)
        .await?;
        let at_work: Vec<(String, IncidentId)> = sqlx::query_as(
            "SELECT node, incident_id FROM locks WHERE cluster = $1
               AND EXISTS (SELECT FROM runs WHERE runs.incident_id = locks.incident_id AND ended_at IS NULL)",
        )
        .bind(&self.cluster.name)
        .fetch_all(&mut *db)
        .await?;
        let (outdated, at_work) = (HashSet::<_>::from_iter(outdated), HashMap::<_, _>::from_iter(at_work));
        let drains =
            register::in_force(db, &self.cluster.name).await?.into_iter().filter(|entry| entry.kind == register::DRAIN);
        let drains: HashSet<_> = drains.map(|entry| entry.node).collect();

        let (mut rest, mut ours) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for finding in findings.into_iter().filter(|finding| !outdated.contains(finding.subject())) {
            let node = finding.node.as_deref().unwrap_or_default();
            // A scheduler that keeps no reasons gives an empty signature.
            let is_ours = finding.signature.is_empty() || finding.symptom.contains(crate::cluster::BYLINE_START);
            let our_drain = is_ours && drains.contains(node);
            match at_work.get(node) {
                _ if our_drain && [kind::DRAINED, kind::OFFLINE].contains(&finding.kind) => {}
                Some(&incident) => ours.entry(incident).or_default().push(finding),
                None => rest.push(finding),
            }
        }
        for (incident, findings) in ours {
            attach(db, incident, &findings, "Seen during this work").await?;
        }
        Ok(rest)
    }
}

pub(super) async fn attach(
    db: &mut PgConnection,
    incident: IncidentId,
    findings: &[&Finding],
    how: &str,
) -> sqlx::Result<()> {
    let summary = format!("{how}: {}", Finding::describe(findings));
    timeline::add(db, incident, NewEntry::new(SERVICE, Kind::Finding, summary)).await?;
    let query = sqlx::query(
        "INSERT INTO findings SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[])
         ON CONFLICT (incident_id, key) DO UPDATE SET symptom = excluded.symptom, cleared_at = NULL",
    );
    query
        .bind(incident)
        .bind(findings.iter().map(|finding| finding.key()).collect::<Vec<_>>())
        .bind(findings.iter().map(|finding| finding.subject()).collect::<Vec<_>>())
        .bind(findings.iter().map(|finding| finding.symptom.as_str()).collect::<Vec<_>>())
        .execute(db)
        .await
        .map(drop)
}

/// Only notes it. A person closes the incident.
async fn clear(db: &mut PgConnection, incident: IncidentId, rows: &[&Known]) -> sqlx::Result<()> {
    let subjects = words::shorten(&crate::cluster::hostlist::fold(rows.iter().map(|row| &row.subject)), 500);
    let summary = format!("The sweep no longer finds this on {subjects}.");
    timeline::add(db, incident, NewEntry::new(SERVICE, Kind::Finding, summary)).await?;
    let query = sqlx::query("UPDATE findings SET cleared_at = now() WHERE incident_id = $1 AND key = ANY($2)");
    query.bind(incident).bind(rows.iter().map(|row| row.key.as_str()).collect::<Vec<_>>()).execute(db).await.map(drop)
}
