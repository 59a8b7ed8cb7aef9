//! From a confirmation to the one fire: gather again, plan again, arm, commit the intent, fire.

use std::time::Duration;

use sqlx::types::Json;

use super::{ChangeRecord, Passage, State, Verdict, propose::Planned, reasons::Hindrance, script};
use crate::{
    cluster::{Host, Mishap, Place, Plan, Problem, Reply, in_parallel},
    error::Result,
    evidence::{
        Recorder,
        coverage::{self, Covered},
        entry_for,
    },
    incident::{
        Incident, locks,
        timeline::{self, Bytes, Kind, NewEntry},
    },
    register,
    ssh::{AttemptId, TICKET_LIFE},
};

struct Attempt {
    id: AttemptId,
    place: Place,
    host: Host,
}

impl Passage<'_> {
    pub(super) async fn send(&self, record: ChangeRecord) -> Result<Verdict> {
        let planned = match self.plan_as_confirmed(&record).await? {
            Ok(planned) => planned,
            Err(verdict) => return Ok(verdict),
        };
        let plan = &planned.plan;
        let attempts = match self.arm(plan).await? {
            Ok(attempts) => attempts,
            Err(problem) => return self.refuse(problem).await,
        };
        if let Err(hindrance) = self.commit_intent(&planned, &attempts).await? {
            return self.hindered(hindrance).await;
        }
        #[expect(clippy::disallowed_methods, reason = "this is the one place that may")]
        let replies =
            in_parallel(attempts.iter().map(|attempt| self.cluster.ssh.fire(&attempt.host, &attempt.id))).await;
        let (mut db, incident) = self.tenure.begin(self.pool).await?;
        for (attempt, reply) in attempts.iter().zip(replies) {
            super::follow::note_progress(&mut db, &record, plan, &attempt.id, &attempt.place, &reply).await?;
            let entry =
                entry_for(&self.cluster.name_of(&attempt.place), &format!("fire {}", attempt.id), String::new(), reply);
            timeline::add(&mut db, incident.id, entry).await?;
        }
        db.commit().await?;
        Ok(Verdict::AskAgainIn(Duration::ZERO))
    }

    /// A fresh plan that has targets and lies within the confirmation, or else the verdict.
    async fn plan_as_confirmed(&self, record: &ChangeRecord) -> Result<Result<Planned, Verdict>> {
        let mut whole = self.plan(&record.args).await?;
        // Gathering from a node that hangs takes long enough for it to recover and get a job.
        if let Ok(first) = &whole
            && self.gather(&first.plan, &record.unmet).await?
        {
            whole = self.plan(&record.args).await?;
        }
        let Ok(whole) = whole else { return Ok(whole) };
        let mut planned = whole.clone();
        let still_objected = whole.plan.needing_ticks().into_iter().map(|target| target.key.clone());
        planned.plan.leave_unticked(&Vec::from_iter(still_objected.filter(|key| record.plan.unticked.contains(key))));
        let plan = &planned.plan;
        let changed = if (&plan.script, &plan.check) != (&record.plan.script, &record.plan.check) {
            "the scripts that the configuration approves have changed. This is the new plan."
        } else if !plan.is_within(&record.plan) {
            "the cluster has changed since the confirmation. This is the new plan."
        } else if self.unmet(plan).await?.iter().any(|need| !record.unmet.contains(need)) {
            "some evidence had grown stale, and could not be read again."
        } else if plan.targets.is_empty() {
            return Ok(Err(self.send_nothing(&planned).await?));
        } else {
            return Ok(Ok(planned));
        };
        self.gather(&whole.plan, &whole.plan.needs()).await?;
        Ok(Err(self.put_to_operator(&whole.plan, Some(&format!("Nothing was sent: {changed}"))).await?))
    }

    /// A read-only cluster gets no attempts.
    async fn arm(&self, plan: &Plan) -> Result<Result<Vec<Attempt>, Problem>> {
        if !plan.is_sent() {
            return Ok(Ok(Vec::new()));
        }
        let recorder = &Recorder::new(self.pool, self.cluster, None);
        let arming = plan.places().into_iter().cloned().map(|place| async move {
            let id = AttemptId::random();
            let armed = match recorder.reserve(&place).await?.1 {
                Some(host) => {
                    self.cluster.ssh.arm(&host, &id, &self.script(plan, &place), TICKET_LIFE).await.map(|()| host)
                }
                None => Err(Reply::failed(Mishap::UnknownHost, "")),
            };
            Ok::<_, sqlx::Error>((id, place, armed))
        });
        let mut attempts = Vec::new();
        for armed in in_parallel(arming).await {
            match armed? {
                (id, place, Ok(host)) => attempts.push(Attempt { id, place, host }),
                (id, place, Err(reply)) => return Ok(Err(self.record_failed_arming(&id, &place, reply).await?)),
            }
        }
        Ok(Ok(attempts))
    }

    async fn record_failed_arming(&self, id: &AttemptId, place: &Place, reply: Reply) -> Result<Problem> {
        let host = self.cluster.name_of(place);
        let problem = reply.problem(&host).unwrap_or_else(|| {
            let what = format!("The change could not be prepared on {host} ({}).", reply.last_words());
            Problem::new(what, "The SSH account must be root or use sudo, and /run must have room.")
        });
        let (mut db, incident) = self.tenure.begin(self.pool).await?;
        timeline::add(&mut db, incident.id, entry_for(&host, &format!("arm {id}"), String::new(), reply)).await?;
        db.commit().await?;
        Ok(problem)
    }

    /// The last word: whatever came before, this reads the conditions from the database, in
    /// the transaction that allows the fire.
    async fn commit_intent(&self, planned: &Planned, attempts: &[Attempt]) -> Result<Result<(), Hindrance>> {
        let plan = &planned.plan;
        let refused = |what: &str, next: &str| Ok(Err(Hindrance::Problem(Problem::new(what, next))));
        let (mut db, incident) = self.tenure.begin_in_turn(self.pool, &self.cluster.name).await?;
        let record = ChangeRecord::in_state(&mut db, self.step, &[State::Confirmed]).await?;
        let settings = &self.cluster.settings;
        let covered = coverage::of(&mut db, incident.id, plan.needs(), settings.evidence_max_age).await?;
        let evidenced = covered.iter().all(|found| match found.covered {
            Covered::Stored => true,
            Covered::Failed(_) => record.waiver_reason.is_some() && record.unmet.contains(&found.need),
            Covered::Missing => false,
        });
        if !evidenced || record.lacks_cause(&incident) {
            let next = "Try again. If gathering takes longer than `evidence_max_age`, raise that.";
            return refused("The evidence or the cause is not on record.", next);
        }
        if let Some(policy) = &record.policy {
            if let Some(why) = super::policy::hindrance(&mut db, self.cluster, incident.id, policy, plan).await? {
                return refused(
                    &format!("The policy {policy} may not send this. {why}"),
                    "Try again, and confirm it yourself.",
                );
            }
        } else if !record.is_still_confirmed(&mut db, settings).await? {
            let by = record.confirmed_by.as_deref().unwrap_or_default();
            let what = format!("The confirmation has lapsed: the account {by} was disabled or demoted.");
            return refused(&what, "Try again, and confirm it yourself.");
        }
        if record.needs_approval(settings) && !record.is_approved(&mut db).await? {
            let next = "Try again, and have a second person approve it.";
            return refused("No valid approval of this plan is on record.", next);
        }
        let nodes = plan.resources();
        let holders = locks::holders(&mut db, &incident.cluster, &nodes).await?;
        if holders.iter().filter(|holder| holder.incident_id == incident.id).count() != nodes.len() {
            return refused("This incident no longer holds the nodes.", "Try again.");
        }
        if let Err(hindrance) = self.store_reasons(&mut db, planned).await? {
            return Ok(Err(hindrance));
        }

        let state = if plan.is_sent() { State::Sending } else { State::ByHand };
        record.move_to(&mut db, state, None).await?;
        let query = sqlx::query!(
            "UPDATE changes SET plan = $2, nodes = $3, sent_at = now() WHERE id = $1",
            record.id.0,
            Json(plan) as _,
            &nodes,
        );
        query.execute(&mut *db).await?;
        for attempt in attempts {
            let query = sqlx::query!(
                "INSERT INTO attempts (id, change_id, place) VALUES ($1, $2, $3)",
                &attempt.id as _,
                record.id.0,
                Json(&attempt.place) as _,
            );
            query.execute(&mut *db).await?;
        }
        register::enter(&mut db, record.id, plan, settings.review_after).await?;
        let jobs: Vec<_> = plan.losses().iter().filter(|loss| !loss.is_process).map(|loss| loss.job.clone()).collect();
        Incident::involve(&mut db, incident.id, &plan.nodes(), &jobs).await?;
        let intents = plan.places().into_iter().map(|place| self.intent(&record, plan, place)).collect();
        timeline::add_all(&mut db, incident.id, intents).await?;
        db.commit().await?;
        Ok(Ok(()))
    }

    fn intent(&self, record: &ChangeRecord, plan: &Plan, place: &Place) -> NewEntry {
        let how = if plan.is_sent() { "Sending" } else { "To be run by hand" };
        let left_out = plan.left_out.iter().fold(String::new(), |text, sentence| text + " " + sentence);
        let summary = format!("{how}: {}.{left_out}", plan.title);
        NewEntry {
            host: Some(self.cluster.name_of(place)),
            command: Some(plan.commands_at(place)),
            bytes: Some(Bytes {
                stdout: plan.diff.clone().unwrap_or_default().into(),
                script: self.script(plan, place).into_bytes(),
                ..Bytes::default()
            }),
            ..NewEntry::new(record.confirmed_by.as_deref().unwrap_or_default(), Kind::Change, summary)
        }
    }

    fn script(&self, plan: &Plan, place: &Place) -> String {
        script::render(plan, place, self.change.library(self.cluster.scheduler))
    }
}
