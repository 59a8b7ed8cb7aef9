//! Opens incidents for new findings: one for each cause, and only so many at once.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use sqlx::PgConnection;

use super::{Sweep, findings::attach};
use crate::{
    auth::SERVICE,
    cluster::{Finding, Source, kind, words},
    error::Result,
    incident::{
        Incident, NewIncident, Status,
        episodes::{self, Beginning},
    },
    notice,
};

/// When reasons differ from node to node, the rest of a storm shares one incident.
const MAX_NEW_OF_A_KIND: usize = 10;
/// A storm spreads over many sweeps, so an incident counts as new for this long.
const NEW_FOR: Duration = Duration::from_hours(1);
const VARIOUS: &str = "(various)";

impl Sweep<'_> {
    /// `found` is in the survey's order, in which a node's first finding is why it takes no jobs.
    pub(super) async fn open_incidents(&self, db: &mut PgConnection, found: Vec<Beginning<'_>>) -> Result<()> {
        if found.is_empty() {
            return Ok(());
        }
        let how = match self.source {
            Source::Round => "Found by the round",
            Source::Alert => "Told by Alertmanager",
            Source::Sweep | Source::Paste => "Found by the sweep",
        };
        let (mut leading, mut further) = split_by_node(found);
        leading.sort_by(|a, b| a.finding.subject().cmp(b.finding.subject()));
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
        for new in leading {
            let finding = new.finding;
            let mut group = (finding.kind, finding.signature.as_str());
            if !groups.contains_key(&group) && existing(group.0, group.1).is_none() {
                let count = new_of_kind.entry(finding.kind).or_default();
                *count += 1;
                group.1 = if *count > MAX_NEW_OF_A_KIND { VARIOUS } else { group.1 };
            }
            groups.entry(group).or_default().push(new);
        }
        for ((kind, signature), mut group) in groups {
            let findings = Vec::from_iter(group.iter().map(|new| new.finding));
            let nodes = distinct(findings.iter().flat_map(|finding| &finding.node));
            let jobs = distinct(findings.iter().flat_map(|finding| &finding.job));
            let joined = match existing(kind, signature) {
                Some(incident) => {
                    Some(Incident::lock(db, incident.id).await?).filter(|incident| !incident.is_resolved())
                }
                None => None,
            };
            group.iter_mut().for_each(|new| new.untold = joined.is_some());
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
            attach(db, incident.id, self.source, &group, how).await?;
            let mut also = BTreeMap::<_, Vec<_>>::new();
            for new in nodes.iter().filter_map(|node| further.remove(node.as_str())).flatten() {
                also.entry(new.finding.kind).or_default().push(new);
            }
            for group in also.values() {
                attach(db, incident.id, self.source, group, "Also found").await?;
            }
        }
        Ok(())
    }
}

/// What else is wrong with a node that is out of service goes into the same incident.
fn split_by_node(found: Vec<Beginning<'_>>) -> (Vec<Beginning<'_>>, HashMap<&str, Vec<Beginning<'_>>>) {
    let (mut leading, mut further) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for new in found {
        let Finding { node, kind, .. } = new.finding;
        if let Some(others) = node.as_deref().and_then(|node| further.get_mut(node)) {
            others.push(new);
            continue;
        }
        further.extend(node.as_deref().filter(|_| kind::OUT_OF_SERVICE.contains(kind)).map(|node| (node, Vec::new())));
        leading.push(new);
    }
    (leading, further)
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
    let subjects = |of: &Incident| format!("{} ", Finding::subjects(&of.nodes, &of.jobs));
    let lasting = episodes::lasting(db, incident.id).await?;
    let symptoms = lasting.iter().filter(|one| one.kind == incident.kind).map(|one| &one.symptom);
    let is_alike = symptoms.chain(findings.iter().map(|new| &new.symptom)).all(|one| *one == findings[0].symptom);
    let title = match (is_alike, incident.signature.as_deref()) {
        (true, _) => format!("{}{}", subjects(&grown), findings[0].symptom),
        (false, Some(VARIOUS)) => Finding::various(&grown.nodes, &grown.jobs, &grown.kind),
        (false, _) => format!("{}{}, and the like", subjects(&grown), findings[0].symptom),
    };
    Incident::retitle(db, incident.id, &words::shorten(&title, 250)).await?;
    Ok(grown)
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    std::collections::BTreeSet::from_iter(names).into_iter().cloned().collect()
}
