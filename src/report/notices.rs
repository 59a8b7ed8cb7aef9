//! Notices by mail and webhook. Those that come together go out as one summary.

use std::collections::BTreeMap;

use sqlx::PgPool;

use super::{Letter, Redactor, link};
use crate::{
    auth::SERVICE,
    cluster::words,
    config::Site,
    error::Result,
    notice::{self, Kind, Notice},
    outbox::{self, Channel, Parcel},
};

const MAX_LISTED: usize = 15;

pub async fn dispatch(pool: &PgPool, site: &Site) -> Result<()> {
    let mut db = pool.begin().await?;
    let mut due = notice::take_due(&mut db, site.notices.at_most_every).await?;
    // Whoever wants to hear of new incidents also wants to hear of the nodes that join one.
    let is_wanted = |kind: Kind| site.notices.kinds.contains(&kind.to_string());
    due.retain(|notice| is_wanted(notice.kind) || (notice.kind == Kind::Worse && is_wanted(Kind::Incident)));
    if let Some(last) = due.last().filter(|_| !site.notices.mail.is_empty() || !site.notices.webhooks.is_empty()) {
        let listed = &due[..due.len().min(MAX_LISTED)];
        let redactor =
            Redactor::for_incidents(&mut db, &listed.iter().map(|notice| notice.incident_id).collect::<Vec<_>>())
                .await?;
        let line = |notice: &Notice| {
            let place = link(site, notice.incident_id).unwrap_or(format!("(incident {})", notice.incident_id));
            format!("- {}: {} {place}\n", notice.cluster, words::shorten(&redactor.clean(&notice.text), 300))
        };
        let mut text: String = listed.iter().map(line).collect();
        text.extend((due.len() > listed.len()).then(|| format!("- and {} more\n", due.len() - listed.len())));
        let subject = format!("[{}] {}", site.name.as_deref().unwrap_or("nodetriage"), headline(&due));
        let letter = Letter::new(site.notices.mail.clone(), &subject, &text, &redactor);
        let key = |to: &str| format!("notices {} {to}", last.id);
        // One mail for each reader: a server that refuses one address refuses the whole message.
        for to in &site.notices.mail {
            let own = Letter::new(vec![to.clone()], &subject, &text, &redactor);
            outbox::add(&mut db, &own.parcel(site, key(to.email.as_ref()), None, true)?, SERVICE).await?;
        }
        let heading = if due.len() > 1 { format!("{}\n", letter.subject) } else { String::new() };
        let payload =
            serde_json::json!({"text": for_chat(&(heading + &redactor.clean(&text)))}).to_string().into_bytes();
        for to in site.notices.webhooks.iter().map(outbox::fingerprint) {
            let (subject, payload) = (letter.subject.clone(), payload.clone());
            let parcel = Parcel {
                key: key(&to),
                incident: None,
                channel: Channel::Webhook,
                recipients: vec![to],
                subject,
                message_id: None,
                payload,
            };
            outbox::add(&mut db, &parcel, SERVICE).await?;
        }
    }
    Ok(db.commit().await?)
}

fn headline(notices: &[Notice]) -> String {
    if let [only] = notices {
        return only.text.clone();
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for notice in notices {
        let noun = match notice.kind {
            Kind::Incident => "new incident",
            Kind::Worse => "worsened incident",
            Kind::Ready => "progress report",
            Kind::Stopped => "waiting run",
            Kind::Approval => "approval request",
            Kind::Overdue => "overdue change",
        };
        *counts.entry(noun).or_default() += 1;
    }
    counts.into_iter().map(|(noun, count)| words::count(count, noun)).collect::<Vec<_>>().join(", ")
}

/// Slack and Mattermost both take `text`. A job's name must not call a channel or hide a link in it.
fn for_chat(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.trim_end().replace('@', "@\u{200b}").replace("](", "] (")
}
