//! The last 24 hours: what broke, what policies made of it, and what waits for a person.

use chrono::{Days, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use sqlx::{PgConnection, PgPool};

use super::{Letter, Redactor, link};
use crate::{
    auth::SERVICE,
    cluster::{IncidentId, Time, hostlist, words},
    config::Site,
    engine::RunStatus,
    error::Result,
    fleet::Fleet,
    outbox,
    policies::Verdict,
};

const USUAL_MORNING: NaiveTime = NaiveTime::from_hms_opt(8, 0, 0).expect("it is a time");
const MAX_IN_A_MAIL: usize = 30;
/// A service that starts later in the day sends no mail for that morning.
const MAIL_WITHIN: TimeDelta = TimeDelta::hours(2);

pub struct Morning {
    pub broke: Vec<Item>,
    pub decisions: Vec<Decided>,
    pub waiting: Vec<Item>,
    pub node_hours: f64,
}

pub struct Item {
    pub id: IncidentId,
    pub cluster: String,
    pub title: String,
    pub at: Time,
    pub is_over: bool,
}

pub struct Decided {
    pub id: IncidentId,
    pub cluster: String,
    pub policy: String,
    pub is_shadow: bool,
    verdict: Verdict,
    choice: Option<String>,
    said: String,
    pub nodes: Vec<String>,
    pub at: Time,
    status: RunStatus,
    ended_at: Option<Time>,
    /// No trouble from before the run's end lasts, and nothing of it is left in the register.
    is_well: bool,
    answered_by: Option<String>,
    answered: Option<String>,
    answer: Option<String>,
}

impl Decided {
    pub fn is_mended(&self) -> bool {
        (self.is_shadow, self.verdict, self.status, self.is_well) == (false, Verdict::Acted, RunStatus::Succeeded, true)
    }

    pub fn what(&self) -> String {
        let did = match (self.verdict, self.is_shadow) {
            (Verdict::Acted, false) => "Chose",
            (Verdict::Acted, true) => "Would have chosen",
            (Verdict::Held, false) => "Began a drain, and called a person",
            (Verdict::Left, false) => "Called a person",
            (Verdict::Held | Verdict::Left, true) => "Would have called a person",
        };
        format!("{did}: {}", self.said)
    }

    /// What came of it, or what people then did.
    pub fn then(&self) -> String {
        match (self.verdict == Verdict::Acted && !self.is_shadow, &self.answered_by, self.status) {
            _ if self.is_mended() => "Repaired.".into(),
            (true, _, RunStatus::Succeeded) => "Done, and not back in service.".into(),
            (true, _, RunStatus::Failed | RunStatus::Paused) => "It failed.".into(),
            (true, _, RunStatus::Waiting) => "It waits for a person.".into(),
            (true, _, RunStatus::Active) => "It is under way.".into(),
            (false, Some(by), _) if self.verdict == Verdict::Acted && self.answered == self.choice => {
                format!("{by} chose the same.")
            }
            (false, Some(by), _) => {
                format!("{by} chose: {}", words::shorten(self.answer.as_deref().unwrap_or_default(), 200))
            }
            (.., RunStatus::Abandoned) => "The run was ended unfinished.".into(),
            _ => "Nobody has answered yet.".into(),
        }
    }
}

/// The first such time of day after `time`.
fn next_morning(time: Time, (at, zone): (NaiveTime, Tz)) -> Time {
    let day = time.with_timezone(&zone).date_naive();
    let mornings = (0..3).filter_map(|days| (day + Days::new(days)).and_time(at).and_local_timezone(zone).earliest());
    mornings.map(|morning| morning.to_utc()).find(|morning| *morning > time).unwrap_or(time)
}

impl Morning {
    pub async fn of(db: &mut PgConnection, fleet: &Fleet, site: &Site) -> sqlx::Result<Self> {
        let broke = sqlx::query_as!(
            Item,
            r#"SELECT id, cluster, title, opened_at AS at, resolved_at IS NOT NULL OR cleared_at IS NOT NULL AS "is_over!"
               FROM incidents WHERE opened_at > now() - interval '24 hours' AND opened_by = $1 ORDER BY id DESC LIMIT 500"#,
            SERVICE,
        );
        let waiting = sqlx::query_as!(
            Item,
            r#"SELECT id, cluster, title, opened_at AS at, false AS "is_over!" FROM incidents
               WHERE resolved_at IS NULL AND cleared_at IS NULL AND coalesce(known_until < (now() AT TIME ZONE 'UTC')::date, true)
                 AND (EXISTS (SELECT FROM runs WHERE incident_id = incidents.id AND ended_at IS NULL AND status <> 'active')
                      OR kind <> 'task' AND NOT EXISTS (SELECT FROM runs WHERE incident_id = incidents.id AND ended_at IS NULL))
               ORDER BY severity = 'high' DESC, id DESC LIMIT 500"#
        );
        let decisions = sqlx::query_as!(
            Decided,
            r#"SELECT incidents.id, cluster, policy, is_shadow, verdict, choice, said, own.nodes, own.at, runs.status, runs.ended_at,
                      NOT EXISTS (SELECT FROM episodes WHERE incident_id = incidents.id AND subject = ANY(own.nodes)
                                    AND episodes.ended_at IS NULL AND began_at < runs.ended_at)
                      AND NOT EXISTS (SELECT FROM register JOIN steps ON steps.id = step_id WHERE register.incident_id = incidents.id
                                        AND closed_at IS NULL AND top_run(steps.run_id) = runs.id) AS "is_well!",
                      answer.ended_by AS "answered_by?", answer.outcome->'data'->>'choice' AS answered, answer.outcome->>'summary' AS answer
               FROM policy_decisions own JOIN incidents ON incidents.id = incident_id JOIN runs ON runs.id = run_id
               LEFT JOIN LATERAL (SELECT ended_by, outcome FROM steps WHERE run_id = runs.id AND position = own.position
                                    AND status = 'done' ORDER BY id DESC LIMIT 1) answer ON true
               WHERE own.at > now() - CASE WHEN is_shadow THEN interval '7 days' ELSE interval '24 hours' END
               ORDER BY own.at DESC LIMIT 500"#
        );
        let (decisions, now) = (decisions.fetch_all(&mut *db).await?, Utc::now());
        let saved = decisions.iter().filter(|one| one.is_mended()).filter_map(|one| {
            let zone = fleet.get(&one.cluster).map_or(Tz::UTC, |cluster| cluster.settings.timezone);
            let until = next_morning(one.ended_at?, (site.notices.morning_at.unwrap_or(USUAL_MORNING), zone)).min(now);
            Some((until - one.ended_at?).as_seconds_f64() / 3600.0 * one.nodes.len() as f64)
        });
        let node_hours = saved.fold(0.0, |sum, hours| sum + hours);
        Ok(Self {
            broke: broke.fetch_all(&mut *db).await?,
            waiting: waiting.fetch_all(db).await?,
            decisions,
            node_hours,
        })
    }

    pub fn headline(&self) -> String {
        let mended: usize = self.decisions.iter().filter(|one| one.is_mended()).map(|one| one.nodes.len()).sum();
        let waits = if self.waiting.len() == 1 { "waits" } else { "wait" };
        format!(
            "In the last 24 hours, {} opened and policies repaired {}, which has saved {:.1} node-hours. {} {waits} for a person.",
            words::count(self.broke.len(), "incident"),
            words::count(mended, "node"),
            self.node_hours,
            words::count(self.waiting.len(), "incident"),
        )
    }

    fn text(&self, site: &Site) -> String {
        let line = |id, cluster: &str, what: &str| {
            format!("- {cluster}: {what} {}\n", link(site, id).unwrap_or(format!("(incident {id})")))
        };
        let items = |all: &[Item]| Vec::from_iter(all.iter().map(|one| line(one.id, &one.cluster, &one.title)));
        let decided = self.decisions.iter().filter(|one| one.at > Utc::now() - TimeDelta::hours(24));
        let decided = decided.map(|one| {
            line(one.id, &one.cluster, &format!("{}. {} {}", hostlist::fold(&one.nodes), one.what(), one.then()))
        });
        let mut text = self.headline() + "\n";
        for (title, lines) in [
            ("Waits for a person", items(&self.waiting)),
            ("Policies", decided.collect()),
            ("New incidents", items(&self.broke)),
        ] {
            text.extend(
                (!lines.is_empty())
                    .then(|| format!("\n{title}\n\n{}", lines[..lines.len().min(MAX_IN_A_MAIL)].concat())),
            );
            text.extend((lines.len() > MAX_IN_A_MAIL).then(|| format!("- and {} more\n", lines.len() - MAX_IN_A_MAIL)));
        }
        text
    }
}

/// Once a day for each reader, by the first cluster's clock.
pub async fn send_if_due(pool: &PgPool, fleet: &Fleet, site: &Site) -> Result<()> {
    let Some(at) = site.notices.morning_at else { return Ok(()) };
    let (zone, now) = (fleet.clusters.first().map_or(Tz::UTC, |cluster| cluster.settings.timezone), Utc::now());
    let morning = next_morning(now - MAIL_WITHIN, (at, zone));
    let keys =
        Vec::from_iter(site.notices.mail.iter().map(|to| format!("morning {} {}", morning.date_naive(), to.email)));
    let is_sent = sqlx::query_scalar!(r#"SELECT EXISTS (SELECT FROM outbox WHERE key = ANY($1)) AS "is!""#, &keys);
    if morning > now || is_sent.fetch_one(pool).await? {
        return Ok(());
    }
    let mut db = pool.begin().await?;
    let facts = Morning::of(&mut db, fleet, site).await?;
    let listed =
        [&facts.waiting, &facts.broke].into_iter().flat_map(|all| all.iter().take(MAX_IN_A_MAIL).map(|one| one.id));
    let listed = Vec::from_iter(listed.chain(facts.decisions.iter().take(MAX_IN_A_MAIL).map(|one| one.id)));
    let redactor = Redactor::for_incidents(&mut db, &listed).await?;
    let subject = format!("[{}] The night, and what waits for you", site.name.as_deref().unwrap_or("nodetriage"));
    for (to, key) in site.notices.mail.iter().zip(keys) {
        let letter = Letter::new(vec![to.clone()], &subject, &facts.text(site), &redactor);
        outbox::add(&mut db, &letter.parcel(site, key, None, true)?, SERVICE).await?;
    }
    Ok(db.commit().await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_morning_is_by_the_clusters_clock() {
        let next = |time: &str| next_morning(time.parse().unwrap(), (USUAL_MORNING, Tz::America__Chicago)).to_rfc3339();
        assert_eq!(next("2027-03-13T09:00:00Z"), "2027-03-13T14:00:00+00:00");
        assert_eq!(next("2027-03-13T14:00:00Z"), "2027-03-14T13:00:00+00:00");
    }
}
