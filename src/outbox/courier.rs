//! Takes what is due from the outbox to the mail server or the webhook.

use std::time::Duration;

use lettre::{
    AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    address::Envelope,
    transport::smtp::client::{Tls, TlsParameters},
};
use sqlx::PgPool;

use super::{Channel, Delivery, State};
use crate::{
    auth::SERVICE,
    cluster::words,
    config::{Security, Site, Smtp},
    error::Result,
    incident::{
        Incident,
        timeline::{self, Kind, NewEntry},
    },
};

const DEADLINE: Duration = Duration::from_secs(60);
/// Longer than the deadline, so that no second instance takes a message that is on its way.
const LEASE: Duration = Duration::from_secs(90);
const GIVE_UP_AFTER: Duration = Duration::from_hours(72);
const AT_ONCE: i64 = 8;

pub struct Courier {
    pub site: Site,
    smtp: Option<AsyncSmtpTransport<Tokio1Executor>>,
    http: Option<reqwest::Client>,
}

/// Each with the server's words.
enum Fate {
    Sent(String),
    Later(String),
    Refused(String),
}

pub fn fingerprint(webhook: &url::Url) -> String {
    words::sha256(webhook.as_str().as_bytes())
}

/// It follows no redirect, which could take a secret elsewhere.
pub fn http_client() -> reqwest::Result<reqwest::Client> {
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "sqlx and lettre use ring too, and a second provider needs CMake to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()
}

impl Courier {
    pub fn new(site: Site) -> anyhow::Result<Self> {
        let http = (!site.notices.webhooks.is_empty()).then(http_client).transpose()?;
        Ok(Self { smtp: site.smtp.as_ref().map(transport).transpose()?, http, site })
    }

    pub async fn deliver_due(&self, pool: &PgPool) -> Result<()> {
        let claim = sqlx::query!(
            "WITH due AS MATERIALIZED (
                 SELECT id FROM outbox WHERE state = 'queued' AND due_at <= now() ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED)
             UPDATE outbox SET due_at = now() + $1::interval, tries = tries + 1, in_hand = true
             FROM due WHERE outbox.id = due.id RETURNING outbox.id, payload",
            LEASE as _,
            AT_ONCE,
        );
        let rows = claim.fetch_all(pool).await?;
        let deliveries = rows.into_iter().map(async |row| {
            let delivery = super::get(&mut *pool.acquire().await?, row.id).await?;
            let fate = tokio::time::timeout(DEADLINE, self.carry(&delivery, row.payload)).await;
            store(pool, &delivery, fate.unwrap_or_else(|_| unanswered(&delivery))).await
        });
        futures_util::future::join_all(deliveries).await.into_iter().collect()
    }

    async fn carry(&self, delivery: &Delivery, payload: Option<Vec<u8>>) -> Fate {
        // It was stopped in the hands of a courier that has since died.
        let Some(payload) = payload else { return Fate::Later("nothing, so it may have arrived all the same".into()) };
        let fate = match delivery.channel {
            Channel::Mail => self.mail(&delivery.recipients, &payload).await,
            Channel::Webhook => self.post(&delivery.recipients, payload).await,
        };
        fate.unwrap_or(Fate::Refused("its destination is no longer in the configuration".into()))
    }

    async fn mail(&self, recipients: &[String], message: &[u8]) -> Option<Fate> {
        let to = recipients.iter().map(|address| address.parse().ok()).collect::<Option<_>>()?;
        let envelope = Envelope::new(Some(self.site.mail_from.clone()?.email), to).ok()?;
        Some(match self.smtp.as_ref()?.send_raw(&envelope, message).await {
            Ok(answer) => Fate::Sent(format!("{} {}", answer.code(), answer.first_line().unwrap_or_default())),
            Err(error) if error.is_permanent() => Fate::Refused(error.to_string()),
            Err(error) => Fate::Later(error.to_string()),
        })
    }

    async fn post(&self, recipients: &[String], body: Vec<u8>) -> Option<Fate> {
        let url = self.site.notices.webhooks.iter().find(|url| recipients.contains(&fingerprint(url)))?;
        let request = self.http.as_ref()?.post(url.clone()).header("content-type", "application/json").body(body);
        let mut response = match request.send().await {
            Ok(response) => response,
            Err(error) => return Some(Fate::Later(format!("{:#}", anyhow::Error::from(error.without_url())))),
        };
        let (status, start) = (response.status(), response.chunk().await.ok().flatten().unwrap_or_default());
        // An error page may quote the path, which is the secret.
        let said = format!("{status} {}", words::text(&start).replace(url.path(), "/…"));
        Some(match status.as_u16() {
            200..300 => Fate::Sent(said),
            408 | 429 | 500.. => Fate::Later(said),
            _ => Fate::Refused(said),
        })
    }
}

/// A slow server may have accepted every try, so there is only one more.
fn unanswered(delivery: &Delivery) -> Fate {
    const SILENCE: &str = "no answer within a minute";
    match delivery.last_words.as_deref() {
        Some(SILENCE) => Fate::Refused(format!("{SILENCE}, twice. It may have arrived all the same")),
        _ => Fate::Later(SILENCE.into()),
    }
}

fn transport(smtp: &Smtp) -> Result<AsyncSmtpTransport<Tokio1Executor>, lettre::transport::smtp::Error> {
    let tls = || {
        smtp.authority
            .iter()
            .cloned()
            .fold(TlsParameters::builder(smtp.host.clone()), |tls, own| tls.add_root_certificate(own))
            .build()
    };
    let builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&smtp.host)
        .port(smtp.port)
        .timeout(Some(DEADLINE / 3))
        .tls(match smtp.security {
            Security::Starttls => Tls::Required(tls()?),
            Security::Tls => Tls::Wrapper(tls()?),
            Security::None => Tls::None,
        });
    Ok(smtp.credentials.iter().cloned().fold(builder, |builder, own| builder.credentials(own)).build())
}

async fn store(pool: &PgPool, delivery: &Delivery, fate: Fate) -> Result<()> {
    let (state, said) = match fate {
        Fate::Sent(said) => (State::Sent, said),
        Fate::Refused(said) => (State::Refused, said),
        Fate::Later(said) if delivery.queued_at + GIVE_UP_AFTER < chrono::Utc::now() => {
            (State::Refused, format!("given up after three days: {said}"))
        }
        Fate::Later(said) => (State::Queued, said),
    };
    let (said, pause) = (words::shorten(&said, 300), Duration::from_secs(1 << delivery.tries.clamp(1, 11)));
    let mut db = pool.begin().await?;
    if let Some(incident) = delivery.incident_id {
        Incident::lock(&mut db, incident).await?;
    }
    let query = sqlx::query_scalar!(
        r#"SELECT stopped_by IS NOT NULL AS "stopped!" FROM outbox WHERE id = $1 FOR UPDATE"#,
        delivery.id.0
    );
    let stopped: bool = query.fetch_one(&mut *db).await?;
    let state = if stopped && state == State::Queued { State::Stopped } else { state };
    // The first failure is news. The retries are not.
    if let Some(incident) = delivery.incident_id.filter(|_| state != State::Queued || delivery.last_words.is_none()) {
        let fate = if state == State::Queued { "delayed, and will be tried again".into() } else { state.to_string() };
        let summary =
            format!("The mail “{}” to {} was {fate}. The server said: {said}", delivery.subject, delivery.to());
        timeline::add(&mut db, incident, NewEntry::new(SERVICE, Kind::Mail, summary)).await?;
    }
    let query = sqlx::query!(
        "UPDATE outbox SET state = $2, last_words = $3, due_at = now() + $4::interval, payload = CASE WHEN $2 = 'queued' THEN payload END,
             settled_at = CASE WHEN $2 <> 'queued' THEN now() END, in_hand = false
         WHERE id = $1 AND state = 'queued'",
        delivery.id.0,
        state as _,
        said,
        pause as _,
    );
    query.execute(&mut *db).await?;
    Ok(db.commit().await?)
}
