//! Opening an incident from pasted output. The cluster need not be configured, and is not contacted.

use std::collections::HashMap;

use sqlx::PgConnection;

use super::Engine;
use crate::{
    auth::Actor,
    cluster::{Diagnosis, Finding, Host, IncidentId, JobId, Source, adjective, health::Rules, kind, words},
    error::{Error, Result},
    incident::{
        Incident, NewIncident, SentForm,
        episodes::{self, Beginning},
        locks, timeline,
    },
    input, inventory, paste,
};

/// As typed.
pub struct PasteOpening<'a> {
    pub cluster: &'a str,
    /// Its place among the paste's findings, or blank for none of them.
    pub finding: &'a str,
    pub title: &'a str,
    pub note: &'a str,
    /// Those by which the page has read it.
    pub rules: &'a Rules,
}

impl Engine {
    pub async fn open_from_paste(&self, bytes: Vec<u8>, typed: PasteOpening<'_>, by: &Actor) -> Result<IncidentId> {
        let (read, bytes) = paste::read_apart(bytes, typed.rules).await;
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
        locks::take_turn(&mut db, &name).await?;
        if let Some(incident) = form.has_opened(&mut db).await? {
            return Ok(incident);
        }
        // Runbooks need the names as the last sweep spells them, where it has them.
        let nodes = match inventory::resolve(&mut db, &name, &nodes.join(",")).await {
            Err(Error::Invalid(_)) => nodes,
            other => other?,
        };
        let kind = finding.map_or(kind::NODE, |finding| finding.kind);
        let seen = Finding::new(kind, "", format!("was {}", adjective(kind)));
        let seen: Vec<_> = match &jobs[..] {
            [] => nodes.iter().map(|node| seen.clone().on(node)).collect(),
            _ => jobs.iter().map(|job| Finding { job: Some(job.clone()), ..seen.clone() }).collect(),
        };
        let incident = match already_open(&mut db, &name, &seen).await? {
            Some(incident) => Incident::lock(&mut db, incident).await?,
            None => {
                let severity = finding.map(|finding| finding.severity).unwrap_or_default();
                let (cluster, title, nodes, jobs) = (&name, &title, &nodes, &jobs);
                let new = NewIncident { cluster, scheduler, kind, signature: None, title, severity, nodes, jobs };
                let incident = Incident::open(&mut db, new, &by.name).await?;
                let at = incident.opened_at;
                let seen = Vec::from_iter(seen.iter().map(|finding| Beginning { finding, at, untold: false }));
                episodes::begin(&mut db, incident.id, Source::Paste, &seen).await?;
                if let Some(finding) = finding {
                    let sentence =
                        format!("{}. {}", finding.summary.trim_end_matches('.'), finding.next.replace('`', ""));
                    Incident::diagnose(&mut db, incident.id, &Diagnosis { sentence, cause: finding.summary.clone() })
                        .await?;
                }
                incident
            }
        };
        form.record(&mut db, incident.id).await?;
        incident.adopt(&mut db, by).await?;
        let commands: Vec<_> = read.outputs.iter().map(|output| output.command).collect();
        timeline::attach(&mut db, incident.id, by, &format!("Pasted: {}", commands.join("; ")), bytes).await?;
        if !typed.note.trim().is_empty() {
            incident.note(&mut db, by, typed.note).await?;
        }
        db.commit().await?;
        Ok(incident.id)
    }
}

/// The first open incident that has one of these troubles, if none of them is new.
async fn already_open(db: &mut PgConnection, cluster: &str, seen: &[Finding]) -> Result<Option<IncidentId>> {
    let open = Vec::from_iter(Incident::unresolved(db, cluster).await?.iter().map(|incident| incident.id));
    let known = episodes::of(db, &open).await?;
    let lasting = known.iter().filter(|episode| episode.lasts());
    let filed: HashMap<_, _> = lasting.map(|one| ((one.kind.as_str(), one.subject.name()), one.incident_id)).collect();
    let places: Option<Vec<_>> = seen.iter().map(|one| filed.get(&(one.kind, one.subject())).copied()).collect();
    Ok(places.and_then(|places| places.first().copied()))
}
