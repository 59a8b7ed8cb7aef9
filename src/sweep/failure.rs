//! A sweep that failed is an incident of its own. It clears no finding.

use sqlx::PgConnection;

use super::Sweep;
use crate::{
    auth::SERVICE,
    cluster::{Diagnosis, Problem, Severity, kind},
    error::Result,
    incident::{
        Incident, NewIncident,
        timeline::{self, Kind, NewEntry},
    },
};

impl Sweep<'_> {
    pub(super) async fn report_failure(
        &self,
        db: &mut PgConnection,
        problem: &Problem,
        attempts: Vec<NewEntry>,
    ) -> Result<()> {
        let open = Incident::unresolved(db, &self.cluster.name).await?;
        let incident = match open.into_iter().find(|incident| incident.kind == kind::SWEEP_FAILED) {
            Some(incident) => incident,
            None => {
                let new = NewIncident {
                    cluster: &self.cluster.name,
                    scheduler: self.cluster.scheduler.name(),
                    kind: kind::SWEEP_FAILED,
                    signature: Some(""),
                    title: &format!("The cluster {} cannot be read", self.cluster.name),
                    severity: Severity::High,
                    nodes: &[],
                    jobs: &[],
                };
                super::opening::open_and_tell(db, new).await?
            }
        };
        let news = sqlx::query(
            "INSERT INTO findings (incident_id, key, subject, symptom) VALUES ($1, $2, 'the cluster', $3)
             ON CONFLICT (incident_id, key) DO UPDATE SET symptom = $3, cleared_at = NULL
             WHERE findings.symptom <> $3 OR findings.cleared_at IS NOT NULL",
        );
        // The same failure on every sweep is not new evidence.
        if news.bind(incident.id).bind(kind::SWEEP_FAILED).bind(&problem.what).execute(&mut *db).await?.rows_affected()
            == 1
        {
            timeline::add_all(db, incident.id, attempts).await?;
            timeline::add(db, incident.id, NewEntry::new(SERVICE, Kind::Finding, &problem.what)).await?;
            Incident::diagnose(
                db,
                incident.id,
                &Diagnosis { sentence: problem.to_string(), cause: problem.what.clone() },
            )
            .await?;
        }
        Ok(())
    }
}
