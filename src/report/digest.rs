//! The incidents that were flagged for a meeting, on one page and in one mail.

use chrono::NaiveDate;
use lettre::message::Mailbox;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::{
    Document, Letter, Part, Redactor,
    incident::{cause, status},
    link, mail,
};
use crate::{
    auth::Actor,
    cluster::{DeliveryId, IncidentId, Settings, words},
    config::{Site, USUAL_LIST},
    error::{Error, Result},
    fleet::Fleet,
    incident::{
        Incident,
        timeline::{self, Bytes, Kind, NewEntry},
    },
    input,
    outbox::{self, Delivery},
    standing,
};

const MAX_INCIDENTS: usize = 60;
/// How the key of each digest in the outbox begins.
const KEY: &str = "digest ";

/// As typed. Without dates it means all that have not been presented.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Period {
    pub from: String,
    pub to: String,
    pub list: String,
}

pub struct Digest {
    pub incidents: Vec<Incident>,
    pub document: Document,
    pub letter: Letter,
}

fn readers(site: &Site, list: &str) -> Result<Vec<Mailbox>> {
    match list.trim() {
        "" => Ok(Vec::from_iter(site.lists.get(USUAL_LIST).or(site.lists.values().next()).cloned())),
        name => mail::lists(site, &[name.into()]),
    }
}

impl Digest {
    pub async fn of(
        db: &mut PgConnection,
        period: &Period,
        site: &Site,
        fleet: &Fleet,
        settings: impl Fn(&str) -> Settings,
    ) -> Result<Self> {
        let day = |typed: &str| (!typed.trim().is_empty()).then(|| input::date(typed)).transpose();
        let (from, to): (Option<NaiveDate>, Option<NaiveDate>) = (day(&period.from)?, day(&period.to)?);
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(Error::invalid("The period ends before it begins."));
        }
        let zone = fleet.common_zone().unwrap_or(chrono_tz::Tz::UTC).name();
        let query = sqlx::query_scalar!(
            "SELECT id FROM incidents
             WHERE (flagged OR presented_at IS NOT NULL) AND (flagged OR $1::date IS NOT NULL OR $2::date IS NOT NULL)
               AND opened_at >= coalesce($1::date, '-infinity')::timestamp AT TIME ZONE $4
               AND opened_at < coalesce($2::date + 1, 'infinity')::timestamp AT TIME ZONE $4
             ORDER BY opened_at, id LIMIT $3",
            from,
            to,
            MAX_INCIDENTS as i64 + 1,
            zone,
        );
        let ids = query.fetch_all(&mut *db).await?;
        let mut incidents = Incident::each(db, &ids).await?;
        let more = incidents.len() > MAX_INCIDENTS;
        incidents.truncate(MAX_INCIDENTS);

        let days = match (from, to) {
            (None, None) => "not yet presented".into(),
            _ => format!(
                "opened{}{} ({zone})",
                from.map_or(String::new(), |day| format!(" from {day}")),
                to.map_or(String::new(), |day| format!(" until {day}"))
            ),
        };
        let title = format!("Meeting digest: {}", words::count(incidents.len(), "incident"));
        let left_out = if more { format!("Later ones, beyond the first {MAX_INCIDENTS}.") } else { String::new() };
        let contact = site.contact.clone().unwrap_or_default();
        let facts = vec![
            ("Site", site.name.clone().unwrap_or_default()),
            ("Period", days),
            ("Contact", contact),
            ("Omits", left_out),
        ];
        let mut document = Document::new(title, facts);
        for (incident, standing) in incidents.iter().zip(standing::of_all(db, fleet, &incidents).await?) {
            let settings = settings(&incident.cluster);
            let when = format!(
                "On {}, opened {}; {}.",
                incident.cluster,
                settings.time(Some(incident.opened_at)),
                status(incident, &settings)
            );
            let story = [format!("{}. {when}", incident.title.trim_end_matches('.'))].into_iter().chain(
                incident
                    .diagnosis
                    .iter()
                    .map(|said| format!("The diagnosis at {}: {said}", settings.time(incident.diagnosed_at))),
            );
            let story = story.chain([format!("{}.", standing.headline())]);
            let end =
                incident.resolution.iter().map(|outcome| format!("Outcome: {outcome}")).chain(link(site, incident.id));
            let parts = story.map(Part::Paragraph).chain(cause(incident)).chain(end.map(Part::Paragraph));
            document.add("incident", format!("Incident {}", incident.id), parts);
        }
        let redactor =
            Redactor::for_incidents(db, &incidents.iter().map(|incident| incident.id).collect::<Vec<_>>()).await?;
        let document = document.redacted(&redactor);
        let to = readers(site, &period.list)?;
        let tag = site.name.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
        let letter = Letter::new(to, &(tag + &document.title), &document.text(), &redactor);
        Ok(Self { incidents, document, letter })
    }

    fn key(&self) -> String {
        format!("{KEY}{}", self.letter.hash())
    }

    /// Its own, and those of other digests that still wait: the page has to offer to stop them.
    pub async fn deliveries(&self, db: &mut PgConnection) -> sqlx::Result<Vec<Delivery>> {
        let mut all = outbox::queued(db, KEY).await?;
        all.retain(|other| other.key != self.key());
        all.extend(outbox::latest(db, &self.key()).await?);
        Ok(all)
    }

    pub async fn stop(db: &mut PgConnection, delivery: DeliveryId, by: &Actor) -> Result<()> {
        let delivery = outbox::get(db, delivery).await?;
        if !delivery.key.starts_with(KEY) {
            return Err(Error::NotFound("digest"));
        }
        // Each incident in it keeps a copy of the message.
        let query = sqlx::query_scalar!(
            "SELECT DISTINCT incident_id FROM entries
             WHERE kind = 'mail' AND sha256 = (SELECT encode(sha256(payload), 'hex') FROM outbox WHERE id = $1)
               AND incident_id IN (SELECT id FROM incidents WHERE flagged OR presented_at IS NOT NULL) ORDER BY 1",
            delivery.id.0,
        );
        let incidents: Vec<IncidentId> = query.fetch_all(&mut *db).await?;
        if let Some(summary) = delivery.stop(db, &by.name).await? {
            for id in incidents {
                timeline::add(db, id, NewEntry::new(&by.name, Kind::Mail, &summary)).await?;
            }
        }
        Ok(())
    }

    /// Sends the text that was shown to `list`, which may have been chosen since.
    pub async fn send(mut self, db: &mut PgConnection, site: &Site, shown: &str, list: &str, by: &Actor) -> Result<()> {
        if self.letter.hash() != shown || self.incidents.is_empty() {
            return Err(Error::conflict(
                "The digest has changed since you saw it, so nothing was sent. Read it again.",
            ));
        }
        self.letter.to = readers(site, list)?;
        let parcel = self.letter.parcel(site, self.key(), None, false)?;
        if outbox::add(db, &parcel, &by.name).await? {
            // In the order of their ids, like every transaction that takes several incidents.
            for id in std::collections::BTreeSet::from_iter(self.incidents.iter().map(|incident| incident.id)) {
                let entry = NewEntry::new(
                    &by.name,
                    Kind::Mail,
                    format!("In the meeting digest to {}", parcel.recipients.join(", ")),
                );
                timeline::add(
                    db,
                    id,
                    NewEntry { bytes: Some(Bytes { stdout: parcel.payload.clone(), ..Bytes::default() }), ..entry },
                )
                .await?;
            }
        }
        Ok(())
    }
}
