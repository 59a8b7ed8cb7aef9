//! What a lead does afterwards: comments, the mark of review, and follow-ups. Each act also enters the timeline.

use chrono::NaiveDate;
use serde::Deserialize;
use sqlx::PgConnection;

use super::{
    Incident, PAGE_SIZE,
    timeline::{self, Kind, NewEntry},
};
use crate::{
    auth::{Actor, Role, accounts},
    cluster::{FollowUpId, IncidentId, Time},
    error::{Error, Result},
    input,
};

pub struct Review {
    /// By whom and when, if that was since the incident was last resolved.
    pub mark: Option<(String, Time)>,
    pub follow_ups: Vec<FollowUp>,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct FollowUp {
    pub id: FollowUpId,
    pub incident_id: IncidentId,
    pub cluster: String,
    pub text: String,
    pub owner: String,
    pub due: NaiveDate,
    pub done_by: Option<String>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct TypedFollowUp {
    text: String,
    owner: String,
    due: String,
}

pub struct Unreviewed {
    pub incident: Incident,
    pub waivers: Vec<String>,
}

impl Review {
    pub async fn of(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Self> {
        let mark = sqlx::query!(
            r#"SELECT reviewed_by AS "by!", reviewed_at AS "at!" FROM incidents WHERE id = $1 AND reviewed_at >= resolved_at"#,
            incident.0,
        );
        let follow_ups = sqlx::query_as!(
            FollowUp,
            "SELECT follow_ups.id, incident_id, cluster, text, follow_ups.owner, due, done_by
             FROM follow_ups JOIN incidents ON incidents.id = incident_id
             WHERE incident_id = $1 ORDER BY follow_ups.id",
            incident.0,
        );
        Ok(Self {
            mark: mark.map(|row| (row.by, row.at)).fetch_optional(&mut *db).await?,
            follow_ups: follow_ups.fetch_all(db).await?,
        })
    }

    fn open_follow_up(self, id: FollowUpId) -> Result<FollowUp> {
        match self.follow_ups.into_iter().find(|follow_up| follow_up.id == id) {
            None => Err(Error::NotFound("follow-up")),
            Some(FollowUp { done_by: Some(by), .. }) => Err(Error::conflict(format!("{by} has already closed this."))),
            Some(follow_up) => Ok(follow_up),
        }
    }
}

impl FollowUp {
    pub fn is_overdue(&self, settings: &crate::cluster::Settings) -> bool {
        self.done_by.is_none() && self.due < chrono::Utc::now().with_timezone(&settings.timezone).date_naive()
    }

    pub fn may_be_closed_by(&self, actor: &Actor) -> bool {
        actor.role >= Role::Lead || (actor.role >= Role::Operator && actor.name == self.owner)
    }
}

/// One page, newest first, and the value of `before` for the next.
pub async fn unreviewed(
    db: &mut PgConnection,
    before: Option<IncidentId>,
) -> sqlx::Result<(Vec<Unreviewed>, Option<IncidentId>)> {
    let query = sqlx::query!(
        r#"SELECT id, ARRAY(SELECT actor || ': ' || summary FROM entries
                          WHERE incident_id = incidents.id AND kind = 'waiver' ORDER BY position) AS "waivers!"
         FROM incidents WHERE resolved_at > coalesce(reviewed_at, '-infinity') AND id < $1 ORDER BY id DESC LIMIT $2"#,
        before.unwrap_or(IncidentId::MAX).0,
        PAGE_SIZE as i64 + 1,
    );
    let mut rows = query.fetch_all(&mut *db).await?;
    let next = (rows.len() > PAGE_SIZE).then(|| rows[PAGE_SIZE - 1].id);
    rows.truncate(PAGE_SIZE);
    let incidents = Incident::each(db, &Vec::from_iter(rows.iter().map(|row| row.id))).await?;
    let page = incidents.into_iter().zip(rows).map(|(incident, row)| Unreviewed { incident, waivers: row.waivers });
    Ok((page.collect(), next))
}

/// The most urgent first.
pub async fn open_follow_ups(db: &mut PgConnection) -> sqlx::Result<Vec<FollowUp>> {
    let query = sqlx::query_as!(
        FollowUp,
        "SELECT follow_ups.id, incident_id, cluster, text, follow_ups.owner, due, done_by
         FROM follow_ups JOIN incidents ON incidents.id = incident_id
         WHERE done_by IS NULL ORDER BY due, follow_ups.id",
    );
    query.fetch_all(db).await
}

/// Each takes the incident as `lock` returned it.
impl Incident {
    pub async fn comment(&self, db: &mut PgConnection, by: &Actor, comment: &str) -> Result<()> {
        self.log_review(db, by, format!("Review comment: {}", input::text("comment", comment)?)).await
    }

    pub async fn mark_reviewed(&self, db: &mut PgConnection, by: &Actor, comment: &str) -> Result<()> {
        let comment = input::optional_text("comment", comment)?;
        if !self.is_resolved() {
            return Err(Error::conflict("Only a resolved incident can be marked as reviewed."));
        }
        if let Some((name, _)) = Review::of(db, self.id).await?.mark {
            return Err(Error::conflict(format!("{name} has already reviewed this. You can still comment.")));
        }
        let query = sqlx::query!(
            "UPDATE incidents SET reviewed_by = $2, reviewed_at = clock_timestamp() WHERE id = $1",
            self.id.0,
            &by.name,
        );
        query.execute(&mut *db).await?;
        self.log_review(db, by, comment.map_or("Reviewed".into(), |comment| format!("Reviewed: {comment}"))).await
    }

    pub async fn add_follow_up(&self, db: &mut PgConnection, by: &Actor, typed: &TypedFollowUp) -> Result<()> {
        let text = input::line("follow-up", &typed.text)?;
        let (owner, due) = (accounts::colleague(db, &typed.owner).await?, input::date(&typed.due)?);
        // A double click adds one.
        let query = sqlx::query!(
            "INSERT INTO follow_ups (incident_id, text, owner, due) SELECT $1::bigint, $2::text, $3::text, $4::date
             EXCEPT SELECT incident_id, text, owner, due FROM follow_ups WHERE incident_id = $1 AND done_by IS NULL",
            self.id.0,
            &text,
            &owner,
            due,
        );
        if query.execute(&mut *db).await?.rows_affected() == 0 {
            return Ok(());
        }
        self.log_review(db, by, format!("Follow-up for {owner}, due {due}: {text}")).await
    }

    /// Gives it another owner or date. Its text stays.
    pub async fn move_follow_up(
        &self,
        db: &mut PgConnection,
        by: &Actor,
        id: FollowUpId,
        typed: &TypedFollowUp,
    ) -> Result<()> {
        let old = Review::of(db, self.id).await?.open_follow_up(id)?;
        let (owner, due) = (accounts::colleague(db, &typed.owner).await?, input::date(&typed.due)?);
        if (&owner, due) == (&old.owner, old.due) {
            return Ok(());
        }
        let query = sqlx::query!("UPDATE follow_ups SET owner = $2, due = $3 WHERE id = $1", id.0, &owner, due);
        query.execute(&mut *db).await?;
        self.log_review(db, by, format!("Follow-up now for {owner}, due {due}: {}", old.text)).await
    }

    pub async fn close_follow_up(&self, db: &mut PgConnection, by: &Actor, id: FollowUpId) -> Result<()> {
        let follow_up = Review::of(db, self.id).await?.open_follow_up(id)?;
        if !follow_up.may_be_closed_by(by) {
            return Err(Error::Forbidden(format!("Only {} or a lead may close this follow-up.", follow_up.owner)));
        }
        let query = sqlx::query!("UPDATE follow_ups SET done_by = $2 WHERE id = $1", id.0, &by.name);
        query.execute(&mut *db).await?;
        self.log_review(db, by, format!("Follow-up done: {}", follow_up.text)).await
    }

    async fn log_review(&self, db: &mut PgConnection, by: &Actor, summary: String) -> Result<()> {
        Ok(timeline::add(db, self.id, NewEntry::new(&by.name, Kind::Review, summary)).await?)
    }
}
