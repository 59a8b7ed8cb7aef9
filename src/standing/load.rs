//! Reads the facts of many incidents with a fixed number of queries.

use std::collections::{BTreeSet, HashMap, HashSet};

use sqlx::PgConnection;

use super::{
    Standing,
    facts::{Deed, DeedResult, Facts, Failure, InForce, RunFacts, Swept},
};
use crate::{
    cluster::{IncidentId, RunId},
    engine::{Run, RunStatus, StepStatus},
    error::Result,
    fleet::Fleet,
    gate::{ChangeRecord, State},
    incident::{Incident, Status, episodes, jobs},
    inventory::{self, LastSweep},
    register,
};

const REBOOTS: [&str; 2] = ["reboot.reboot", "reboot.power_cycle"];
const LIFT: &str = "reboot.lift";

pub async fn of_one(db: &mut PgConnection, fleet: &Fleet, incident: &Incident) -> Result<Standing> {
    Ok(of_all(db, fleet, std::slice::from_ref(incident)).await?.remove(0))
}

/// In the order of `incidents`.
pub async fn of_all(db: &mut PgConnection, fleet: &Fleet, incidents: &[Incident]) -> Result<Vec<Standing>> {
    let mut sweeps = HashMap::new();
    for name in BTreeSet::from_iter(incidents.iter().map(|incident| incident.cluster.as_str())) {
        let Ok(cluster) = fleet.get(name) else { continue };
        let last = LastSweep::of(db, name).await?;
        sweeps.insert(name, Swept { at: last.succeeded_at, is_current: last.is_current(&cluster.settings) });
    }
    load(db, incidents, &sweeps).await
}

/// For the sweep that is being stored. All of `incidents` are of its cluster.
pub async fn with_sweep(db: &mut PgConnection, incidents: &[Incident], swept: Swept) -> Result<Vec<Standing>> {
    load(db, incidents, &incidents.first().map(|first| (first.cluster.as_str(), swept)).into_iter().collect()).await
}

async fn load(db: &mut PgConnection, incidents: &[Incident], sweeps: &HashMap<&str, Swept>) -> Result<Vec<Standing>> {
    if incidents.is_empty() {
        return Ok(Vec::new());
    }
    let ids = Vec::from_iter(incidents.iter().map(|incident| incident.id));
    let mut all = HashMap::<IncidentId, Facts>::new();
    for episode in episodes::of(db, &ids).await? {
        all.entry(episode.incident_id).or_default().episodes.push(episode);
    }
    for job in jobs::of(db, &ids).await? {
        all.entry(job.incident_id).or_default().jobs.push(job);
    }
    for change in ChangeRecord::sent_in(db, &ids).await? {
        all.entry(change.incident_id).or_default().deeds.extend(deed(&change));
    }
    for register::Entry { incident_id, kind, subject, .. } in register::left_by_any(db, &ids).await? {
        all.entry(incident_id).or_default().in_force.push(InForce { kind, subject });
    }
    for run in runs(db, &ids).await? {
        all.entry(run.incident_id).or_default().runs.push(run);
    }
    for &cluster in sweeps.keys() {
        let open = Vec::from_iter(incidents.iter().filter(|one| one.cluster == cluster && !one.is_resolved()));
        add_nodes(db, cluster, &open, &mut all).await?;
    }
    let mut standings = Vec::new();
    for incident in incidents {
        let mut facts = all.remove(&incident.id).unwrap_or_default();
        facts.kind.clone_from(&incident.kind);
        facts.known_until = incident.known_until.filter(|_| incident.status() == Status::Known);
        facts.resolved_at = incident.resolved_at;
        facts.swept = sweeps.get(incident.cluster.as_str()).copied().unwrap_or_default();
        if !incident.is_resolved() {
            facts.failure = failure(db, &facts.runs).await?;
        }
        standings.push(Standing::of(&facts));
    }
    Ok(standings)
}

async fn add_nodes(
    db: &mut PgConnection,
    cluster: &str,
    open: &[&Incident],
    all: &mut HashMap<IncidentId, Facts>,
) -> sqlx::Result<()> {
    let names = Vec::from_iter(BTreeSet::from_iter(open.iter().flat_map(|incident| incident.nodes.iter().cloned())));
    if names.is_empty() {
        return Ok(());
    }
    let states = inventory::states_of(db, cluster, &names).await?;
    let mut troubles = HashMap::<_, Vec<_>>::new();
    for episode in episodes::lasting_on(db, cluster, &names).await? {
        troubles.entry(episode.subject.name().to_owned()).or_default().push(episode);
    }
    for incident in open {
        let facts = all.entry(incident.id).or_default();
        facts.nodes = incident.nodes.iter().filter_map(|name| Some((name.clone(), *states.get(name)?))).collect();
        let of_its_nodes = incident.nodes.iter().filter_map(|name| troubles.get(name)).flatten();
        facts.elsewhere = of_its_nodes.filter(|episode| episode.incident_id != incident.id).cloned().collect();
    }
    Ok(())
}

fn deed(change: &ChangeRecord) -> Option<Deed> {
    let reached: HashSet<_> = change.read_back.iter().filter(|seen| seen.reached).map(|seen| &seen.key).collect();
    let skipped: HashSet<_> = change.skipped.iter().collect();
    let touched = Vec::from_iter(change.plan.targets.iter().filter(|target| !skipped.contains(&target.key)));
    let result = match change.state {
        State::Proposed => return None,
        _ if touched.is_empty() => DeedResult::Refused,
        State::Succeeded => DeedResult::Worked,
        State::Failed => DeedResult::Failed,
        State::Unknown | State::Dismissed => DeedResult::Unknown,
        _ => DeedResult::UnderWay,
    };
    let has_worked = |key| change.state == State::Succeeded || reached.contains(key);
    let nodes_if = |is_meant: bool| {
        let worked = touched.iter().filter(|target| is_meant && has_worked(&target.key));
        worked.flat_map(|target| target.nodes.iter().cloned()).collect()
    };
    let losses =
        touched.iter().flat_map(|target| target.loss.iter().map(|loss| (loss.clone(), has_worked(&target.key))));
    let was_tested = change.args.0.0.get("tested") == Some(&true.into());
    Some(Deed {
        title: change.plan.title.clone(),
        at: change.sent_at?,
        result,
        settled_at: change.settled_at,
        job_action: change.job_action(),
        losses: losses.collect(),
        rebooted: nodes_if(REBOOTS.contains(&change.operation.as_str())),
        tested: nodes_if(change.operation == LIFT && was_tested),
    })
}

/// A run holds a copy of its runbooks, which is too much to send for each incident of a list.
async fn runs(db: &mut PgConnection, incidents: &[IncidentId]) -> sqlx::Result<Vec<RunFacts>> {
    let query = sqlx::query_as!(
        RunFacts,
        r#"SELECT id, incident_id, parent_step_id IS NULL AS "is_top!", status, background, started_at, ended_at,
                coalesce(runbook->>'title', '') AS "title!",
                coalesce(nullif(runbook->'steps'->position->>'title', ''), runbook->'steps'->position->>'id', '') AS "step!"
         FROM runs, LATERAL (SELECT book->'runbooks'->(book->>'main') AS runbook) own
         WHERE incident_id = ANY($1) AND (ended_at IS NULL OR id IN (
             SELECT max(id) FROM runs WHERE incident_id = ANY($1) AND parent_step_id IS NULL GROUP BY incident_id, background))"#,
        incidents as _,
    );
    query.fetch_all(db).await
}

async fn failure(db: &mut PgConnection, runs: &[RunFacts]) -> Result<Option<Failure>> {
    let latest = super::facts::latest_attended(runs);
    let paused =
        runs.iter().filter(|run| run.status == RunStatus::Paused && Some(run.id) >= latest).max_by_key(|run| run.id);
    let failed = super::facts::latest(runs);
    let Some(first) = paused.or(failed.filter(|run| run.status == RunStatus::Failed)) else { return Ok(None) };
    let mut run = Run::get(db, first.id).await?;
    let mut failure = Failure {
        run: run.clone().top(db).await?.runbook().title.clone(),
        step: first.step.clone(),
        nodes: Vec::new(),
        found: String::new(),
        unwatched: None,
    };
    // Down through the runbooks that it ran, to the step that found something.
    loop {
        failure.nodes = Some(run.nodes()).filter(|nodes| !nodes.is_empty()).unwrap_or(failure.nodes);
        let records = run.steps(db).await?;
        if run.status == RunStatus::Paused && run.is_unwatched() {
            failure.unwatched = records.last().map(|record| record.id);
        }
        let steps = records.iter().map(|record| (record, &run.runbook().steps[record.position as usize]));
        let mut telling = steps.filter(|(record, step)| match record.status {
            StepStatus::Failed => step.end.is_none(),
            StepStatus::Done => step.probe.is_some() || step.wait.is_some(),
            _ => false,
        });
        let Some((record, step)) = telling.next_back() else { return Ok(Some(failure)) };
        let child: Option<RunId> = sqlx::query_scalar!(
            r#"SELECT max(id) AS "id: RunId" FROM runs WHERE parent_step_id = $1 AND status = 'failed'"#,
            record.id.0
        )
        .fetch_one(&mut *db)
        .await?;
        if record.status == StepStatus::Failed {
            failure.step.clone_from(&step.title);
        }
        failure.found = record.outcome().summary;
        let Some(child) = child else { return Ok(Some(failure)) };
        run = Run::get(db, child).await?;
    }
}
