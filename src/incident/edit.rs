//! What people record about an incident. Each function takes the incident as `lock` returned it.

use chrono::Utc;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;
use strum::{Display, EnumString, VariantArray};

use super::{
    Incident, locks,
    timeline::{self, Kind, NewEntry},
};
use crate::{
    auth::{self, Actor},
    cluster::{IncidentId, Severity},
    error::{Error, Result},
    input,
};

const FLAGGED: &str = "Flagged for the next meeting";
const UNFLAGGED: &str = "No longer flagged for the next meeting";
const PRESENTED: &str = "Presented at the meeting";
/// The entries of kind `status` that change nothing which a report says.
pub(super) const MEETING_ENTRIES: [&str; 3] = [FLAGGED, UNFLAGGED, PRESENTED];

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Display,
    EnumString,
    VariantArray,
    Serialize,
    Deserialize,
    sqlx::Type,
    schemars::JsonSchema,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[serde(rename_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum Category {
    Hardware,
    Storage,
    Network,
    Software,
    Configuration,
    UserJob,
    Maintenance,
    Other,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray, Serialize, sqlx::Type, schemars::JsonSchema,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[serde(rename_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum Fault {
    Ours,
    NotOurs,
    Unknown,
}

/// As typed. A field that is left out keeps its value.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Cause {
    pub cause: Option<String>,
    pub category: Option<String>,
    pub fault: Option<String>,
    /// The cause that a page showed as recorded.
    #[schemars(skip)]
    pub was_cause: Option<String>,
}

/// As typed. A field that is left out keeps its value, and a blank one is cleared.
#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Details {
    pub title: Option<String>,
    /// The assignee.
    pub owner: Option<String>,
    pub severity: Option<String>,
    pub ticket: Option<String>,
    pub known_until: Option<String>,
}

/// One of the `Details`, as it is stored.
#[derive(PartialEq)]
pub struct Detail {
    pub field: &'static str,
    label: &'static str,
    /// Empty if it is not set.
    pub value: String,
}

impl std::fmt::Display for Detail {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(to, "{}: {}", self.label, if self.value.is_empty() { "none" } else { &self.value })
    }
}

impl Incident {
    pub async fn note(&self, db: &mut PgConnection, by: &Actor, note: &str) -> Result<()> {
        Ok(timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Note, input::text("note", note)?)).await?)
    }

    pub async fn record_cause(&mut self, db: &mut PgConnection, by: &Actor, typed: &Cause) -> Result<()> {
        let cause = input::text("cause", typed.cause.as_deref().or(self.cause.as_deref()).unwrap_or_default())?;
        let category = filled(&typed.category).map(|typed| input::choice("category", typed)).transpose()?;
        let category = category.or(self.cause_category).unwrap_or(Category::Other);
        let fault = filled(&typed.fault).map(|typed| input::choice("fault", typed)).transpose()?.unwrap_or(self.fault);
        if (Some(&cause), Some(category), fault) == (self.cause.as_ref(), self.cause_category, self.fault) {
            return Ok(());
        }
        let shown = typed.was_cause.as_deref().map(|shown| input::optional_text("cause", shown)).transpose()?;
        if let Some(stored) = self.cause.as_ref().filter(|_| shown.is_some_and(|shown| shown != self.cause)) {
            return Err(Error::conflict(format!(
                "Someone has recorded a cause since your page was shown: “{stored}”. Nothing was saved. \
                 Send the form again to replace it with yours."
            )));
        }
        sqlx::query!(
            "UPDATE incidents SET cause = $2, cause_category = $3, fault = $4 WHERE id = $1",
            self.id.0,
            &cause,
            category as _,
            fault as _,
        )
        .execute(&mut *db)
        .await?;
        let summary = format!("Cause ({category}; fault: {fault}): {cause}");
        (self.cause, self.cause_category, self.fault) = (Some(cause), Some(category), fault);
        Ok(timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Cause, summary)).await?)
    }

    pub async fn edit(&self, db: &mut PgConnection, by: &Actor, typed: &Details) -> Result<()> {
        let mut new = self.clone();
        if let Some(title) = &typed.title {
            new.title = input::line("title", title)?;
        }
        if typed.owner.as_ref().is_some_and(|owner| Some(owner) != self.owner.as_ref()) {
            new.owner = match filled(&typed.owner) {
                Some(owner) => Some(auth::accounts::colleague(db, owner).await?),
                None => None,
            };
        }
        if let Some(severity) = filled(&typed.severity) {
            new.severity = input::choice::<Severity>("severity", severity)?;
        }
        if let Some(ticket) = &typed.ticket {
            new.ticket = input::optional_line("ticket", ticket)?;
        }
        if typed.known_until.is_some() {
            new.known_until = filled(&typed.known_until).map(input::date).transpose()?;
            if new.known_until != self.known_until && new.known_until.is_some_and(|day| day < Utc::now().date_naive()) {
                return Err(Error::invalid("\"Silenced until\" must not be in the past."));
            }
        }
        let changes = self.details().into_iter().zip(new.details()).filter(|(old, new)| old != new);
        let changes: Vec<_> = changes.map(|(_, new)| new.to_string()).collect();
        if changes.is_empty() {
            return Ok(());
        }
        sqlx::query!(
            "UPDATE incidents SET title = $2, owner = $3, severity = $4, ticket = $5, known_until = $6,
                 retitled = retitled OR title <> $2
             WHERE id = $1",
            self.id.0,
            &new.title,
            new.owner,
            new.severity as _,
            new.ticket,
            new.known_until,
        )
        .execute(&mut *db)
        .await?;
        Ok(timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Status, changes.join("; "))).await?)
    }

    /// For the next meeting.
    pub async fn flag(&self, db: &mut PgConnection, by: &Actor, flagged: bool) -> sqlx::Result<()> {
        if flagged == self.flagged {
            return Ok(());
        }
        sqlx::query!("UPDATE incidents SET flagged = $2 WHERE id = $1", self.id.0, flagged).execute(&mut *db).await?;
        let summary = if flagged { FLAGGED } else { UNFLAGGED };
        timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Status, summary)).await
    }

    pub async fn mark_presented(&self, db: &mut PgConnection, by: &Actor) -> sqlx::Result<()> {
        if !self.flagged {
            return Ok(());
        }
        let query = sqlx::query!("UPDATE incidents SET flagged = false, presented_at = now() WHERE id = $1", self.id.0);
        query.execute(&mut *db).await?;
        timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Status, PRESENTED)).await
    }

    /// As `flag`, for a runbook, whose step tells of it.
    pub async fn flag_silently(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        sqlx::query!("UPDATE incidents SET flagged = true WHERE id = $1", self.id.0).execute(db).await.map(drop)
    }

    /// Records that `earlier` called for this one, which gets its owner.
    pub async fn follow(&self, db: &mut PgConnection, earlier: &Incident) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "UPDATE incidents SET follows = $2, owner = $3 WHERE id = $1",
            self.id.0,
            earlier.id.0,
            earlier.owner,
        );
        query.execute(db).await.map(drop)
    }

    pub async fn hand_to(db: &mut PgConnection, id: IncidentId, owner: &str) -> sqlx::Result<()> {
        sqlx::query!("UPDATE incidents SET owner = $2 WHERE id = $1", id.0, owner).execute(db).await.map(drop)
    }

    /// The first person to act on an incident owns it.
    pub async fn adopt(&self, db: &mut PgConnection, by: &Actor) -> sqlx::Result<()> {
        let query =
            sqlx::query!("UPDATE incidents SET owner = $2 WHERE id = $1 AND owner IS NULL", self.id.0, &by.name);
        query.execute(db).await.map(drop)
    }

    /// The caller must have ended the incident's runs.
    pub async fn mark_resolved(&self, db: &mut PgConnection, by: &Actor, resolution: Option<&str>) -> Result<()> {
        let query = sqlx::query!(
            "UPDATE incidents SET resolved_at = now(), resolution = $2 WHERE id = $1",
            self.id.0,
            resolution,
        );
        query.execute(&mut *db).await?;
        locks::release(db, self.id).await?;
        let summary = resolution.map_or("Resolved".into(), |resolution| format!("Resolved: {resolution}"));
        Ok(timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Status, summary)).await?)
    }

    /// A note of a person replaces that of the service. One of a colleague stays, and this one enters the timeline.
    pub async fn add_closing_note(&self, db: &mut PgConnection, by: &Actor, note: &str) -> Result<()> {
        let query = sqlx::query!(
            "UPDATE incidents SET resolution = $2 WHERE id = $1 AND $3 = (
                 SELECT actor FROM entries WHERE incident_id = $1 AND kind = 'status' ORDER BY position DESC LIMIT 1)",
            self.id.0,
            note,
            auth::SERVICE,
        );
        match query.execute(&mut *db).await?.rows_affected() {
            0 => self.note(db, by, note).await,
            _ => {
                Ok(timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Status, format!("Resolved: {note}")))
                    .await?)
            }
        }
    }

    pub async fn reopen(&self, db: &mut PgConnection, by: &Actor) -> Result<()> {
        if self.is_resolved() {
            let query = sqlx::query!(
                "UPDATE incidents SET resolved_at = NULL, resolution = NULL, reopened_at = now() WHERE id = $1",
                self.id.0,
            );
            query.execute(&mut *db).await?;
            timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Status, "Reopened")).await?;
        }
        Ok(())
    }

    /// The ticket, if it is an address that is safe to link to.
    pub fn ticket_link(&self) -> Option<url::Url> {
        url::Url::parse(self.ticket.as_ref()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }

    pub fn details(&self) -> [Detail; 5] {
        [
            ("title", "Title", Some(self.title.clone())),
            ("owner", "Owner", self.owner.clone()),
            ("severity", "Severity", Some(self.severity.to_string())),
            ("ticket", "Ticket", self.ticket.clone()),
            ("known_until", "Silenced until", self.known_until.map(|day| day.to_string())),
        ]
        .map(|(field, label, value)| Detail { field, label, value: value.unwrap_or_default() })
    }
}

fn filled(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.trim().is_empty())
}
