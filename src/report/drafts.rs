//! From a stored draft to the outbox. Reports and the runbooks' letters both take this path.

use serde::Deserialize;
use sqlx::PgConnection;

use super::{Letter, Redactor, Report, mail};
use crate::{
    auth::Actor,
    config::{Site, USUAL_LIST},
    error::{Error, Result},
    incident::{
        drafts::{self, Draft},
        timeline::{self, Bytes, Kind, NewEntry},
    },
    input,
    outbox::{self, Delivery, State},
};

/// Well above what may be sent, so that a text which is too long is kept while it is shortened.
const MAX_BODY: usize = 200_000;

pub struct Mail {
    pub draft: Draft,
    pub letter: Letter,
    pub delivery: Option<Delivery>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Edit {
    pub list: Vec<String>,
    pub subject: String,
    pub body: String,
    /// Of the letter that the preview showed.
    pub hash: String,
}

fn key(draft: &Draft) -> String {
    format!("draft {}", draft.id)
}

impl Mail {
    pub async fn all(db: &mut PgConnection, incident: i64, site: &Site) -> Result<Vec<Self>> {
        let drafts = drafts::of(db, incident).await?;
        let redactor =
            if drafts.is_empty() { Redactor::default() } else { Redactor::for_incidents(db, &[incident]).await? };
        let mut all = Vec::new();
        for draft in drafts {
            let owner = |name: &String| format!("{name}@{}", site.mail_domain.as_ref()?).parse().ok();
            let lists = draft.list_names().into_iter().filter_map(|name| site.lists.get(&name).cloned());
            let to = draft.recipients.iter().filter_map(owner).chain(lists).collect();
            let tag = site.name.as_ref().map(|name| format!("[{name}] ")).filter(|_| draft.lists.is_none());
            let mut letter = Letter::new(to, &(tag.unwrap_or_default() + &draft.subject), &draft.body, &redactor);
            letter.join_thread(db, incident).await?;
            all.push(Self { delivery: outbox::latest(db, &key(&draft)).await?, draft, letter });
        }
        Ok(all)
    }

    pub async fn get(db: &mut PgConnection, incident: i64, id: i64, site: &Site) -> Result<Self> {
        Self::all(db, incident, site)
            .await?
            .into_iter()
            .find(|mail| mail.draft.id == id)
            .ok_or(Error::NotFound("draft"))
    }

    /// The drafts that quote no raw evidence, redacted.
    pub async fn for_viewers(db: &mut PgConnection, incident: i64) -> Result<Vec<Draft>> {
        let mut drafts = drafts::of(db, incident).await?;
        drafts.retain(|draft| !draft.private);
        if !drafts.is_empty() {
            let redactor = Redactor::for_incidents(db, &[incident]).await?;
            for draft in &mut drafts {
                (draft.subject, draft.body) = (redactor.clean(&draft.subject), redactor.clean(&draft.body));
            }
        }
        Ok(drafts)
    }

    /// Comes before a purge, while the redactor still knows what the entry holds. Queued mail is withdrawn, and
    /// whatever may quote the entry is emptied.
    pub async fn prepare_purge(db: &mut PgConnection, incident: i64, entry: i64, site: &Site) -> Result<()> {
        let is_mail = timeline::entry(db, incident, entry).await?.kind == Kind::Mail;
        for mail in Self::all(db, incident, site).await? {
            let quotes = mail.draft.private || (is_mail && mail.delivery.is_some());
            let body = if quotes { "(Emptied by a purge.)" } else { &mail.letter.text };
            drafts::rewrite(db, mail.draft.id, &mail.draft.list_names(), &mail.letter.subject, body).await?;
        }
        Ok(outbox::withdraw(db, incident).await?)
    }

    /// Returns the draft's id. An update goes to the readers of the last mail, as a reply to the first.
    pub async fn begin(
        db: &mut PgConnection,
        incident: i64,
        site: &Site,
        report: Report,
        private: bool,
    ) -> Result<i64> {
        let earlier = Self::all(db, incident, site).await?;
        let last = earlier.iter().rfind(|mail| mail.has_gone() && mail.draft.recipients.is_empty());
        let lists = last.map_or(vec![USUAL_LIST.into()], |last| last.draft.list_names());
        let mut letter = report.letter;
        letter.to = last.map_or(letter.to.clone(), |last| last.letter.to.clone());
        let subject = letter.join_thread(db, incident).await?.map_or(letter.subject, |first| format!("Re: {first}"));
        // A double click finds the first click's draft.
        if let Some(same) = earlier.iter().find(|mail| mail.delivery.is_none() && mail.draft.body == letter.text) {
            return Ok(same.draft.id);
        }
        Ok(drafts::add_report(db, incident, &lists, &subject, &letter.text, private).await?)
    }

    pub fn has_gone(&self) -> bool {
        self.delivery.as_ref().is_some_and(|delivery| delivery.state != State::Refused)
    }

    pub async fn save(&self, db: &mut PgConnection, site: &Site, typed: &Edit) -> Result<()> {
        if self.has_gone() {
            return Err(Error::conflict("This mail has been sent, so it cannot be changed. Write an update instead."));
        }
        mail::lists(site, &typed.list)?;
        let body = crate::cluster::words::text(typed.body.as_bytes()).replace("\r\n", "\n");
        if body.trim().is_empty() || body.len() > MAX_BODY {
            return Err(Error::invalid("The text must not be empty, nor over 200 KB."));
        }
        let subject = input::line("subject", &typed.subject)?;
        Ok(drafts::rewrite(db, self.draft.id, &typed.list, &subject, body.trim_start_matches('\u{feff}')).await?)
    }

    pub async fn discard(&self, db: &mut PgConnection) -> Result<()> {
        if self.delivery.as_ref().is_some_and(|delivery| delivery.state == State::Queued) {
            return Err(Error::conflict("This mail is on its way."));
        }
        Ok(drafts::discard(db, self.draft.id).await?)
    }

    /// The caller holds the incident's lock. Asked twice, it sends once.
    pub async fn send(&self, db: &mut PgConnection, site: &Site, shown: &str, by: &Actor) -> Result<()> {
        if self.has_gone() {
            return Ok(());
        }
        if self.letter.hash() != shown {
            return Err(Error::conflict(
                "Your changes are saved, and nothing was sent. Read the new preview, then send.",
            ));
        }
        let parcel = self.letter.parcel(site, key(&self.draft), Some(self.draft.incident_id), false)?;
        if outbox::add(db, &parcel, &by.name).await? {
            let summary = format!("Mail to {}: {}", parcel.recipients.join(", "), parcel.subject);
            let bytes = Some(Bytes { stdout: parcel.payload, ..Bytes::default() });
            timeline::add(
                db,
                self.draft.incident_id,
                NewEntry { bytes, ..NewEntry::new(&by.name, Kind::Mail, summary) },
            )
            .await?;
            drafts::rewrite(db, self.draft.id, &self.draft.list_names(), &self.letter.subject, &self.letter.text)
                .await?;
        }
        Ok(())
    }
}
