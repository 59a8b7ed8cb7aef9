//! A sweep that failed is an incident of its own. It clears no finding.

use sqlx::PgConnection;

use super::Sweep;
use crate::{
    auth::SERVICE,
    cluster::{Diagnosis, Finding, Problem, Severity, Source, kind},
    error::Result,
    incident::{
        Incident, NewIncident,
        episodes::{self, Beginning},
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
        let earlier = open.into_iter().find(|incident| incident.kind == kind::SWEEP_FAILED);
        let untold = earlier.is_some();
        let incident = match earlier {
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
        let mut lasting = episodes::lasting(db, incident.id).await?.pop();
        match &mut lasting {
            // The same failure on every sweep is not new evidence.
            Some(episode) if episode.symptom == problem.what => return Ok(()),
            Some(episode) => {
                episode.symptom.clone_from(&problem.what);
                Incident::lock(db, incident.id).await?;
                episodes::update(db, &[episode]).await?;
            }
            None => {
                let finding = &Finding::new(kind::SWEEP_FAILED, "the cluster", &problem.what);
                Incident::lock(db, incident.id).await?;
                episodes::begin(db, incident.id, Source::Sweep, &[Beginning { finding, at: self.began, untold }])
                    .await?;
            }
        }
        timeline::add_all(db, incident.id, attempts).await?;
        timeline::add(db, incident.id, NewEntry::new(SERVICE, Kind::Finding, &problem.what)).await?;
        let diagnosis = Diagnosis { sentence: problem.to_string(), cause: problem.what.clone() };
        Incident::diagnose(db, incident.id, &diagnosis).await?;
        Ok(())
    }
}
