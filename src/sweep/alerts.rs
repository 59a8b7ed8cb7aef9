//! Alertmanager's webhook. Its labels are only text, and are only compared with the nodes that a sweep has listed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::{
    Sweep,
    findings::{attach, store_updates},
    matching::Update,
};
use crate::{
    cluster::{Finding, IncidentId, Severity, Source, Time, hostlist, kind, pasted::pattern, words},
    engine::Engine,
    error::{Error, Result},
    fleet::Cluster,
    incident::{
        episodes::{self, Beginning},
        locks,
    },
    inventory,
};

const MAX_ALERTS: usize = 2000;

/// Version 4. Its other fields are not read.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "AlertmanagerWebhook")]
pub struct Webhook {
    alerts: Vec<Alert>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AlertmanagerAlert")]
struct Alert {
    /// `firing` or `resolved`.
    status: String,
    labels: BTreeMap<String, String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    #[serde(default)]
    starts_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Alert")]
pub struct Heard {
    pub name: String,
    /// As its labels name it.
    pub host: String,
    pub summary: String,
    pub is_firing: bool,
    pub incident_id: Option<IncidentId>,
    /// Why it is in no incident.
    pub unplaced: Option<String>,
    pub heard_at: Time,
}

/// Those that fire, and those of the last week that fit no node. The newest come first.
pub async fn heard(db: &mut PgConnection) -> sqlx::Result<Vec<Heard>> {
    let query = sqlx::query_as!(
        Heard,
        "SELECT name, host, summary, is_firing, incident_id, unplaced, heard_at FROM alerts
         WHERE is_firing OR (unplaced IS NOT NULL AND heard_at > now() - interval '7 days')
         ORDER BY unplaced IS NULL, heard_at DESC LIMIT 500"
    );
    query.fetch_all(db).await
}

pub async fn take_alerts(engine: &Engine, webhook: &Webhook) -> Result<()> {
    if webhook.alerts.len() > MAX_ALERTS {
        return Err(Error::invalid(format!(
            "A request may hold {MAX_ALERTS} alerts. Set `max_alerts` in the receiver."
        )));
    }
    if let Some(odd) = webhook.alerts.iter().find(|alert| !alert.is("firing") && !alert.is("resolved")) {
        return Err(Error::invalid(format!(
            "An alert is `firing` or `resolved`, not `{}`.",
            words::shorten(&odd.status, 40)
        )));
    }
    for alert in &webhook.alerts {
        let mut db = engine.pool.begin().await?;
        let place = alert.place(&mut db, engine).await?;
        if let Ok((cluster, _)) = &place {
            locks::take_turn(&mut db, &cluster.name).await?;
        }
        alert.take(&mut db, engine, place).await?;
        db.commit().await?;
    }
    Ok(())
}

type Place<'a> = std::result::Result<(&'a Cluster, String), String>;

impl Alert {
    fn is(&self, status: &str) -> bool {
        self.status.trim().eq_ignore_ascii_case(status)
    }

    fn label(&self, name: &str) -> String {
        words::shorten(self.labels.get(name).map_or("", String::as_str), 200)
    }

    async fn place<'a>(&self, db: &mut PgConnection, engine: &'a Engine) -> sqlx::Result<Place<'a>> {
        let named = engine.fleet.get(&self.label("cluster")).ok();
        let clusters = named.map_or(engine.fleet.names(), |cluster| vec![cluster.name.clone()]);
        for label in [self.label("node"), self.label("instance")].iter().filter(|label| !label.is_empty()) {
            let host = pattern!(r"^(?:\w+://)?\[?(.*?)\]?(?::[0-9]+)?(?:/.*)?$").replace(label, "$1").to_lowercase();
            let short = if host.parse::<std::net::IpAddr>().is_ok() { "" } else { hostlist::short(&host) };
            let query = sqlx::query!(
                r#"SELECT cluster, name, $2 IN (lower(name), lower(coalesce(node->>'host', ''))) AND $2 <> $3 AS "is_exact!" FROM nodes
                   WHERE cluster = ANY($1) AND ($2 IN (lower(name), lower(node->>'host'))
                      OR $3 IN (split_part(lower(name), '.', 1), split_part(lower(node->>'host'), '.', 1)))"#,
                &clusters,
                &host,
                short,
            );
            let mut found = query.fetch_all(&mut *db).await?;
            // Several nodes can share one host, and two domains one short name.
            let rank = |is_exact: bool, name: &str| (is_exact, hostlist::short(name).eq_ignore_ascii_case(short));
            let best = found.iter().map(|row| rank(row.is_exact, &row.name)).max();
            found.retain(|row| Some(rank(row.is_exact, &row.name)) == best);
            match &found[..] {
                [] => {}
                [only] => {
                    return Ok(engine
                        .fleet
                        .get(&only.cluster)
                        .map(|own| (own, only.name.clone()))
                        .map_err(|why| why.to_string()));
                }
                several => {
                    let all =
                        Vec::from_iter(several.iter().map(|row| format!("{} of {}", row.name, row.cluster))).join(", ");
                    return Ok(Err(format!(
                        "It could be any of {}. Give it a `cluster` label.",
                        words::shorten(&all, 200)
                    )));
                }
            }
        }
        Ok(Err("Its `node` and `instance` labels name no node that a scheduler lists.".into()))
    }

    async fn take(&self, db: &mut PgConnection, engine: &Engine, place: Place<'_>) -> Result<()> {
        let (key, is_firing) =
            (words::sha256(serde_json::json!(self.labels).to_string().as_bytes()), self.is("firing"));
        let query = sqlx::query!(
            "SELECT starts_at, is_firing, node, incident_id FROM alerts WHERE labels_sha256 = $1 FOR UPDATE",
            &key
        );
        let earlier = query.fetch_optional(&mut *db).await?;
        // Alertmanager repeats itself, and a message can arrive after a later one.
        let is_news = earlier.as_ref().is_none_or(|earlier| {
            let later = self
                .starts_at
                .zip(earlier.starts_at)
                .map(|(own, known)| own.timestamp_millis().cmp(&known.timestamp_millis()));
            match (earlier.is_firing, is_firing) {
                (true, true) => earlier.incident_id.is_none() || later.is_some_and(std::cmp::Ordering::is_gt),
                (true, false) => later.is_none_or(std::cmp::Ordering::is_ge),
                (false, true) => later.is_none_or(std::cmp::Ordering::is_gt),
                (false, false) => false,
            }
        });
        if !is_news {
            return Ok(());
        }
        let name = Some(self.label("alertname")).filter(|name| !name.is_empty()).unwrap_or("without a name".into());
        let summary = self.annotations.get("summary").or(self.annotations.get("description"));
        let summary = words::shorten(summary.map_or("", String::as_str), 300);
        let (mut node, mut incident) = earlier.map(|earlier| (earlier.node, earlier.incident_id)).unwrap_or_default();
        let mut unplaced = place.as_ref().err().cloned();
        if let (Ok((cluster, own)), true) = (&place, is_firing) {
            let sweep = Sweep { engine, cluster, source: Source::Alert, began: chrono::Utc::now(), previous: None };
            let severity =
                if self.label("severity").eq_ignore_ascii_case("critical") { Severity::High } else { Severity::Normal };
            let finding =
                Finding { severity, ..Finding::new(kind::ALERT, &name, format!("raised the alert {name}")).on(own) };
            (node, incident) = (Some(own.clone()), sweep.raise(db, &finding, &summary).await?);
            unplaced = incident.is_none().then(|| "Its node is in a downtime.".into());
        }
        let host = Some(self.label("node")).filter(|node| !node.is_empty()).unwrap_or(self.label("instance"));
        let query = sqlx::query!(
            "INSERT INTO alerts VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (labels_sha256) DO UPDATE
             SET (summary, starts_at, is_firing, node, incident_id, unplaced, heard_at) = ($4, $5, $6, $7, $8, $9, now())",
            &key,
            &name,
            &host,
            &summary,
            self.starts_at,
            is_firing,
            node,
            incident as _,
            unplaced,
        );
        query.execute(&mut *db).await?;
        match (incident.zip(node), place) {
            (Some((incident, node)), Ok((cluster, _))) if !is_firing => {
                clear(db, incident, &node).await?;
                Ok(inventory::ask_for_sweep(db, &cluster.name).await?)
            }
            (Some((incident, node)), Err(_)) if !is_firing => clear(db, incident, &node).await,
            _ => Ok(()),
        }
    }
}

impl Sweep<'_> {
    /// Joins the incident in which its node is in trouble, or else the one for its name. `None` in a downtime.
    async fn raise(&self, db: &mut PgConnection, finding: &Finding, summary: &str) -> Result<Option<IncidentId>> {
        let (cluster, node) = (&self.cluster.name, [finding.subject().to_owned()]);
        if !inventory::downtimes::among(db, cluster, &node, self.began).await?.is_empty() {
            return Ok(None);
        }
        let (lasting, holders) =
            (episodes::lasting_on(db, cluster, &node).await?, locks::holders(db, cluster, &node).await?);
        let new = |untold| Beginning { finding, at: self.began, untold };
        let incident = match lasting.first().map(|own| own.incident_id).or(holders.first().map(|own| own.incident_id)) {
            Some(incident) => {
                crate::incident::Incident::lock(db, incident).await?;
                attach(db, incident, self.source, &[new(true)], "Also found").await?;
                Some(incident)
            }
            None => {
                self.open_incidents(db, vec![new(false)]).await?;
                episodes::lasting_on(db, cluster, &node).await?.first().map(|own| own.incident_id)
            }
        };
        if let Some(incident) = incident.filter(|_| !summary.is_empty()) {
            use crate::incident::timeline::{self, Kind, NewEntry};
            let said = format!("The alert {} says of {}: {summary}", finding.signature, node[0]);
            timeline::add(db, incident, NewEntry::new(crate::auth::SERVICE, Kind::Finding, said)).await?;
        }
        // That starts the incident's runbook.
        inventory::ask_for_sweep(db, cluster).await?;
        Ok(incident)
    }
}

/// A node's alerts share one episode, which ends with the last of them.
async fn clear(db: &mut PgConnection, incident: IncidentId, node: &str) -> Result<()> {
    crate::incident::Incident::lock(db, incident).await?;
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM alerts WHERE incident_id = $1 AND node = $2 AND is_firing) AS "fires!""#,
        incident.0,
        node,
    );
    let (fires, now) = (query.fetch_one(&mut *db).await?, chrono::Utc::now());
    let mut own = episodes::lasting(db, incident).await?;
    own.retain(|episode| !fires && episode.source == Source::Alert && episode.subject.name() == node);
    own.iter_mut().for_each(|episode| episode.ended_at = Some(now));
    Ok(store_updates(db, &own, &Vec::from_iter((0..own.len()).map(|place| (place, Update::Ended))), now).await?)
}

pub async fn forget_alerts(db: &mut sqlx::PgConnection, before: crate::cluster::Time) -> sqlx::Result<()> {
    let query =
        sqlx::query!("DELETE FROM alerts WHERE heard_at < $1 AND (NOT is_firing OR incident_id IS NULL)", before);
    query.execute(db).await.map(drop)
}
