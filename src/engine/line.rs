//! An incident's one line of decisions: which run has each node or job that is in trouble now.
//!
//! Each episode is put to a person once. So one that was left or unticked is not asked about again, and a relapse is.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{NaiveDate, Utc};
use serde_json::json;
use sqlx::PgConnection;

use super::Run;
use crate::{
    auth::Actor,
    cluster::{Args, EpisodeId, RunId},
    error::Result,
    incident::{
        Details, Incident,
        episodes::{self, Subject},
    },
    inventory,
    runbook::{Catalogue, ParamKind, Runbook},
};

pub(super) struct Line {
    present: Vec<Present>,
    /// All of the incident's runs that have not ended.
    pub runs: Vec<Run>,
}

/// A node or job with a lasting episode of the incident's own kind.
#[derive(Clone)]
pub(super) struct Present {
    pub episode: EpisodeId,
    subject: Subject,
    /// The name of the alert that it is.
    alert: Option<String>,
    /// `None` while it waits for a question.
    asked: Option<Asked>,
    /// While it waits, the id of the runbook for it.
    runbook: Option<String>,
}

#[derive(Clone)]
struct Asked {
    episode_id: EpisodeId,
    run_id: RunId,
    left_until: Option<NaiveDate>,
    silenced: bool,
}

impl Present {
    fn name(&self) -> &str {
        self.subject.name()
    }
}

impl Line {
    pub async fn of(db: &mut PgConnection, catalogue: &Catalogue, incident: &Incident) -> sqlx::Result<Self> {
        let mut present = present(db, incident).await?;
        let unasked = present.iter().filter(|one| one.asked.is_none() && matches!(one.subject, Subject::Node(_)));
        let reasons = reasons(db, incident, &Vec::from_iter(unasked.map(Present::name))).await?;
        let mut chosen = HashMap::new();
        for one in present.iter_mut().filter(|one| one.asked.is_none()) {
            let reason = one.alert.as_ref().or(reasons.get(one.name())).cloned().unwrap_or_default();
            let choose = || catalogue.for_finding(&incident.scheduler, &incident.kind, &reason);
            one.runbook = chosen.entry(reason.clone()).or_insert_with(choose).map(|runbook| runbook.id.clone());
        }
        Ok(Self { present, runs: Run::unfinished(db, incident.id).await? })
    }

    /// Whom a run that leads should be about now: its own that are still in trouble, and those that wait for its runbook.
    pub fn wanted(&self, run: &Run) -> Vec<Present> {
        let id = &run.runbook().id;
        // An earlier release gave each sweep's newcomers a run of their own.
        let is_newest = !self.runs.iter().any(|other| other.leads() && other.runbook().id == *id && other.id > run.id);
        let own = self.present.iter().filter(|one| one.asked.as_ref().is_some_and(|asked| asked.run_id == run.id));
        let waiting = self.present.iter().filter(|one| is_newest && one.runbook.as_ref() == Some(id));
        fitting(run.runbook(), own.chain(waiting))
    }

    /// Those that wait for a runbook of which no run is under way, by its id.
    pub fn unattended(&self) -> BTreeMap<&str, Vec<&Present>> {
        let mut by_runbook = BTreeMap::<_, Vec<_>>::new();
        for one in &self.present {
            one.runbook.iter().for_each(|id| by_runbook.entry(id.as_str()).or_default().push(one));
        }
        let in_the_way = || self.runs.iter().filter(|run| run.parent_step_id.is_none() && !run.only_waits());
        by_runbook.retain(|id, _| !in_the_way().any(|run| run.runbook().id == *id));
        by_runbook
    }

    pub async fn hand_to(db: &mut PgConnection, run: &Run, those: &[Present]) -> sqlx::Result<()> {
        put(db, run.id, those.iter().filter(|one| one.asked.is_none()), None).await
    }

    /// After an answer. Those that the person has not seen go back to waiting for a question.
    pub async fn note_answer(
        db: &mut PgConnection,
        incident: &Incident,
        run: &Run,
        (ticked, unseen): (&[String], &[String]),
        left_until: Option<NaiveDate>,
        by: &Actor,
    ) -> Result<()> {
        let all = present(db, incident).await?;
        let among = |names: &[String]| {
            let names = HashSet::<_>::from_iter(names.iter().map(String::as_str));
            Vec::from_iter(all.iter().filter(|one| names.contains(one.name())))
        };
        let query = sqlx::query!(
            "DELETE FROM asked WHERE run_id = $1 AND episode_id = ANY($2)",
            run.id.0,
            Vec::from_iter(among(unseen).iter().map(|one| one.episode)) as _,
        );
        query.execute(&mut *db).await?;
        put(db, run.id, among(ticked), left_until).await?;
        // An incident that a person has opened has no episodes to go by.
        let covers_it = all.is_empty() && incident.nodes.iter().all(|node| ticked.contains(node));
        let line = Self { present: present(db, incident).await?, runs: Vec::new() };
        match line.all_left_until().or(left_until.filter(|_| covers_it)) {
            Some(until) => line.silence(db, incident, until, by).await,
            None => Ok(()),
        }
    }

    /// The first day on which one of them is due again, if all were left and the incident has yet to show that.
    pub fn all_left_until(&self) -> Option<NaiveDate> {
        let asked: Option<Vec<_>> = self.present.iter().map(|one| one.asked.as_ref()).collect();
        let asked = asked.filter(|all| all.iter().any(|asked| !asked.silenced))?;
        asked.iter().map(|asked| asked.left_until).min()?
    }

    /// Once for each answer, so that a person can take the date off again.
    pub async fn silence(
        &self,
        db: &mut PgConnection,
        incident: &Incident,
        until: NaiveDate,
        by: &Actor,
    ) -> Result<()> {
        let query = sqlx::query!(
            "UPDATE asked SET silenced = true WHERE episode_id = ANY($1)",
            Vec::from_iter(self.present.iter().map(|one| one.episode)) as _,
        );
        query.execute(&mut *db).await?;
        incident.edit(db, by, &Details { known_until: Some(until.to_string()), ..Details::default() }).await
    }

    /// For when a run has ended. The next question rests on a fresh sweep, and should not have to wait for one.
    pub async fn call_next(db: &mut PgConnection, incident: &Incident, run: &Run) -> sqlx::Result<()> {
        if run.parent_step_id.is_some() || run.runbook().kinds.is_empty() {
            return Ok(());
        }
        if present(db, incident).await?.iter().any(|one| one.asked.is_none()) {
            inventory::ask_for_sweep(db, &incident.cluster).await?;
        }
        Ok(())
    }
}

async fn present(db: &mut PgConnection, incident: &Incident) -> sqlx::Result<Vec<Present>> {
    let mut lasting = episodes::lasting(db, incident.id).await?;
    lasting.retain(|episode| episode.kind == incident.kind);
    if lasting.is_empty() {
        return Ok(Vec::new());
    }
    // One that was left until a day that has passed is due for a question again.
    let query = sqlx::query_as!(
        Asked,
        "SELECT episode_id, run_id, left_until, silenced FROM asked WHERE episode_id = ANY($1) AND coalesce(left_until >= $2, true)",
        Vec::from_iter(lasting.iter().map(|episode| episode.id)) as _,
        Utc::now().date_naive(),
    );
    let asked: Vec<Asked> = query.fetch_all(db).await?;
    let mut asked: HashMap<_, _> = asked.into_iter().map(|asked| (asked.episode_id, asked)).collect();
    let present = lasting.into_iter().map(|episode| Present {
        episode: episode.id,
        asked: asked.remove(&episode.id),
        alert: episode.signature.filter(|_| episode.source == crate::cluster::Source::Alert),
        subject: episode.subject,
        runbook: None,
    });
    Ok(present.collect())
}

/// One that another run has stays with that run, whose question may still wait.
async fn put(
    db: &mut PgConnection,
    run: RunId,
    those: impl IntoIterator<Item = &Present>,
    left_until: Option<NaiveDate>,
) -> sqlx::Result<()> {
    let episodes = Vec::from_iter(those.into_iter().map(|one| one.episode));
    let query = sqlx::query!(
        "INSERT INTO asked (episode_id, run_id, left_until) SELECT unnest($1::bigint[]), $2, $3
         ON CONFLICT (episode_id) DO UPDATE
         SET run_id = CASE WHEN asked.left_until < $4 THEN $2 ELSE asked.run_id END, left_until = $3, silenced = false",
        episodes as _,
        run.0,
        left_until,
        Utc::now().date_naive(),
    );
    query.execute(db).await.map(drop)
}

/// Of those of the nodes that are out of service. A reason lingers on the others.
pub(super) async fn reasons(
    db: &mut PgConnection,
    incident: &Incident,
    nodes: &[&str],
) -> sqlx::Result<HashMap<String, String>> {
    if nodes.is_empty() {
        return Ok(HashMap::new());
    }
    let query = sqlx::query!(
        r#"SELECT name, coalesce(node->'reason'->>'text', '') AS "reason!" FROM nodes
         WHERE cluster = $1 AND name = ANY($2) AND ((node->'closed')::bool OR node->>'state' = 'down')"#,
        &incident.cluster,
        nodes as _,
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.name, row.reason)).collect())
}

/// A runbook for one node or job takes the first. The next gets the next run.
pub(super) fn fitting<'a>(runbook: &Runbook, those: impl IntoIterator<Item = &'a Present>) -> Vec<Present> {
    let has = |kinds: [ParamKind; 2]| runbook.params.iter().any(|param| kinds.contains(&param.kind));
    let takes_one = has([ParamKind::Node, ParamKind::Job]) && !has([ParamKind::Nodes, ParamKind::Jobs]);
    let mut those: Vec<_> = those.into_iter().take(if takes_one { 1 } else { usize::MAX }).cloned().collect();
    those.sort_by(|a, b| (a.name(), a.episode).cmp(&(b.name(), b.episode)));
    those
}

pub(super) fn params_about(runbook: &Runbook, those: &[Present]) -> Args {
    let names = |is_job: bool| {
        let named = those.iter().filter(|one| match one.subject {
            Subject::Node(_) => !is_job,
            Subject::Job(_) => is_job,
            Subject::Cluster(_) => false,
        });
        let mut names: Vec<_> = named.map(|one| one.name().to_owned()).collect();
        names.dedup();
        names
    };
    params_for(runbook, &names(false), &names(true))
}

/// For a runbook that starts by itself, so that nobody fills in the other parameters.
pub(super) fn params_for(runbook: &Runbook, nodes: &[String], jobs: &[String]) -> Args {
    let value = |kind| match kind {
        ParamKind::Nodes => json!(nodes),
        ParamKind::Node => json!(nodes.first()),
        ParamKind::Jobs => json!(jobs),
        ParamKind::Job => json!(jobs.first()),
        _ => json!(null),
    };
    Args(runbook.params.iter().map(|param| (param.name.clone(), value(param.kind))).collect())
}

impl Run {
    /// Its questions are answered, and it may wait for days. Newcomers must not wait behind it.
    fn only_waits(&self) -> bool {
        let mut ahead = self.runbook().steps.iter().skip(self.position as usize);
        let has_asked = self.runbook().steps.iter().any(|step| step.ask.is_some());
        has_asked && self.current_step().is_some_and(|step| step.wait.is_some()) && ahead.all(|step| step.ask.is_none())
    }

    /// The run with these as its nodes or jobs. With none, it keeps those that it has.
    pub(super) fn about(&self, those: &[Present]) -> Self {
        let mut run = self.clone();
        if !those.is_empty() {
            run.params.0 = params_about(self.runbook(), those);
        }
        run
    }
}
