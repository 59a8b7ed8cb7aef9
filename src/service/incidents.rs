//! What people write into an incident.

use std::collections::HashMap;

use sqlx::PgTransaction;

use super::Service;
use crate::{
    auth::Actor,
    cluster::{EntryId, FollowUpId, IncidentId},
    error::{Error, Result},
    evidence,
    incident::{self, Cause, Details, Incident, review::TypedFollowUp, timeline},
    report::Mail,
};

impl Service {
    pub(super) async fn lock(&self, id: IncidentId) -> Result<(PgTransaction<'static>, Incident)> {
        let mut db = self.pool.begin().await?;
        let incident = Incident::lock(&mut db, id).await?;
        Ok((db, incident))
    }

    pub async fn note(&self, id: IncidentId, note: &str, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.note(&mut db, by, note).await?;
        Ok(db.commit().await?)
    }

    pub async fn record_cause(&self, id: IncidentId, typed: &Cause, by: &Actor) -> Result<()> {
        let (mut db, mut incident) = self.lock(id).await?;
        let fault = incident.fault;
        incident.record_cause(&mut db, by, typed).await?;
        if incident.fault != fault {
            crate::engine::heed_fault(&mut db, &incident).await?;
        }
        Ok(db.commit().await?)
    }

    pub async fn edit(&self, id: IncidentId, typed: &Details, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.edit(&mut db, by, typed).await?;
        Ok(db.commit().await?)
    }

    /// `form` also has each field as it was shown, under `was_` and its name, so that only what its sender changed is saved.
    pub async fn edit_as_shown(&self, id: IncidentId, form: HashMap<String, String>, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.edit(&mut db, by, &changes(&incident, form)?).await?;
        Ok(db.commit().await?)
    }

    pub async fn flag(&self, id: IncidentId, flagged: bool, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.flag(&mut db, by, flagged).await?;
        Ok(db.commit().await?)
    }

    pub async fn mark_presented(&self, id: IncidentId, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.mark_presented(&mut db, by).await?;
        Ok(db.commit().await?)
    }

    pub async fn reopen(&self, id: IncidentId, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.reopen(&mut db, by).await?;
        Ok(db.commit().await?)
    }

    pub async fn comment(&self, id: IncidentId, note: &str, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.comment(&mut db, by, note).await?;
        Ok(db.commit().await?)
    }

    pub async fn mark_reviewed(&self, id: IncidentId, note: &str, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.mark_reviewed(&mut db, by, note).await?;
        Ok(db.commit().await?)
    }

    pub async fn add_follow_up(&self, id: IncidentId, typed: &TypedFollowUp, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.add_follow_up(&mut db, by, typed).await?;
        Ok(db.commit().await?)
    }

    pub async fn move_follow_up(
        &self,
        id: IncidentId,
        follow_up: FollowUpId,
        typed: &TypedFollowUp,
        by: &Actor,
    ) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.move_follow_up(&mut db, by, follow_up, typed).await?;
        Ok(db.commit().await?)
    }

    pub async fn close_follow_up(&self, id: IncidentId, follow_up: FollowUpId, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        incident.close_follow_up(&mut db, by, follow_up).await?;
        Ok(db.commit().await?)
    }

    pub async fn attach(&self, id: IncidentId, title: &str, content: Vec<u8>, by: &Actor) -> Result<()> {
        let mut db = self.pool.begin().await?;
        timeline::attach(&mut db, id, by, title, content).await?;
        Ok(db.commit().await?)
    }

    pub async fn attach_text(&self, id: IncidentId, title: &str, text: String, by: &Actor) -> Result<()> {
        self.attach(id, if title.trim().is_empty() { "Pasted text" } else { title }, text.into(), by).await
    }

    pub async fn purge(&self, id: IncidentId, entry: EntryId, reason: &str, by: &Actor) -> Result<()> {
        let (mut db, incident) = self.lock(id).await?;
        Mail::prepare_purge(&mut db, id, entry, &self.site).await?;
        evidence::purge(&mut db, &incident, entry, by, reason).await?;
        crate::engine::purge_questions(&mut db, id, entry).await?;
        Ok(db.commit().await?)
    }

    pub async fn close(&self, id: IncidentId, resolution: &str, fixed_outside: bool, by: &Actor) -> Result<()> {
        match fixed_outside {
            true => self.resolve_as_fixed_outside(id, resolution, by).await,
            false => self.resolve(id, resolution, by).await,
        }
    }

    /// One that cannot be resolved does not hold up the others.
    pub async fn resolve_all(&self, ids: &[IncidentId], resolution: &str, by: &Actor) -> Result<()> {
        if ids.is_empty() || ids.len() > incident::PAGE_SIZE {
            return Err(Error::invalid(format!("Tick between 1 and {} incidents to resolve.", incident::PAGE_SIZE)));
        }
        let mut refusals = Vec::new();
        for &id in ids {
            match self.resolve(id, resolution, by).await {
                Err(error @ (Error::Conflict(_) | Error::NotFound(_))) => {
                    refusals.push(format!("Incident {id} was not resolved: {error}"))
                }
                other => other?,
            }
        }
        if refusals.is_empty() { Ok(()) } else { Err(Error::conflict(refusals.join(" "))) }
    }
}

/// Refuses where the sender and someone else have changed one field in different ways.
fn changes(incident: &Incident, mut form: HashMap<String, String>) -> Result<Details> {
    let mut clashes = Vec::new();
    for stored in incident.details() {
        let (Some(was), Some(typed)) = (form.get(&format!("was_{}", stored.field)), form.get(stored.field)) else {
            continue;
        };
        if typed == was {
            form.remove(stored.field);
        } else if ![was, typed].contains(&&stored.value) {
            clashes.push(stored.to_string());
        }
    }
    if !clashes.is_empty() {
        return Err(Error::conflict(format!(
            "Someone has changed the same details since your page showed them ({}). Nothing was saved. \
             Save again to replace their values with yours.",
            clashes.join("; ")
        )));
    }
    let [title, owner, severity, ticket, known_until] = incident.details().map(|detail| form.remove(detail.field));
    Ok(Details { title, owner, severity, ticket, known_until })
}
