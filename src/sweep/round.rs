//! Visits the nodes that are in service at an even pace, to find trouble before the scheduler does.

use std::{sync::Arc, time::Duration};

use sqlx::PgConnection;
use tokio_util::sync::CancellationToken;

use super::{Sweep, findings::store_updates, matching::Update};
use crate::{
    cluster::{
        Finding, Source,
        health::{Verdict, Visit},
        in_parallel,
    },
    engine::Engine,
    error::Result,
    evidence::Recorder,
    fleet::Cluster,
    health,
    incident::{
        episodes::{self, Beginning, Episode},
        locks,
        timeline::{self, NewEntry},
    },
    inventory,
    node::health::{Examined, Scope, examine},
    ssh::in_background,
};

const AT_ONCE: i32 = 4;
const PAUSE: Duration = Duration::from_secs(1);

pub async fn keep_visiting(engine: Arc<Engine>, cluster: String, every: Duration, stop: CancellationToken) {
    let Ok(cluster) = engine.fleet.get(&cluster) else { return };
    let visiting = async {
        loop {
            if let Err(error) = in_background(visit_those_due(&engine, cluster, every)).await {
                tracing::warn!(cluster = cluster.name, %error, "the round was interrupted");
            }
            tokio::time::sleep(PAUSE).await;
        }
    };
    stop.run_until_cancelled(visiting).await;
}

async fn visit_those_due(engine: &Engine, cluster: &Cluster, every: Duration) -> Result<()> {
    let nodes = health::claim_visits(&mut *engine.pool.acquire().await?, &cluster.name, every, AT_ONCE).await?;
    in_parallel(nodes.iter().map(|node| visit(engine, cluster, node))).await.into_iter().collect()
}

async fn visit(engine: &Engine, cluster: &Cluster, node: &String) -> Result<()> {
    let round = Sweep { engine, cluster, source: Source::Round, began: chrono::Utc::now(), previous: None };
    let recorder = Recorder::new(&engine.pool, cluster, None);
    let cx = recorder.context();
    let past = cx.reader.pasts(std::slice::from_ref(node)).await.remove(0);
    let read = examine(cx, node, &past, Scope::All).await;
    let entries = recorder.finish()?;
    // A node that does not answer is the sweep's to find.
    let Ok((examined, visit)) = read else { return Ok(()) };
    let mut db = engine.pool.begin().await?;
    locks::take_turn(&mut db, &cluster.name).await?;
    round.heed_visit(&mut db, &examined, &visit, entries).await?;
    health::note_usual(&mut db, &cluster.name, &visit).await?;
    Ok(db.commit().await?)
}

impl Sweep<'_> {
    async fn heed_visit(
        &self,
        db: &mut PgConnection,
        examined: &Examined,
        visit: &Visit,
        entries: Vec<NewEntry>,
    ) -> Result<()> {
        let (cluster, node) = (&self.cluster.name, std::slice::from_ref(&examined.node));
        let found = findings(examined);
        let mut lasting = own_episodes(db, cluster, node).await?;
        let new = Vec::from_iter(found.iter().filter(|finding| lasting.iter().all(|known| known.kind != finding.kind)));
        let updates = update(&mut lasting, &found, examined.unread.is_empty(), self.began);
        store_updates(db, &lasting, &updates, self.began).await?;
        if new.is_empty()
            || self.is_in_hand(db, &examined.node).await?
            || !crate::inventory::downtimes::among(db, &self.cluster.name, &[&examined.node], self.began)
                .await?
                .is_empty()
        {
            return Ok(());
        }
        self.open_incidents(
            db,
            new.iter().map(|finding| Beginning { finding, at: self.began, untold: false }).collect(),
        )
        .await?;
        let opened = own_episodes(db, cluster, node).await?;
        if let Some(episode) = opened.iter().find(|episode| episode.kind == new[0].kind) {
            timeline::add_all(db, episode.incident_id, entries).await?;
            health::note_faults(db, episode.incident_id, visit).await?;
        }
        // That starts the incident's runbook.
        Ok(inventory::ask_for_sweep(db, cluster).await?)
    }

    /// A run is at work on it, or a person has dealt with it while it was being read.
    async fn is_in_hand(&self, db: &mut PgConnection, node: &str) -> sqlx::Result<bool> {
        let query = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM incidents WHERE cluster = $1 AND nodes @> ARRAY[$2] AND resolved_at > $3)
                   OR EXISTS (SELECT FROM locks JOIN runs USING (incident_id) WHERE cluster = $1 AND node = $2 AND ended_at IS NULL)
                   AS "is!""#,
            &self.cluster.name,
            node,
            self.began,
        );
        query.fetch_one(db).await
    }
}

async fn own_episodes(db: &mut PgConnection, cluster: &str, node: &[String]) -> Result<Vec<Episode>> {
    let mut all = episodes::lasting_on(db, cluster, node).await?;
    all.retain(|episode| episode.source == Source::Round);
    Ok(all)
}

/// One of each kind. Among those of storage, one that names a server comes first.
fn findings(examined: &Examined) -> Vec<Finding> {
    let mut by_kind = indexmap::IndexMap::new();
    for finding in examined.verdicts.iter().filter(|verdict| verdict.action().is_unfit()).map(Verdict::finding) {
        by_kind.entry(finding.kind).or_insert(finding.on(&examined.node));
    }
    by_kind.into_values().collect()
}

fn update(
    lasting: &mut [Episode],
    found: &[Finding],
    is_whole: bool,
    now: crate::cluster::Time,
) -> Vec<(usize, Update)> {
    let one = |(place, episode): (usize, &mut Episode)| match found.iter().find(|finding| finding.kind == episode.kind)
    {
        None if is_whole => {
            episode.ended_at = Some(now);
            Some((place, Update::Ended))
        }
        Some(finding) if is_whole && episode.signature.as_ref() != Some(&finding.signature) => {
            (episode.signature, episode.symptom, episode.untold) =
                (Some(finding.signature.clone()), finding.symptom.clone(), true);
            Some((place, Update::Changed))
        }
        _ => None,
    };
    lasting.iter_mut().enumerate().filter_map(one).collect()
}
