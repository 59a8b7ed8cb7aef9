//! Stores what a sweep has found in the incidents that are open.

use std::collections::{BTreeMap, HashMap};

use sqlx::PgConnection;

use super::{
    Sweep,
    matching::{Known, Place, Update},
};
use crate::{
    auth::SERVICE,
    cluster::{Finding, IncidentId, Source, Survey, Time, adjective, hostlist, words},
    error::Result,
    gate::ChangeRecord,
    incident::{
        Incident, Status,
        episodes::{self, Beginning, Episode, Subject},
        timeline::{self, Kind, NewEntry},
    },
    register,
};

impl Sweep<'_> {
    pub(super) async fn reconcile(&self, db: &mut PgConnection, survey: &Survey) -> Result<()> {
        let mut known = self.known(db).await?;
        let (updates, new) = known.compare(survey, self.began);
        store_updates(db, &known.episodes, &updates, self.began).await?;
        let (new, since): (Vec<_>, Vec<_>) = self.settled(db, new).await?.into_iter().unzip();
        let (mut placed, mut unplaced) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let nodes = Vec::from_iter(new.iter().filter_map(|finding| finding.node.as_deref()));
        let muted = crate::inventory::downtimes::among(db, &self.cluster.name, &nodes, self.began).await?;
        for ((&finding, at), place) in new.iter().zip(since).zip(known.place(&new)) {
            let place = match (place, finding.node.as_ref().and_then(|node| muted.get(node))) {
                (place, None) | (place @ (Place::Nowhere | Place::With { expected: true, .. }), _) => place,
                (_, Some(downtime)) => {
                    downtime.map_or(Place::Nowhere, |incident| Place::With { incident, expected: true })
                }
            };
            let (incident, how, untold) = match place {
                Place::Nowhere => continue,
                Place::ItsOwn => {
                    unplaced.push(Beginning { finding, at, untold: false });
                    continue;
                }
                Place::Relapse(incident) => (incident, "Seen again", true),
                Place::With { incident, expected: true } => (incident, "Seen during this work", false),
                Place::With { incident, expected: false } => (incident, "Also found", true),
            };
            placed.entry((incident, how, finding.kind)).or_default().push(Beginning { finding, at, untold });
        }
        for ((incident, how, _), findings) in placed {
            attach(db, incident, self.source, &findings, how).await?;
        }
        self.open_incidents(db, unplaced).await
    }

    /// A node is not missed again once its incident is resolved: that is how a person says that it has been retired.
    pub(super) async fn add_vanished(&self, survey: &mut Survey) -> Result<()> {
        if self.cluster.scheduler.lists_dead_nodes() {
            return Ok(());
        }
        let query = sqlx::query_scalar!(
            "SELECT name FROM nodes WHERE cluster = $1 AND name NOT IN (SELECT unnest($2::text[]))
               AND NOT EXISTS (SELECT FROM incidents WHERE incidents.cluster = $1 AND resolved_at > missing_since
                                                       AND incidents.nodes @> ARRAY[nodes.name])
             ORDER BY name",
            &self.cluster.name,
            Vec::from_iter(survey.nodes.iter().map(|node| node.name.as_str())) as _,
        );
        let names = query.fetch_all(&self.engine.pool).await?;
        let checks = &self.cluster.settings.checks;
        survey.findings.extend(names.iter().filter_map(|name| self.cluster.scheduler.vanished(name, checks)));
        Ok(())
    }

    async fn known(&self, db: &mut PgConnection) -> Result<Known> {
        let incidents = Incident::unresolved(db, &self.cluster.name).await?;
        let open = Vec::from_iter(incidents.iter().map(|one| one.id));
        let outdated: Vec<String> = sqlx::query_scalar!(
            r#"SELECT unnest(nodes || jobs) AS "name!" FROM incidents WHERE cluster = $1 AND resolved_at > $2
             UNION SELECT unnest(changes.nodes) FROM changes JOIN incidents ON incidents.id = incident_id
             WHERE cluster = $1 AND settled_at > $2"#,
            &self.cluster.name,
            self.began,
        )
        .fetch_all(&mut *db)
        .await?;
        let at_work: Vec<(String, IncidentId)> = sqlx::query!(
            "SELECT node, incident_id FROM locks WHERE cluster = $1
               AND EXISTS (SELECT FROM runs WHERE runs.incident_id = locks.incident_id AND ended_at IS NULL)",
            &self.cluster.name,
        )
        .map(|row| (row.node, row.incident_id))
        .fetch_all(&mut *db)
        .await?;
        let ours = register::in_force(db, &self.cluster.name).await?;
        let ours = ours.into_iter().filter(|entry| [register::DRAIN, register::FENCE].contains(&entry.kind.as_str()));
        let (drains, fences): (Vec<_>, Vec<_>) = ours.partition(|entry| entry.kind == register::DRAIN);
        let changes = ChangeRecord::settled_between(db, &self.cluster.name, self.previous, self.began).await?;
        let if_open = |incident| open.contains(&incident).then_some(incident);
        Ok(Known {
            episodes: episodes::of(db, &open).await?,
            kinds: incidents.iter().map(|one| (one.id, one.kind.clone())).collect(),
            silenced: incidents.iter().filter(|one| one.status() == Status::Known).map(|one| one.id).collect(),
            previous: self.previous,
            mends: changes.iter().flat_map(ChangeRecord::mends).collect(),
            outdated: outdated.into_iter().collect(),
            at_work: at_work.into_iter().collect(),
            our_drains: drains.into_iter().map(|entry| (entry.node, if_open(entry.incident_id))).collect(),
            our_fences: fences.into_iter().map(|entry| entry.node).collect(),
            lists_dead_nodes: self.cluster.scheduler.lists_dead_nodes(),
        })
    }

    /// Keeps those that have lasted as long as they must, each with the time when it was first seen.
    async fn settled<'a>(
        &self,
        db: &mut PgConnection,
        findings: Vec<&'a Finding>,
    ) -> sqlx::Result<Vec<(&'a Finding, Time)>> {
        let slow = findings.iter().filter(|finding| !finding.settle.is_zero());
        let since: Vec<(String, Time)> = sqlx::query!(
            "WITH gone AS (DELETE FROM sightings WHERE cluster = $1 AND key <> ALL($2)),
                  new AS (INSERT INTO sightings SELECT $1, unnest($2::text[]), $3 ON CONFLICT DO NOTHING)
             SELECT key, since FROM sightings WHERE cluster = $1",
            &self.cluster.name,
            &Vec::from_iter(slow.map(|finding| finding.key())),
            self.began,
        )
        .map(|row| (row.key, row.since))
        .fetch_all(db)
        .await?;
        let since: HashMap<_, _> = since.into_iter().collect();
        let dated = findings.into_iter().map(|finding| (finding, *since.get(&finding.key()).unwrap_or(&self.began)));
        Ok(dated.filter(|(finding, since)| *since + finding.settle <= self.began).collect())
    }
}

pub(super) async fn attach(
    db: &mut PgConnection,
    incident: IncidentId,
    source: Source,
    new: &[Beginning<'_>],
    how: &str,
) -> sqlx::Result<()> {
    let summary = format!("{how}: {}", Finding::describe(&Vec::from_iter(new.iter().map(|new| new.finding))));
    timeline::add(db, incident, NewEntry::new(SERVICE, Kind::Finding, summary)).await?;
    episodes::begin(db, incident, source, new).await
}

pub(super) async fn store_updates(
    db: &mut PgConnection,
    all: &[Episode],
    updates: &[(usize, Update)],
    now: Time,
) -> sqlx::Result<()> {
    if updates.is_empty() {
        return Ok(());
    }
    let is_nhcs = |episode: &Episode| episode.symptom.contains(": NHC: ") && episode.ended_at == Some(now);
    let being_changed = sqlx::query_scalar!(
        r#"SELECT unnest(nodes) AS "node!" FROM changes WHERE sent_at IS NOT NULL AND coalesce(settled_at > $1, true) AND nodes && $2"#,
        now,
        Vec::from_iter(all.iter().filter(|episode| is_nhcs(episode)).map(|episode| episode.subject.name())) as _,
    );
    let being_changed = being_changed.fetch_all(&mut *db).await?;
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for (episode, update) in updates.iter().map(|(place, update)| (&all[*place], update)) {
        let what = match update {
            Update::Ended if episode.removed => "No longer listed by the scheduler".into(),
            // Our own resume ends an episode at its read-back, unless a sweep comes while that is being watched.
            Update::Ended if is_nhcs(episode) && !being_changed.iter().any(|node| node == episode.subject.name()) => {
                "No longer drained, and not by this service (NHC resumes a node whose checks pass)".into()
            }
            Update::Ended => format!("No longer {}", adjective(&episode.kind)),
            Update::Changed => format!("Changed to “{}”", episode.symptom),
            Update::Reworded => continue,
        };
        lines.entry((episode.incident_id, what)).or_default().push(&episode.subject);
    }
    for ((incident, what), subjects) in lines {
        let names = words::shorten(&hostlist::fold(subjects.iter().map(|subject| subject.name())), 500);
        let noun = if matches!(subjects[0], Subject::Job(_)) { "job " } else { "" };
        timeline::add(db, incident, NewEntry::new(SERVICE, Kind::Finding, format!("{what}: {noun}{names}"))).await?;
    }
    episodes::update(db, &Vec::from_iter(updates.iter().map(|(place, _)| &all[*place]))).await
}
