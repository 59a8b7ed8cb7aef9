//! What follows by itself from an open incident's standing: notices, and its end.

use std::{collections::HashMap, time::Duration};

use sqlx::PgConnection;

use super::Sweep;
use crate::{
    cluster::{IncidentId, RunId, StepId, Time, words},
    engine::{self, RunStatus},
    error::Result,
    incident::{Incident, Status, episodes, jobs},
    notice,
    standing::{self, Phase, Standing, facts::Swept},
};

/// After a notice that an incident has grown or come back, further news waits this long, unless it has doubled.
const RETELL_AFTER: Duration = Duration::from_mins(15);

/// What the sweep before made of an incident.
#[derive(PartialEq)]
struct Earlier {
    incident_id: IncidentId,
    digest: String,
    ended_run: Option<RunId>,
    failed_step: Option<StepId>,
}

impl Sweep<'_> {
    pub(super) async fn tend_incidents(&self, db: &mut PgConnection, has_succeeded: bool) -> Result<()> {
        let swept =
            Swept { at: if has_succeeded { Some(self.began) } else { self.previous }, is_current: has_succeeded };
        let open = Incident::unresolved(db, &self.cluster.name).await?;
        if open.is_empty() {
            return Ok(());
        }
        let ids = Vec::from_iter(open.iter().map(|incident| incident.id));
        let query = sqlx::query_as!(
            Earlier,
            "SELECT incident_id, digest, ended_run, failed_step FROM standings WHERE incident_id = ANY($1)",
            &ids as _
        );
        let rows: Vec<Earlier> = query.fetch_all(&mut *db).await?;
        let mut earlier: HashMap<_, _> = rows.into_iter().map(|row| (row.incident_id, row)).collect();
        for (incident, standing) in open.iter().zip(standing::with_sweep(db, &open, swept).await?) {
            let earlier = earlier.remove(&incident.id).unwrap_or(Earlier {
                incident_id: incident.id,
                digest: String::new(),
                ended_run: None,
                failed_step: None,
            });
            let is_news = self.record(&standing, &earlier) != earlier;
            let may_tell = standing.has_untold_news()
                && (standing.has_doubled() || !notice::has_told_worse(db, incident.id, RETELL_AFTER).await?);
            if is_news || may_tell || self.ends(incident, &standing) {
                // A person or a worker may have acted since it was read.
                let incident = Incident::lock(db, incident.id).await?;
                let standing = standing::with_sweep(db, std::slice::from_ref(&incident), swept).await?.remove(0);
                if !incident.is_resolved() {
                    self.tend(db, &incident, &standing, &earlier, may_tell).await?;
                }
            }
        }
        Ok(())
    }

    fn record(&self, standing: &Standing, earlier: &Earlier) -> Earlier {
        let told = standing::Told { as_of: None, ..standing.tell(&self.cluster.settings) };
        let is_read = !(standing.is_behind && standing.swept.is_current);
        Earlier {
            incident_id: earlier.incident_id,
            failed_step: standing.failure.as_ref().and_then(|failure| failure.unwatched).or(earlier.failed_step),
            digest: words::sha256(serde_json::json!(told).to_string().as_bytes()),
            ended_run: standing.ended_run.as_ref().filter(|_| is_read).map(|run| run.id).or(earlier.ended_run),
        }
    }

    /// An incident that a person has reopened is theirs to close, until it has run or cleared anew.
    fn ends(&self, incident: &Incident, standing: &Standing) -> bool {
        let wait = chrono::TimeDelta::from_std(self.cluster.settings.resolve_cleared_after);
        let has_waited = |since: Time| wait.is_ok_and(|wait| self.began - since >= wait);
        match standing.phase {
            _ if !standing.swept.is_current => false,
            Phase::Finished => standing.ended_run.as_ref().is_some_and(|run| run.ended_at > incident.reopened_at),
            Phase::Cleared => {
                incident.cleared_at.is_some_and(|at| has_waited(incident.reopened_at.unwrap_or(at).max(at)))
            }
            _ => false,
        }
    }

    async fn tend(
        &self,
        db: &mut PgConnection,
        incident: &Incident,
        standing: &Standing,
        earlier: &Earlier,
        may_tell: bool,
    ) -> Result<()> {
        let now = self.record(standing, earlier);
        let query = sqlx::query!(
            "INSERT INTO standings VALUES ($1, $2, $3, $4)
             ON CONFLICT (incident_id) DO UPDATE SET (digest, ended_run, failed_step) = ($2, $3, $4)",
            incident.id.0,
            &now.digest,
            now.ended_run as _,
            now.failed_step as _,
        );
        query.execute(&mut *db).await?;
        let is_cleared = standing.phase == Phase::Cleared;
        if is_cleared != incident.cleared_at.is_some() {
            Incident::set_cleared(db, incident.id, is_cleared.then_some(self.began)).await?;
        }
        // Lost jobs stay lost.
        if is_cleared && incident.cleared_at.is_none() && standing.lost.is_empty() {
            notice::answer_kind(db, incident.id, notice::Kind::Worse).await?;
        }
        if may_tell {
            tell_the_news(db, incident, standing).await?;
        }
        if let Some(step) = now.failed_step.filter(|_| now.failed_step != earlier.failed_step) {
            notice::add_for_step(db, step, notice::Kind::Stopped, &standing.failure_in_full()).await?;
        }
        if now.ended_run != earlier.ended_run {
            tell_the_end(db, incident, standing).await?;
        }
        if self.ends(incident, standing) {
            let resolution = match standing.phase {
                Phase::Cleared => format!("Cleared since {}.", self.cluster.settings.time(incident.cleared_at)),
                _ => "The task has ended, with nothing left in force.".into(),
            };
            engine::resolve_unattended(db, incident, &resolution).await?;
        }
        Ok(())
    }
}

/// Nobody watches a reboot to its end.
async fn tell_the_end(db: &mut PgConnection, incident: &Incident, standing: &Standing) -> sqlx::Result<()> {
    let Some(run) = &standing.ended_run else { return Ok(()) };
    let has_tested = standing.deeds.iter().any(|deed| !deed.tested.is_empty() && deed.at >= run.started_at);
    let (kind, text) = match run.status {
        RunStatus::Failed => (notice::Kind::Stopped, standing.failure_in_full()),
        RunStatus::Succeeded if has_tested => {
            (notice::Kind::Ready, standing.back_after_a_test().unwrap_or_else(|| standing.headline()) + ".")
        }
        _ => return Ok(()),
    };
    notice::answer_kind(db, incident.id, notice::Kind::Ready).await?;
    notice::add(db, incident.id, kind, &text).await
}

async fn tell_the_news(db: &mut PgConnection, incident: &Incident, standing: &Standing) -> sqlx::Result<()> {
    // Someone has said that they know of its nodes, and until when.
    if incident.status() != Status::Known || standing.has_untold_losses() {
        notice::add(db, incident.id, notice::Kind::Worse, &standing.news()).await?;
    }
    episodes::mark_told(db, incident.id).await?;
    jobs::mark_told(db, incident.id).await
}
