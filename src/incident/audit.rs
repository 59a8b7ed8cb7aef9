//! Who did what: the weighty entries of all timelines, merged with sign-ins and account changes.

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::PAGE_SIZE;
use crate::{
    cluster::{IncidentId, Time},
    error::{Error, Result},
    input,
};

#[derive(Clone, Copy, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Topic {
    Change,
    Confirmation,
    Waiver,
    Takeover,
    Purge,
    Policy,
    SignIn,
    Account,
}

/// As typed in a URL. A blank field does not filter.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Filter {
    pub topic: String,
    pub who: String,
    /// The time in microseconds and the key of the last event shown. Many events can share a time.
    pub before: String,
}

pub struct Event {
    pub at: Time,
    key: i64,
    pub topic: String,
    pub who: String,
    pub summary: String,
    /// The host of a change, or the address of a sign-in.
    pub host: Option<String>,
    pub command: Option<String>,
    pub incident_id: Option<IncidentId>,
    pub cluster: Option<String>,
}

/// One page, newest first, and the filter for the next.
pub async fn events(db: &mut PgConnection, filter: &Filter) -> Result<(Vec<Event>, Option<Filter>)> {
    let topic = input::optional_line("topic", &filter.topic)?.map(|topic| input::choice::<Topic>("topic", &topic));
    let before = input::optional_line("page", &filter.before)?.map(|before| place(&before)).transpose()?;
    // A name that is no account's is not shown: it may be a password typed into the wrong field.
    let query = sqlx::query_as!(
        Event,
        r#"SELECT at AS "at!", key AS "key!", topic AS "topic!", who AS "who!", summary AS "summary!", host, command,
                incident_id AS "incident_id: IncidentId", cluster
         FROM (
             SELECT at, entries.id * 2 AS key, entries.kind AS topic, actor AS who, summary, host, command,
                    incident_id, cluster
             FROM entries JOIN incidents ON incidents.id = incident_id
             WHERE entries.kind IN ('change', 'confirmation', 'waiver', 'takeover', 'purge')
             UNION ALL
             SELECT at, key, 'policy', who, summary, NULL, NULL, NULL, cluster FROM policy_events
             UNION ALL
             SELECT at, id * 2 + 1, 'sign-in', coalesce(name, 'no such account'), event, origin, NULL, NULL, NULL
             FROM account_events LEFT JOIN users ON name = user_name WHERE event IN ('signed in', 'sign-in failed')
             UNION ALL
             SELECT at, id * 2 + 1, 'account', origin, user_name || ': ' || event, NULL, NULL, NULL, NULL
             FROM account_events WHERE event NOT IN ('signed in', 'sign-in failed')) AS events
         WHERE ($1::text IS NULL OR topic = $1) AND ($2::text IS NULL OR who = lower($2))
           AND ($3::timestamptz IS NULL OR (at, key) < ($3, $4))
         ORDER BY at DESC, key DESC LIMIT $5"#,
        topic.transpose()?.map(|topic| topic.to_string()),
        input::optional_line("name", &filter.who)?,
        before.map(|(at, _)| at),
        before.map(|(_, key)| key),
        PAGE_SIZE as i64 + 1,
    );
    let mut events: Vec<Event> = query.fetch_all(db).await?;
    let last = (events.len() > PAGE_SIZE).then(|| &events[PAGE_SIZE - 1]);
    let next =
        last.map(|last| Filter { before: format!("{}_{}", last.at.timestamp_micros(), last.key), ..filter.clone() });
    events.truncate(PAGE_SIZE);
    Ok((events, next))
}

/// Writes what has been committed to the log, once among all instances.
pub async fn write_to_log(db: &mut PgConnection) -> sqlx::Result<()> {
    // A sign-in is stored as failed until its password has been checked.
    let query = sqlx::query!(
        r#"WITH due AS (DELETE FROM audit_to_log WHERE account_event_id IS NULL OR at < now() - interval '5 seconds' RETURNING *)
           SELECT entries.at AS "at!", kind AS "topic!", actor AS "who!", summary AS "what!", host, incident_id AS "incident?: i64"
           FROM due JOIN entries ON id = entry_id
           UNION ALL
           SELECT events.at, 'policy', who, summary, NULL, NULL FROM due JOIN policy_events events ON key = policy_event_key
           UNION ALL
           SELECT events.at, 'account', coalesce(name, 'no such account'), event, origin, NULL
           FROM due JOIN account_events events ON id = account_event_id LEFT JOIN users ON name = user_name ORDER BY 1"#
    );
    for one in query.fetch_all(db).await? {
        tracing::info!(at = %one.at, topic = one.topic, who = one.who, what = one.what, host = one.host, incident = one.incident, "audit");
    }
    Ok(())
}

fn place(typed: &str) -> Result<(Time, i64)> {
    let parse = |(at, key): (&str, &str)| Some((Time::from_timestamp_micros(at.parse().ok()?)?, key.parse().ok()?));
    typed.split_once('_').and_then(parse).ok_or_else(|| Error::invalid("This link to an older page is damaged."))
}
