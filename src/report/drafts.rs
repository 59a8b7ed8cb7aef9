//! From a stored draft to the outbox. Reports and the runbooks' letters both take this path.

use serde::Deserialize;
use sqlx::PgConnection;

use super::{Letter, Redactor, Report, mail};
use crate::{
    auth::Actor,
    cluster::{DraftId, EntryId, IncidentId},
    config::{Site, USUAL_LIST},
    error::{Error, Result},
    incident::{
        Incident,
        drafts::{self, Draft},
        timeline::{self, Bytes, Entry, Kind, NewEntry},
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
    /// What has happened to the incident since it was written. Empty once it has gone.
    pub news: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Edit {
    pub list: Vec<String>,
    pub subject: String,
    pub body: String,
    /// Of the letter that the preview showed.
    pub hash: String,
    /// The place in the timeline of the latest news that the page warned of.
    pub seen: Option<i32>,
}

fn key(draft: &Draft) -> String {
    format!("draft {}", draft.id)
}

async fn letter(db: &mut PgConnection, draft: &Draft, site: &Site, redactor: &Redactor) -> Result<Letter> {
    let owner = |name: &String| format!("{name}@{}", site.mail_domain.as_ref()?).parse().ok();
    let lists = draft.list_names().into_iter().filter_map(|name| site.lists.get(&name).cloned());
    let to = draft.recipients.iter().filter_map(owner).chain(lists).collect();
    let tag = site.name.as_ref().map(|name| format!("[{name}] ")).filter(|_| draft.lists.is_none());
    let mut letter = Letter::new(to, &(tag.unwrap_or_default() + &draft.subject), &draft.body, redactor);
    letter.join_thread(db, draft.incident_id).await?;
    Ok(letter)
}

impl Mail {
    pub async fn all(db: &mut PgConnection, incident: IncidentId, site: &Site) -> Result<Vec<Self>> {
        let drafts = drafts::of(db, incident).await?;
        let redactor =
            if drafts.is_empty() { Redactor::default() } else { Redactor::for_incidents(db, &[incident]).await? };
        let mut all = Vec::new();
        for draft in drafts {
            let delivery = outbox::latest(db, &key(&draft)).await?;
            let news =
                if delivery.as_ref().is_some_and(Delivery::has_gone) { Vec::new() } else { draft.news(db).await? };
            all.push(Self { letter: letter(db, &draft, site, &redactor).await?, delivery, news, draft });
        }
        Ok(all)
    }

    pub async fn get(db: &mut PgConnection, incident: IncidentId, id: DraftId, site: &Site) -> Result<Self> {
        Self::all(db, incident, site)
            .await?
            .into_iter()
            .find(|mail| mail.draft.id == id)
            .ok_or(Error::NotFound("draft"))
    }

    /// The drafts that quote no raw evidence, redacted.
    pub async fn for_viewers(db: &mut PgConnection, incident: IncidentId) -> Result<Vec<Draft>> {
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

    /// Comes before a purge, while the redactor still knows what the entry holds. Queued mail is stopped, and
    /// whatever may quote the entry is emptied.
    pub async fn prepare_purge(db: &mut PgConnection, incident: IncidentId, entry: EntryId, site: &Site) -> Result<()> {
        let is_mail = timeline::entry(db, incident, entry).await?.kind == Kind::Mail;
        for mail in Self::all(db, incident, site).await? {
            let quotes = mail.draft.private || (is_mail && mail.delivery.is_some());
            let body = if quotes { "(Emptied by a purge.)" } else { &mail.letter.text };
            drafts::rewrite(db, mail.draft.id, &mail.draft.list_names(), &mail.letter.subject, body).await?;
            if let Some(delivery) = mail.delivery.filter(Delivery::can_be_stopped) {
                delivery.stop(db, "a purge").await?;
            }
        }
        Ok(())
    }

    /// Returns the draft's id. An update goes to the readers of the last mail, as a reply to the first.
    pub async fn begin(
        db: &mut PgConnection,
        incident: &Incident,
        site: &Site,
        report: Report,
        private: bool,
    ) -> Result<DraftId> {
        let earlier = Self::all(db, incident.id, site).await?;
        let last = earlier.iter().rfind(|mail| mail.has_gone() && mail.draft.recipients.is_empty());
        let lists = last.map_or(vec![USUAL_LIST.into()], |last| last.draft.list_names());
        let mut letter = report.letter;
        letter.to = last.map_or(letter.to.clone(), |last| last.letter.to.clone());
        let subject = letter.join_thread(db, incident.id).await?.map_or(letter.subject, |first| format!("Re: {first}"));
        // A double click finds the first click's draft.
        let is_same = |mail: &&Self| mail.delivery.is_none() && mail.news.is_empty() && mail.draft.body == letter.text;
        if let Some(same) = earlier.iter().find(is_same) {
            return Ok(same.draft.id);
        }
        Ok(drafts::add_report(db, incident, &lists, &subject, &letter.text, private).await?)
    }

    pub fn has_gone(&self) -> bool {
        self.delivery.as_ref().is_some_and(Delivery::has_gone)
    }

    pub fn latest_news(&self) -> i32 {
        self.news.last().map_or(0, |entry| entry.position)
    }

    /// Returns the mail as it then is. An edit is refused unless it was made from the mail as it is stored.
    pub async fn save(self, db: &mut PgConnection, site: &Site, typed: &Edit) -> Result<Self> {
        mail::lists(site, &typed.list)?;
        let body = crate::cluster::words::text(typed.body.as_bytes()).replace("\r\n", "\n");
        if body.trim().is_empty() || body.len() > MAX_BODY {
            return Err(Error::invalid("The text must not be empty, nor over 200 KB."));
        }
        let mut draft = self.draft.clone();
        draft.lists = Some(typed.list.clone());
        draft.subject = input::line("subject", &typed.subject)?;
        draft.body = body.trim_start_matches('\u{feff}').into();
        let redactor = Redactor::for_incidents(db, &[draft.incident_id]).await?;
        let letter = letter(db, &draft, site, &redactor).await?;
        let stored = self.letter.hash();
        let refusal = if self.has_gone() {
            "This mail has been sent, so it cannot be changed. Write an update instead."
        } else if !typed.hash.is_empty() && typed.hash != stored {
            "This mail has changed since your page showed it, so nothing was saved or sent. \
             Read it as it is now, and make your changes again."
        } else {
            drafts::rewrite(db, draft.id, &typed.list, &draft.subject, &draft.body).await?;
            return Ok(Self { draft, letter, ..self });
        };
        // The second click of a double click changes nothing.
        if letter.hash() == stored { Ok(self) } else { Err(Error::conflict(refusal)) }
    }

    /// Refuses unless the page showed this very letter, and all the news since it was written.
    pub fn check_previewed(&self, typed: &Edit) -> Result<()> {
        if self.letter.hash() != typed.hash {
            return Err(Error::conflict(
                "Your changes are saved, and nothing was sent. Read the new preview, then send.",
            ));
        }
        if typed.seen.is_some_and(|seen| seen < self.latest_news()) {
            return Err(Error::conflict(
                "The incident has changed since your page showed this mail, so nothing was sent. \
                 Check that the text is still true, then send.",
            ));
        }
        Ok(())
    }

    pub async fn discard(&self, db: &mut PgConnection) -> Result<()> {
        if self.delivery.as_ref().is_some_and(|delivery| delivery.state == State::Queued) {
            return Err(Error::conflict("This mail is on its way. Stop it first."));
        }
        Ok(drafts::discard(db, self.draft.id).await?)
    }

    /// The caller holds the incident's lock.
    pub async fn stop(&self, db: &mut PgConnection, by: &Actor) -> Result<()> {
        let delivery = self.delivery.as_ref().ok_or(Error::conflict("This mail has not been sent."))?;
        if let Some(summary) = delivery.stop(db, &by.name).await? {
            timeline::add(db, self.draft.incident_id, NewEntry::new(&by.name, Kind::Mail, summary)).await?;
        }
        Ok(())
    }

    /// The caller holds the incident's lock. Asked twice, it sends once.
    pub async fn send(&self, db: &mut PgConnection, site: &Site, typed: &Edit, by: &Actor) -> Result<()> {
        if self.has_gone() {
            return Ok(());
        }
        self.check_previewed(typed)?;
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
