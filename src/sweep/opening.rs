//! Opens incidents for new findings: one for each cause, and only so many at once.

use std::{collections::BTreeMap, time::Duration};

use sqlx::PgConnection;

use super::{Sweep, findings::attach};
use crate::{
    auth::SERVICE,
    cluster::{Finding, words},
    engine::start_leading_steps,
    error::Result,
    incident::{Incident, NewIncident, Status},
    notice,
};

/// When reasons differ from node to node, the rest of a storm shares one incident.
const MAX_NEW_OF_A_KIND: usize = 10;
/// A storm spreads over many sweeps, so an incident counts as new for this long.
const NEW_FOR: Duration = Duration::from_hours(1);
const VARIOUS: &str = "(various)";

impl Sweep<'_> {
    pub(super) async fn open_incidents(&self, db: &mut PgConnection, mut findings: Vec<&Finding>) -> Result<()> {
        if findings.is_empty() {
            return Ok(());
        }
        findings.sort_by_key(|finding| finding.subject());
        // A new node must not vanish into an incident that someone has silenced.
        let mut open = Incident::unresolved(db, &self.cluster.name).await?;
        open.retain(|incident| incident.status() == Status::Open);
        let existing = |kind: &str, signature: &str| {
            open.iter().find(|incident| incident.kind == kind && incident.signature.as_deref() == Some(signature))
        };
        let (mut groups, mut new_of_kind) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
        for incident in open.iter().filter(|it| it.signature.is_some() && it.opened_at + NEW_FOR > self.began) {
            *new_of_kind.entry(incident.kind.as_str()).or_default() += 1;
        }
        for finding in findings {
            let mut group = (finding.kind, finding.signature.as_str());
            if !groups.contains_key(&group) && existing(group.0, group.1).is_none() {
                let count = new_of_kind.entry(finding.kind).or_default();
                *count += 1;
                group.1 = if *count > MAX_NEW_OF_A_KIND { VARIOUS } else { group.1 };
            }
            groups.entry(group).or_default().push(finding);
        }
        for ((kind, signature), findings) in groups {
            let nodes = distinct(findings.iter().flat_map(|finding| &finding.node));
            let jobs = distinct(findings.iter().flat_map(|finding| &finding.job));
            let joined = match existing(kind, signature) {
                Some(incident) => {
                    Some(Incident::lock(db, incident.id).await?).filter(|incident| !incident.is_resolved())
                }
                None => None,
            };
            let incident = match joined {
                Some(incident) => join(db, incident, &findings, &nodes, &jobs).await?,
                None => {
                    let new = NewIncident {
                        cluster: &self.cluster.name,
                        scheduler: self.cluster.scheduler.name(),
                        kind,
                        signature: Some(signature),
                        title: &words::shorten(&Finding::describe(&findings), 250),
                        severity: findings.iter().map(|finding| finding.severity).max().unwrap_or_default(),
                        nodes: &nodes,
                        jobs: &jobs,
                    };
                    open_and_tell(db, new).await?
                }
            };
            attach(db, incident.id, &findings, "Found by the sweep").await?;
            start_leading_steps(db, &self.engine.catalogue, &incident, &nodes, &jobs, SERVICE).await?;
        }
        Ok(())
    }
}

pub(super) async fn open_and_tell(db: &mut PgConnection, new: NewIncident<'_>) -> sqlx::Result<Incident> {
    let incident = Incident::open(db, new, SERVICE).await?;
    notice::add(db, incident.id, notice::Kind::Incident, &format!("New incident: {}", incident.title)).await?;
    Ok(incident)
}

async fn join(
    db: &mut PgConnection,
    incident: Incident,
    findings: &[&Finding],
    nodes: &[String],
    jobs: &[String],
) -> Result<Incident> {
    Incident::involve(db, incident.id, nodes, jobs).await?;
    let grown = Incident::get(db, incident.id).await?;
    let title = |of: &Incident| {
        words::shorten(&format!("{} {}", Finding::subjects(&of.nodes, &of.jobs), findings[0].symptom), 250)
    };
    // A title that a person has written stays.
    if incident.title == title(&incident) {
        sqlx::query("UPDATE incidents SET title = $2 WHERE id = $1")
            .bind(incident.id)
            .bind(title(&grown))
            .execute(db)
            .await?;
    }
    Ok(grown)
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    std::collections::BTreeSet::from_iter(names).into_iter().cloned().collect()
}
