//! The steps that write to the incident's record and touch no cluster: `draft`, `follow_up` and `notify`.

use serde_json::json;
use sqlx::PgConnection;

use super::tick::{Next, Stop, Tick};
use crate::{
    auth::SERVICE,
    cluster::{Args, Outcome, kind, words},
    incident::{
        Incident, NewIncident, drafts,
        timeline::{self, Kind, NewEntry},
    },
    notice,
    runbook::{
        Draft,
        expression::{self, Scope},
    },
};

impl Tick<'_> {
    pub(super) async fn draft(&self, draft: &Draft) -> Result<(), Stop> {
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        let scope = self.scope_with(&incident);
        let recipients = match &draft.to {
            Some(to) => Args::default().with("to", expression::value(to, &scope)?).list("to")?,
            None => Vec::new(),
        };
        let subject = words::shorten(&expression::render(&draft.subject, &scope)?, 200);
        drafts::add(&mut db, incident.id, &recipients, &subject, &expression::render(&draft.body, &scope)?).await?;
        if draft.flag {
            sqlx::query("UPDATE incidents SET flagged = true WHERE id = $1")
                .bind(incident.id)
                .execute(&mut *db)
                .await?;
        }
        let to = if recipients.is_empty() { "the list".into() } else { recipients.join(", ") };
        let flagged = if draft.flag { ", and flagged the incident for the next meeting" } else { "" };
        self.done(&mut db, format!("Drafted a mail to {to}{flagged}.")).await?;
        Ok(db.commit().await?)
    }

    pub(super) async fn follow_up(&self, title: &str) -> Result<(), Stop> {
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        let new = NewIncident {
            cluster: &incident.cluster,
            scheduler: &incident.scheduler,
            kind: kind::FOLLOW_UP,
            signature: None,
            title: &words::shorten(&expression::render(title, &self.scope_with(&incident))?, 250),
            severity: incident.severity,
            nodes: &incident.nodes,
            jobs: &[],
        };
        let follower = Incident::open(&mut db, new, SERVICE).await?;
        let link = sqlx::query("UPDATE incidents SET follows = $2, owner = $3 WHERE id = $1");
        link.bind(follower.id).bind(incident.id).bind(&incident.owner).execute(&mut *db).await?;
        self.done(&mut db, format!("Opened incident {} for the repair.", follower.id)).await?;
        Ok(db.commit().await?)
    }

    pub(super) async fn notify(&self, template: &str) -> Result<(), Stop> {
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        let text = words::shorten(&expression::render(template, &self.scope_with(&incident))?, 500);
        notice::add_for_step(&mut db, self.record.id, notice::Kind::Ready, &text).await?;
        self.done(&mut db, format!("Notice: {text}")).await?;
        Ok(db.commit().await?)
    }

    /// Only here, and not in `when`: a condition must not change while its step is under way.
    fn scope_with(&self, incident: &Incident) -> Scope {
        let mut scope = self.scope.clone();
        let Incident { id, title, cluster, cause, owner, .. } = incident;
        scope.insert(
            "incident".into(),
            json!({"id": id, "title": title, "cluster": cluster, "cause": cause, "owner": owner}),
        );
        scope
    }

    async fn done(&self, db: &mut PgConnection, summary: String) -> sqlx::Result<()> {
        timeline::add(db, self.run.incident_id, NewEntry::new(SERVICE, Kind::Run, &summary)).await?;
        self.apply(db, Next::Done(Some(Outcome::found(summary)))).await
    }
}
