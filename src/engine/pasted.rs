//! Opening an incident from pasted output. The cluster need not be configured, and is not contacted.

use super::Engine;
use crate::{
    auth::Actor,
    cluster::{Diagnosis, Host, IncidentId, JobId, kind, words},
    db::SentForm,
    error::{Error, Result},
    incident::{Incident, NewIncident, timeline},
    input, inventory, paste,
};

/// As typed.
pub struct PasteOpening<'a> {
    pub cluster: &'a str,
    /// Its place among the paste's findings, or blank for none of them.
    pub finding: &'a str,
    pub title: &'a str,
    pub note: &'a str,
}

impl Engine {
    pub async fn open_from_paste(&self, bytes: Vec<u8>, typed: PasteOpening<'_>, by: &Actor) -> Result<IncidentId> {
        let (read, bytes) = paste::read_apart(bytes).await;
        let read = read?;
        let unknown = || Error::invalid("Choose one of the findings.");
        let finding = match typed.finding.trim() {
            "" => None,
            place => Some(place.parse().ok().and_then(|at: usize| read.findings.get(at)).ok_or_else(unknown)?),
        };
        let name = input::line("cluster's name", typed.cluster)?;
        let configured = self.fleet.get(&name).ok();
        let name = configured.map_or(name, |cluster| cluster.name.clone());
        if configured.is_none() && name.parse::<Host>().is_err() {
            return Err(Error::invalid("A cluster's name may hold letters, digits, dots, dashes and underscores."));
        }
        let seen = finding.and_then(|finding| finding.scheduler).or(read.outputs.iter().find_map(|of| of.scheduler));
        let scheduler = match (configured.map(|cluster| cluster.scheduler.name()), seen) {
            (Some(own), Some(seen)) if own != seen => {
                return Err(Error::invalid(format!("{name} runs {own}, but this is output of {seen}.")));
            }
            (own, seen) => own.or(seen).unwrap_or("unknown"),
        };
        let usual = finding.map_or(format!("Output of {}", read.outputs[0].command), |finding| finding.summary.clone());
        let title = input::optional_line("title", typed.title)?.unwrap_or(usual);
        let (mut nodes, mut jobs) = finding.map(|of| (of.nodes.clone(), of.jobs.clone())).unwrap_or_default();
        nodes.retain(|node| node.parse::<Host>().is_ok());
        jobs.retain(|job| job.parse::<JobId>().is_ok());

        let form =
            SentForm::new(&by.name, &["paste", &words::sha256(&bytes), &name, typed.finding, &title, typed.note]);
        let mut db = self.pool.begin().await?;
        if let Some(incident) = form.has_opened(&mut db).await? {
            return Ok(incident);
        }
        // Runbooks need the names as the last sweep spells them, where it has them.
        let nodes = match inventory::resolve(&mut db, &name, &nodes.join(",")).await {
            Err(Error::Invalid(_)) => nodes,
            other => other?,
        };
        let new = NewIncident {
            cluster: &name,
            scheduler,
            kind: finding.map_or(kind::NODE, |finding| finding.kind),
            signature: None,
            title: &title,
            severity: finding.map(|finding| finding.severity).unwrap_or_default(),
            nodes: &nodes,
            jobs: &jobs,
        };
        let incident = Incident::open(&mut db, new, &by.name).await?;
        form.record(&mut db, incident.id).await?;
        incident.adopt(&mut db, by).await?;
        let commands: Vec<_> = read.outputs.iter().map(|output| output.command).collect();
        timeline::attach(&mut db, incident.id, by, &format!("Pasted: {}", commands.join("; ")), bytes).await?;
        if let Some(finding) = finding {
            let sentence = format!("{}. {}", finding.summary.trim_end_matches('.'), finding.next.replace('`', ""));
            Incident::diagnose(&mut db, incident.id, &Diagnosis { sentence, cause: finding.summary.clone() }).await?;
        }
        if !typed.note.trim().is_empty() {
            incident.note(&mut db, by, typed.note).await?;
        }
        db.commit().await?;
        Ok(incident.id)
    }
}
