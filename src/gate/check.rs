//! The read-back. Only this decides that a change has succeeded, unless it is a site's script that has none.

use std::time::Duration;

use sqlx::{PgConnection, types::Json};

use super::{ChangeRecord, Passage, State, Verdict, record};
use crate::{
    auth::SERVICE,
    cluster::{ReadBack, hostlist, words},
    error::Result,
    evidence::Recorder,
    incident::timeline::{self, NewEntry},
    inventory, register,
};

/// How long to keep looking at a target whose command was skipped or reported an error.
const FAINT_HOPE: Duration = Duration::from_secs(5);

const NOT_TOUCHED: &str = "Not touched, because the last check before the command did not pass";

struct Look {
    seen: Vec<ReadBack>,
    entries: Vec<NewEntry>,
    readable: bool,
}

impl Passage<'_> {
    pub(super) async fn check(&self, mut record: ChangeRecord) -> Result<Verdict> {
        if !self.change.has_read_back() {
            return self.leave_to_a_person(&record).await;
        }
        let Look { seen, entries, readable } = self.read_back(&record).await?;
        let settings = &self.cluster.settings;
        let must_hold = self.change.must_hold() || record.plan.must_hold;
        let hold = if must_hold { settings.steady_for } else { Duration::ZERO };
        let waited = record.age(record.checking_since);
        let patience = if record.plan.handed_over { Duration::MAX } else { self.change.patience(settings) };
        let pending: Vec<_> = seen.iter().filter(|target| !target.reached).collect();
        let hopeless = pending
            .iter()
            .all(|seen| record.skipped.contains(&seen.key) || record.errored.contains(&seen.key) || seen.vanished);
        let end = if !readable {
            (waited >= patience).then_some(State::Unknown)
        } else if pending.is_empty() {
            (record.age(record.reached_since) >= hold).then_some(State::Succeeded)
        } else if pending.iter().all(|seen| seen.setback.is_some()) {
            // The others get their time to suffer the same, so that all are told together.
            (pending.len() == seen.len() || waited >= hold).then_some(State::Failed)
        } else {
            (waited >= if hopeless { FAINT_HOPE } else { patience }).then_some(State::Failed)
        };

        let (mut db, incident) = self.tenure.begin(self.pool).await?;
        if end.is_some() || seen != record.read_back.0 {
            timeline::add_all(&mut db, incident.id, entries).await?;
            store(&mut db, &record, &seen).await?;
        }
        if let Some(mut state) = end {
            self.close_register_entries(&mut db, &record, &seen).await?;
            let mut notice = describe(&mut db, &record, &seen, hold).await?;
            self.leave_out_untouched(&mut db, &mut record, &seen).await?;
            if record.plan.targets.is_empty() {
                notice = format!("Nothing was changed. {}", words::shorten(&record.plan.left_out.join(" "), 600));
                state = State::Dismissed;
            }
            record.settle(&mut db, state, SERVICE, &notice).await?;
            inventory::ask_for_sweep(&mut db, &incident.cluster).await?;
        }
        db.commit().await?;
        Ok(Verdict::AskAgainIn(if end.is_some() {
            Duration::ZERO
        } else {
            (waited / 10).clamp(Duration::from_secs(1), Duration::from_mins(1))
        }))
    }

    async fn leave_to_a_person(&self, record: &ChangeRecord) -> Result<Verdict> {
        let hosts = record.plan.targets.iter().map(|target| &target.key);
        let clean: Vec<_> =
            hosts.filter(|host| !record.skipped.contains(host) && !record.errored.contains(host)).cloned().collect();
        let parts = [("exited 0", &clean), ("exited with an error", &record.errored), ("was not run", &record.skipped)];
        let parts = parts.into_iter().filter(|(_, hosts)| !hosts.is_empty());
        let parts: Vec<_> = parts.map(|(what, hosts)| format!("{what} on {}", hostlist::fold(hosts))).collect();
        let notice = match record.plan.is_sent() {
            true => format!("Nothing reads this back, so only the exit status is known: it {}.", parts.join(", and ")),
            false => "Nothing reads this back, and it was run by hand, so not even the exit status is known.".into(),
        };
        let (mut db, _) = self.tenure.begin(self.pool).await?;
        record.settle(&mut db, State::Unknown, SERVICE, &notice).await?;
        db.commit().await?;
        Ok(Verdict::NeedsPerson)
    }

    pub(super) async fn leave_unknown(&self, record: &ChangeRecord) -> Result<Verdict> {
        let Look { seen, entries, .. } = self.read_back(record).await?;
        let (mut db, incident) = self.tenure.begin(self.pool).await?;
        timeline::add_all(&mut db, incident.id, entries).await?;
        store(&mut db, record, &seen).await?;
        let notice = "The host cannot say whether it ran. It will not be sent again, and the nodes stay held.";
        record.settle(&mut db, State::Unknown, SERVICE, notice).await?;
        db.commit().await?;
        Ok(Verdict::NeedsPerson)
    }

    /// One verdict for each target. A target that could not be read has not reached its state.
    async fn read_back(&self, record: &ChangeRecord) -> Result<Look> {
        let recorder = Recorder::new(self.pool, self.cluster, Some(self.tenure.incident));
        let read = self.change.read_back(recorder.context(), &record.args, &record.plan).await;
        let unread =
            read.as_ref().err().map_or("it was not in the answer", |problem| problem.what.trim_end_matches('.'));
        let by_key: std::collections::HashMap<_, _> = read.iter().flatten().map(|seen| (&seen.key, seen)).collect();
        let seen = record.plan.targets.iter().map(|target| match by_key.get(&target.key) {
            // There is nothing left to wait for. It is left out in the end, and so never counts as our success.
            Some(&seen) if record.skipped.contains(&target.key) && seen.vanished => {
                ReadBack { reached: true, ..seen.clone() }
            }
            // What was never sent has not taken effect.
            Some(&seen) if record.skipped.contains(&target.key) => ReadBack { setback: None, ..seen.clone() },
            Some(&seen) => seen.clone(),
            None => ReadBack::new(target.key.clone(), false, format!("{} could not be read: {unread}", target.label)),
        });
        Ok(Look { seen: seen.collect(), entries: recorder.finish()?, readable: read.is_ok() })
    }

    async fn close_register_entries(
        &self,
        db: &mut PgConnection,
        record: &ChangeRecord,
        seen: &[ReadBack],
    ) -> sqlx::Result<()> {
        for (target, _) in record.plan.targets.iter().zip(seen).filter(|(_, seen)| seen.reached) {
            if let Some(kind) = &target.lifts {
                let undone = self.undone_by(target).next();
                let task = target.key.parse::<crate::cluster::JobId>().ok().and_then(|id| id.task());
                let array = task.filter(|_| kind == register::HOLD).map(|(array, _)| array.to_string());
                let subject = array.as_ref().unwrap_or(&target.key);
                register::close(db, &self.cluster.name, (subject, kind), undone, record.sent_at).await?;
            }
        }
        Ok(())
    }

    /// A target that is as wanted although its command was skipped got there without us, as a job that has just ended.
    async fn leave_out_untouched(
        &self,
        db: &mut PgConnection,
        record: &mut ChangeRecord,
        seen: &[ReadBack],
    ) -> sqlx::Result<()> {
        let untouched: Vec<_> = seen.iter().filter(|seen| seen.reached && record.skipped.contains(&seen.key)).collect();
        if untouched.is_empty() {
            return Ok(());
        }
        let find = |key: &str| untouched.iter().find(|seen| seen.key == key);
        for target in record.plan.targets.iter().filter(|target| find(&target.key).is_some()) {
            if let Some(drain) = target.temporary.as_ref().filter(|temporary| temporary.kind == register::DRAIN) {
                register::add_reason(db, self.step, &target.key, drain, self.cluster.settings.review_after).await?;
            }
        }
        record.plan.leave_out(|target| find(&target.key).map(|seen| format!("{NOT_TOUCHED}: {}.", seen.seen)));
        record.store_plan(db).await
    }
}

async fn store(db: &mut PgConnection, record: &ChangeRecord, seen: &[ReadBack]) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE changes SET read_back = $2, reached_since = CASE WHEN $3 THEN coalesce(reached_since, now()) END WHERE id = $1",
        record.id.0,
        Json(seen) as _,
        seen.iter().all(|target| target.reached),
    );
    query.execute(db).await.map(drop)
}

/// For each kind of setback, the targets that it befell, and what was seen of the first.
fn setbacks(seen: &[ReadBack]) -> impl Iterator<Item = String> {
    let kinds = std::collections::BTreeSet::from_iter(seen.iter().filter_map(|target| target.setback));
    kinds.into_iter().map(move |kind| {
        let own: Vec<_> = seen.iter().filter(|target| target.setback == Some(kind)).collect();
        let keys = words::shorten(&Vec::from_iter(own.iter().map(|target| target.key.as_str())).join(", "), 200);
        format!("{kind}: {keys} ({} of {}). {}.", own.len(), seen.len(), own[0].seen)
    })
}

async fn describe(
    db: &mut PgConnection,
    record: &ChangeRecord,
    seen: &[ReadBack],
    hold: Duration,
) -> sqlx::Result<String> {
    let reached = seen.iter().all(|target| target.reached);
    let shown = seen.iter().filter(|target| target.reached == reached && target.setback.is_none());
    let shown: Vec<_> = shown.map(|target| target.seen.as_str()).collect();
    let shown = words::shorten(&shown.join("; "), 600);
    let mut text = match (reached, hold.is_zero()) {
        (true, true) => format!("Read back: {shown}."),
        (true, false) => format!("Read back: {shown}, steady for {}.", humantime::format_duration(hold)),
        (false, _) => {
            let unchanged = (!shown.is_empty()).then(|| format!("The read-back does not show the change: {shown}."));
            Vec::from_iter(setbacks(seen).chain(unchanged)).join(" ")
        }
    };
    if !record.skipped.is_empty() {
        let skipped = words::shorten(&record.skipped.join(", "), 600);
        text += &format!(" {NOT_TOUCHED}: {skipped}.");
    }
    if reached && !record.errored.is_empty() {
        let errored = words::shorten(&record.errored.join(", "), 600);
        text += &format!(" The command reported an error, so something else may have brought this about: {errored}.");
    }
    text += &record::still_out(&record.plan);
    if !reached {
        let query = sqlx::query_scalar!(
            "SELECT string_agg(DISTINCT last_words, '; ') FROM attempts WHERE change_id = $1",
            record.id.0,
        );
        let said: Option<String> = query.fetch_one(db).await?;
        text.extend(said.map(|said| format!(" The host said: {}", words::shorten(&said, 600))));
    }
    Ok(text)
}
