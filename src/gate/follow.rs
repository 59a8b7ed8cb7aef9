//! Learning what became of a change that was fired. Nothing here can send it again.

use std::time::Duration;

use sqlx::PgConnection;

use super::{ChangeRecord, Passage, State, Verdict, script};
use crate::{
    auth::SERVICE,
    cluster::{Place, Plan, Reader, Reply, in_parallel, words},
    error::Result,
    evidence::Recorder,
    incident::timeline,
    register,
    ssh::{AttemptId, Progress},
};

/// A busy host may take a moment to start a change. After this, an unused ticket is cancelled.
const JUDGE_AFTER: Duration = Duration::from_secs(10);

impl Passage<'_> {
    pub(super) async fn follow(&self, record: ChangeRecord) -> Result<Verdict> {
        let age = record.age(record.sent_at);
        let query = sqlx::query!("SELECT id, place, progress FROM attempts WHERE change_id = $1", record.id.0);
        let mut attempts = query.map(|row| (row.id, row.place, row.progress)).fetch_all(self.pool).await?;
        let is_open = |progress: &Progress| matches!(progress, Progress::Waiting | Progress::Running);
        let open: Vec<_> = attempts.iter_mut().filter(|(.., progress)| is_open(progress)).collect();

        let recorder = Recorder::new(self.pool, self.cluster, Some(self.tenure.incident));
        let reads: Vec<_> =
            open.iter().map(|(id, place, _)| id.progress(place.0.clone(), age >= JUDGE_AFTER)).collect();
        let answers = in_parallel(reads.into_iter().map(|read| recorder.read(read))).await;
        let entries = recorder.finish()?;

        let overdue = age > self.cluster.settings.read_back_timeout.max(JUDGE_AFTER);
        let (mut db, incident) = self.tenure.begin(self.pool).await?;
        let (mut news, wipes) = (false, self.change.wipes_its_record());
        for ((id, place, progress), answer) in open.into_iter().zip(&answers) {
            let seen = note_progress(&mut db, &record, &record.plan, id, place, &answer.reply).await?;
            let seen = seen.or((overdue || wipes).then_some(Progress::Unknown)).unwrap_or(*progress);
            news |= seen != std::mem::replace(progress, seen);
        }
        if news {
            timeline::add_all(&mut db, incident.id, entries).await?;
        }
        let all = || attempts.iter().map(|(.., progress)| progress);
        let mut pause = Duration::ZERO;
        if all().any(is_open) {
            let notice =
                overdue.then_some("This is taking longer than it should. It is still running, and is left to finish.");
            if overdue && record.notice.is_none() {
                let text = format!("“{}” is still running, long after it was sent.", record.plan.title);
                crate::notice::add(&mut db, incident.id, crate::notice::Kind::Overdue, &text).await?;
            }
            record.move_to(&mut db, State::Sending, notice).await?;
            pause = Duration::from_secs(if overdue { 30 } else { 1 });
        } else if all().all(|progress| *progress == Progress::NeverRan) {
            let notice = "It never ran, and its ticket is cancelled. Nothing has changed.";
            record.settle(&mut db, State::Failed, SERVICE, notice).await?;
        } else if !wipes && all().any(|progress| *progress == Progress::Unknown) {
            db.commit().await?;
            return self.leave_unknown(&record).await;
        } else {
            record.move_to(&mut db, State::Checking, None).await?;
        }
        db.commit().await?;
        Ok(Verdict::AskAgainIn(pause))
    }
}

/// Stores the verdict in a host's reply, if it has one.
pub(super) async fn note_progress(
    db: &mut PgConnection,
    record: &ChangeRecord,
    plan: &Plan,
    attempt: &AttemptId,
    place: &Place,
    reply: &Reply,
) -> sqlx::Result<Option<Progress>> {
    let Some(progress) = Progress::of(reply) else { return Ok(None) };
    let mut results = script::results(&words::text(&reply.stdout));
    if progress == Progress::NeverRan {
        let here = plan.targets.iter().filter(|target| target.commands.place == *place);
        results.skipped = here.map(|target| target.key.clone()).collect();
    }
    register::withdraw(db, record.id, &results.skipped).await?;
    sqlx::query!(
        "WITH noted AS (UPDATE attempts SET progress = $2, last_words = nullif($3, '') WHERE id = $1)
         UPDATE changes SET skipped = skipped || $5, errored = errored || $6 WHERE id = $4",
        attempt as _,
        progress as _,
        reply.last_words(),
        record.id.0,
        &results.skipped,
        &results.errored,
    )
    .execute(db)
    .await?;
    Ok(Some(progress))
}
