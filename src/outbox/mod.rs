//! Mail and webhook calls wait here, so that no request and no kill waits for a mail server.
//!
//! Delivery is at least once: a crash between the server's answer and our commit sends the same
//! message, with the same Message-ID, again.

mod courier;

pub use courier::{Courier, fingerprint, http_client};
use sqlx::PgConnection;

use crate::{
    cluster::{DeliveryId, IncidentId, Time},
    error::{Error, Result},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Channel {
    Mail,
    Webhook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, sqlx::Type)]
#[strum(serialize_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum State {
    Queued,
    Sent,
    Refused,
    Stopped,
}

pub struct Parcel {
    pub key: String,
    pub incident: Option<IncidentId>,
    pub channel: Channel,
    pub recipients: Vec<String>,
    pub subject: String,
    pub message_id: Option<String>,
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: DeliveryId,
    pub key: String,
    pub incident_id: Option<IncidentId>,
    pub channel: Channel,
    pub recipients: Vec<String>,
    pub subject: String,
    pub message_id: Option<String>,
    pub state: State,
    pub tries: i32,
    pub last_words: Option<String>,
    pub queued_by: String,
    pub queued_at: Time,
    pub stopped_by: Option<String>,
}

/// Selects deliveries. Takes the rest of the statement, and its arguments.
macro_rules! deliveries {
    ($rest:literal $($args:tt)*) => {
        sqlx::query_as!(
            Delivery,
            "SELECT id, key, incident_id, channel, recipients, subject, message_id, state, tries, last_words, queued_by,
                    queued_at, stopped_by
             FROM outbox " + $rest
            $($args)*
        )
    };
}

impl Delivery {
    pub fn to(&self) -> String {
        if self.channel == Channel::Mail { self.recipients.join(", ") } else { "a webhook".into() }
    }

    /// It has arrived, or still may.
    pub fn has_gone(&self) -> bool {
        matches!(self.state, State::Queued | State::Sent)
    }

    pub fn can_be_stopped(&self) -> bool {
        self.state == State::Queued && self.stopped_by.is_none()
    }

    /// Returns a sentence for the timeline, or nothing if it was stopped already. A courier that has it in hand
    /// finishes its try, and makes no other.
    pub async fn stop(&self, db: &mut PgConnection, by: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar!(
            "UPDATE outbox SET stopped_by = $2, payload = NULL, state = CASE WHEN in_hand THEN state ELSE 'stopped' END,
                 settled_at = CASE WHEN NOT in_hand THEN now() END
             WHERE id = $1 AND state = 'queued' AND stopped_by IS NULL RETURNING in_hand",
            self.id.0,
            by,
        );
        let in_hand: Option<bool> = query.fetch_optional(&mut *db).await?;
        let Some(in_hand) = in_hand else {
            let query = sqlx::query_scalar!("SELECT state FROM outbox WHERE id = $1", self.id.0);
            return match query.fetch_one(db).await? {
                State::Sent => Err(Error::conflict("It is too late: the mail server has accepted this mail.")),
                _ => Ok(None),
            };
        };
        let doubt = if in_hand { " It was being handed to the server, so it may still arrive." } else { "" };
        Ok(Some(format!("Stopped the mail “{}” to {}.{doubt}", self.subject, self.to())))
    }
}

/// Returns false if one with this key is already queued or sent.
pub async fn add(db: &mut PgConnection, parcel: &Parcel, by: &str) -> sqlx::Result<bool> {
    let query = sqlx::query!(
        "INSERT INTO outbox (key, incident_id, channel, recipients, subject, message_id, payload, queued_by)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
        &parcel.key,
        parcel.incident as _,
        parcel.channel as _,
        &parcel.recipients,
        &parcel.subject,
        parcel.message_id,
        &parcel.payload,
        by,
    );
    Ok(query.execute(db).await?.rows_affected() == 1)
}

pub async fn latest(db: &mut PgConnection, key: &str) -> sqlx::Result<Option<Delivery>> {
    deliveries!("WHERE key = $1 ORDER BY id DESC LIMIT 1", key).fetch_optional(db).await
}

pub async fn get(db: &mut PgConnection, id: DeliveryId) -> Result<Delivery> {
    let query = deliveries!("WHERE id = $1", id.0);
    query.fetch_optional(db).await?.ok_or(Error::NotFound("mail"))
}

/// Those that wait under a key which begins like this, oldest first.
pub async fn queued(db: &mut PgConnection, key: &str) -> sqlx::Result<Vec<Delivery>> {
    let query = deliveries!("WHERE state = 'queued' AND starts_with(key, $1) ORDER BY id", key);
    query.fetch_all(db).await
}

/// The incident's mails that have arrived or still may, oldest first.
pub async fn of_incident(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<Delivery>> {
    let query = deliveries!("WHERE incident_id = $1 AND state IN ('queued', 'sent') ORDER BY id", incident.0);
    query.fetch_all(db).await
}

/// Notices and digests of the last week that have not got through. No incident page shows those.
pub async fn in_trouble(db: &mut PgConnection) -> sqlx::Result<Vec<Delivery>> {
    let query = deliveries!(
        "WHERE incident_id IS NULL AND state IN ('queued', 'refused') AND last_words IS NOT NULL
           AND queued_at > now() - interval '7 days' ORDER BY id DESC LIMIT 20",
    );
    query.fetch_all(db).await
}

/// An incident's mails keep their rows, without their text, because those say that a draft has gone.
pub async fn forget(db: &mut sqlx::PgConnection, before: crate::cluster::Time) -> sqlx::Result<()> {
    let query =
        sqlx::query!("DELETE FROM outbox WHERE queued_at < $1 AND state <> 'queued' AND incident_id IS NULL", before);
    query.execute(db).await.map(drop)
}
