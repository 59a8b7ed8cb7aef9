//! Reports, their mails, and the meeting digest.

use sqlx::PgTransaction;

use super::Service;
use crate::{
    auth::{Actor, Role},
    cluster::{DeliveryId, DraftId, IncidentId},
    error::{Error, Result},
    incident::Incident,
    report::{Choices, Digest, Edit, Mail, Period, Report},
};

impl Service {
    pub async fn report(&self, id: IncidentId, choices: &Choices, by: &Actor) -> Result<(Incident, Report)> {
        let may_choose = by.role >= Role::Operator;
        if !may_choose && !choices.excerpt.is_empty() {
            return Err(Error::Forbidden("Excerpts are raw evidence, which needs the operator role.".into()));
        }
        let db = &mut *self.db().await?;
        let incident = Incident::get(db, id).await?;
        let settings = self.settings(&incident.cluster);
        let standing = crate::standing::of_one(db, &self.fleet, &incident).await?;
        let mut report =
            Report::of(db, (&incident, &standing), &settings, &self.site, may_choose.then_some(choices)).await?;
        report.letter.join_thread(db, id).await?;
        Ok((incident, report))
    }

    pub async fn vendor_case(&self, id: IncidentId, node: &str) -> Result<String> {
        let db = &mut *self.db().await?;
        let incident = Incident::get(db, id).await?;
        crate::report::vendor::case(db, &incident, node, &self.settings(&incident.cluster), &self.site).await
    }

    /// Drafts a mail from the report. Returns the draft.
    pub async fn write_mail(&self, id: IncidentId, choices: &Choices, by: &Actor) -> Result<DraftId> {
        let (incident, report) = self.report(id, choices, by).await?;
        let (mut db, _) = self.lock(id).await?;
        let draft = Mail::begin(&mut db, &incident, &self.site, report, !choices.excerpt.is_empty()).await?;
        db.commit().await?;
        Ok(draft)
    }

    pub async fn mail(&self, id: IncidentId, draft: DraftId, by: &Actor) -> Result<Mail> {
        let mail = Mail::get(&mut *self.db().await?, id, draft, &self.site).await?;
        if mail.draft.private && by.role < Role::Operator {
            return Err(Error::Forbidden("This mail quotes raw evidence, which needs the operator role.".into()));
        }
        Ok(mail)
    }

    async fn lock_mail(&self, id: IncidentId, draft: DraftId) -> Result<(PgTransaction<'static>, Mail)> {
        let (mut db, _) = self.lock(id).await?;
        let mail = Mail::get(&mut db, id, draft, &self.site).await?;
        Ok((db, mail))
    }

    pub async fn save_mail(&self, id: IncidentId, draft: DraftId, typed: &Edit) -> Result<Mail> {
        let (mut db, mail) = self.lock_mail(id, draft).await?;
        let mail = mail.save(&mut db, &self.site, typed).await?;
        db.commit().await?;
        Ok(mail)
    }

    /// Edits that were not previewed are saved first, and then stop the sending.
    pub async fn send_mail(&self, id: IncidentId, draft: DraftId, typed: &Edit, by: &Actor) -> Result<()> {
        let (mut db, mail) = self.lock_mail(id, draft).await?;
        let mail = mail.save(&mut db, &self.site, typed).await?;
        let sent = mail.send(&mut db, &self.site, typed, by).await;
        db.commit().await?;
        sent
    }

    /// Like `send_mail`, for the sender's own mail program.
    pub async fn hand_out_mail(&self, id: IncidentId, draft: DraftId, typed: &Edit) -> Result<Mail> {
        let mail = self.save_mail(id, draft, typed).await?;
        mail.check_previewed(typed)?;
        Ok(mail)
    }

    pub async fn stop_mail(&self, id: IncidentId, draft: DraftId, by: &Actor) -> Result<()> {
        let (mut db, mail) = self.lock_mail(id, draft).await?;
        mail.stop(&mut db, by).await?;
        Ok(db.commit().await?)
    }

    pub async fn discard_mail(&self, id: IncidentId, draft: DraftId) -> Result<()> {
        let (mut db, mail) = self.lock_mail(id, draft).await?;
        mail.discard(&mut db).await?;
        Ok(db.commit().await?)
    }

    pub async fn digest(&self, period: &Period) -> Result<Digest> {
        Digest::of(&mut *self.db().await?, period, &self.site, &self.fleet, |cluster| self.settings(cluster)).await
    }

    /// `hash` is that of the digest of `period` as its sender saw it.
    pub async fn send_digest(&self, period: &Period, hash: &str, list: &str, by: &Actor) -> Result<()> {
        let digest = self.digest(period).await?;
        let mut db = self.pool.begin().await?;
        digest.send(&mut db, &self.site, hash, list, by).await?;
        Ok(db.commit().await?)
    }

    pub async fn stop_digest(&self, delivery: DeliveryId, by: &Actor) -> Result<()> {
        let mut db = self.pool.begin().await?;
        Digest::stop(&mut db, delivery, by).await?;
        Ok(db.commit().await?)
    }
}
