//! Mail and webhook calls wait here, so that no request and no kill waits for a mail server.
//!
//! Delivery is at least once: a crash between the server's answer and our commit sends the same
//! message, with the same Message-ID, again.

mod courier;

pub use courier::{Courier, fingerprint};
use sqlx::PgConnection;

use crate::cluster::Time;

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
}

pub struct Parcel {
    pub key: String,
    pub incident: Option<i64>,
    pub channel: Channel,
    pub recipients: Vec<String>,
    pub subject: String,
    pub message_id: Option<String>,
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Delivery {
    pub id: i64,
    pub incident_id: Option<i64>,
    pub channel: Channel,
    pub recipients: Vec<String>,
    pub subject: String,
    pub message_id: Option<String>,
    pub state: State,
    pub tries: i32,
    pub last_words: Option<String>,
    pub queued_by: String,
    pub queued_at: Time,
}

impl Delivery {
    pub fn to(&self) -> String {
        if self.channel == Channel::Mail { self.recipients.join(", ") } else { "a webhook".into() }
    }
}

/// Returns false if one with this key is already queued or sent.
pub async fn add(db: &mut PgConnection, parcel: &Parcel, by: &str) -> sqlx::Result<bool> {
    let query = sqlx::query(
        "INSERT INTO outbox (key, incident_id, channel, recipients, subject, message_id, payload, queued_by)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
    );
    let query = query.bind(&parcel.key).bind(parcel.incident).bind(parcel.channel).bind(&parcel.recipients);
    let query = query.bind(&parcel.subject).bind(&parcel.message_id).bind(&parcel.payload).bind(by);
    Ok(query.execute(db).await?.rows_affected() == 1)
}

/// Stops the incident's queued mail. One that is being handed over just now may still arrive.
pub async fn withdraw(db: &mut PgConnection, incident: i64) -> sqlx::Result<()> {
    let query = sqlx::query(
        "UPDATE outbox SET state = 'refused', last_words = 'withdrawn by a purge', payload = NULL, settled_at = now()
         WHERE incident_id = $1 AND state = 'queued'",
    );
    query.bind(incident).execute(db).await.map(drop)
}

pub async fn latest(db: &mut PgConnection, key: &str) -> sqlx::Result<Option<Delivery>> {
    sqlx::query_as("SELECT * FROM outbox WHERE key = $1 ORDER BY id DESC LIMIT 1").bind(key).fetch_optional(db).await
}

/// The incident's mails that were not refused, oldest first.
pub async fn of_incident(db: &mut PgConnection, incident: i64) -> sqlx::Result<Vec<Delivery>> {
    let query = sqlx::query_as("SELECT * FROM outbox WHERE incident_id = $1 AND state <> 'refused' ORDER BY id");
    query.bind(incident).fetch_all(db).await
}

/// Notices and digests of the last week that have not got through. No incident page shows those.
pub async fn in_trouble(db: &mut PgConnection) -> sqlx::Result<Vec<Delivery>> {
    let query = sqlx::query_as(
        "SELECT * FROM outbox WHERE incident_id IS NULL AND state <> 'sent' AND last_words IS NOT NULL
           AND queued_at > now() - interval '7 days' ORDER BY id DESC LIMIT 20",
    );
    query.fetch_all(db).await
}
