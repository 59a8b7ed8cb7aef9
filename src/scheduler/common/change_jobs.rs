//! Changes to jobs. Those that destroy and those that do not are two operations, so that a
//! runbook cannot reach the first kind through the second.

use std::collections::HashMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::job_evidence;
use crate::{
    cluster::{
        Args, Context, Effect, Job, JobAction, JobFilter, JobHold, JobId, JobState, Loss, Plan, Problem, ReadBack,
        Setback, Target, Temporary, TypedChange,
        arguments::{Flag, Jobs, Nodes, Text},
        hostlist, words,
    },
    register::{HOLD, SUSPENSION},
};

pub const END: ChangeJobs = ChangeJobs { name: "scheduler.end_jobs", effect: Effect::Destroy };
pub const ADJUST: ChangeJobs = ChangeJobs { name: "scheduler.adjust_jobs", effect: Effect::Change };

pub struct ChangeJobs {
    name: &'static str,
    effect: Effect,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    jobs: Jobs,
    /// To end them: `cancel`, `requeue`, `hold` or `force`. To adjust them: `suspend`, `continue` or `release`.
    how: Text,
    /// A job that does not run on one of these is left alone.
    nodes: Option<Nodes>,
    /// An earlier step has held the waiting ones, and that hold ends with them.
    ends_hold: Flag,
}

#[async_trait]
impl TypedChange for ChangeJobs {
    type Input = Input;

    fn name(&self) -> &'static str {
        self.name
    }

    fn effect(&self) -> Effect {
        self.effect
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let (ids, action, only_on) = (input.jobs.0, self.action(&input.how)?, input.nodes.map(|nodes| nodes.0));
        let jobs = by_id(cx, &ids).await?;
        let mut plan = Plan::default();
        for id in &with_tasks(&ids, &jobs) {
            match (jobs.get(id), &only_on) {
                (None, _) => plan.left_out.push(format!("Job {id} is not in the queue.")),
                (Some(job), _) if action == JobAction::Cancel && job.state == JobState::Ending => {
                    plan.is_needless = true;
                    plan.left_out.push(format!(
                        "Job {id} has already been told to end, and is {}. Telling it again does nothing.",
                        job.flags
                    ));
                }
                (Some(job), Some(nodes)) if !job.nodes.iter().any(|node| nodes.contains(node)) => {
                    plan.left_out.push(format!("Job {id} no longer runs on {}.", hostlist::fold(nodes)));
                }
                (Some(job), _) if !applies(action, job) => {
                    plan.left_out.push(format!("Job {id} is {}.", job.state_in_words()))
                }
                (Some(job), _) => plan.targets.push(target(cx, job, action)?),
            }
        }
        if *input.ends_hold {
            plan.targets.iter_mut().for_each(|target| target.lifts = Some(HOLD.into()));
        }
        // A job whose cause is still there waits or runs for a moment, and is then held again.
        plan.must_hold = plan.targets.iter().any(|target| earlier_hold(target).is_some());
        let caveat = plan
            .targets
            .iter_mut()
            .find_map(|target| Some((cx.scheduler.caveat(jobs.get(&target.key.parse().ok()?)?, action)?, target)));
        if let Some((caveat, first)) = caveat {
            first.warnings.push(caveat.into());
        }
        plan.title = match &plan.targets[..] {
            [only] => format!("{} job {}", action.verb(), only.key),
            all => format!("{} {}", action.verb(), words::count(all.len(), "job")),
        };
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let action = self.action(&input.how)?;
        let ids: Vec<JobId> = plan.targets.iter().filter_map(|target| target.key.parse().ok()).collect();
        let jobs = by_id(cx, &ids).await?;
        let judge = |(id, target): (&JobId, &Target)| {
            if let Some(again) = jobs.get(id).and_then(|job| held_again(job, target)) {
                return again;
            }
            let (reached, seen) = match jobs.get(id) {
                // A job that was requeued, held or suspended is still in the queue.
                None => {
                    let stays = matches!(action, JobAction::Requeue | JobAction::Hold | JobAction::Suspend);
                    (!stays, "has left the queue".into())
                }
                Some(job) => (has_reached(action, job, target), format!("is {}", job.state_in_words())),
            };
            ReadBack {
                vanished: !jobs.contains_key(id),
                ..ReadBack::new(target.key.clone(), reached, format!("Job {id} {seen}"))
            }
        };
        Ok(ids.iter().zip(&plan.targets).map(judge).collect())
    }
}

impl ChangeJobs {
    fn action(&self, how: &str) -> Result<JobAction, Problem> {
        let action = how.parse::<JobAction>().ok();
        let own = action.filter(|action| action.destroys() == (self.effect == Effect::Destroy));
        own.ok_or_else(|| {
            Problem::new(format!("{} cannot do that to a job.", self.name), "Correct `how` in the runbook.")
        })
    }
}

/// An array's id gives way to those of its tasks.
fn with_tasks(named: &[JobId], jobs: &HashMap<JobId, Job>) -> indexmap::IndexSet<JobId> {
    let mut arrays = HashMap::<_, std::collections::BTreeMap<_, _>>::new();
    for (id, (array, task)) in jobs.keys().filter_map(|id| Some((id, id.task()?))) {
        arrays.entry(array).or_default().insert(task, id.clone());
    }
    let each = |id: &JobId| arrays.get(id).map_or(vec![id.clone()], |tasks| tasks.values().cloned().collect());
    named.iter().flat_map(each).collect()
}

fn applies(action: JobAction, job: &Job) -> bool {
    let state = job.state;
    match action {
        JobAction::Cancel => true,
        JobAction::Requeue => matches!(state, JobState::Running | JobState::Suspended),
        JobAction::Hold => !matches!(state, JobState::Held | JobState::Ending),
        JobAction::Force => state == JobState::Ending || job.is_stranded,
        JobAction::Suspend => state == JobState::Running,
        JobAction::Continue => state == JobState::Suspended,
        JobAction::Release => state == JobState::Held,
    }
}

fn has_reached(action: JobAction, job: &Job, target: &Target) -> bool {
    match action {
        JobAction::Cancel | JobAction::Force => false,
        JobAction::Requeue => {
            job.state != JobState::Ending && target.needs.iter().all(|need| need.subject != job.identity())
        }
        JobAction::Hold => job.state == JobState::Held,
        JobAction::Suspend => job.state == JobState::Suspended,
        JobAction::Continue => job.state != JobState::Suspended,
        JobAction::Release => job.state != JobState::Held,
    }
}

fn earlier_hold(target: &Target) -> Option<JobHold> {
    serde_json::from_str(target.before.as_ref()?).ok()
}

fn held_again(job: &Job, target: &Target) -> Option<ReadBack> {
    let (earlier, now) = earlier_hold(target).zip(job.hold).filter(|(earlier, now)| earlier.since != now.since)?;
    let setback = if earlier.cause == now.cause { Setback::HeldForTheSameCause } else { Setback::HeldForAnotherCause };
    let reason = words::shorten(job.reason.as_deref().unwrap_or("no reason is given"), 200);
    let seen = format!("Job {} is held again: {}", job.id, reason.trim_end_matches('.'));
    Some(ReadBack { setback: Some(setback), ..ReadBack::new(target.key.clone(), false, seen) })
}

async fn by_id(cx: Context<'_>, ids: &[JobId]) -> Result<HashMap<JobId, Job>, Problem> {
    Ok(cx.scheduler.jobs(cx, JobFilter::Ids(ids)).await?.into_iter().map(|job| (job.id.clone(), job)).collect())
}

fn target(cx: Context<'_>, job: &Job, action: JobAction) -> Result<Target, Problem> {
    let commands = cx.scheduler.change_job(job, action, &cx.byline())?;
    let mut target = Target { nodes: job.nodes.clone(), ..Target::new(&job.id, format!("Job {}", job.id), commands) };
    if action.destroys() {
        (target.loss, target.needs) = (vec![Loss::of(job)], job_evidence::needs(job));
    }
    match action {
        JobAction::Suspend => {
            let undo_args = Args::default().with("jobs", [&job.id]).with("how", "continue");
            let (why, earlier) = ("Suspended, to keep its evidence".into(), "running".into());
            target.temporary = Some(Temporary {
                planned_until: None,
                kind: SUSPENSION.into(),
                why,
                earlier,
                undo: ADJUST.name.into(),
                undo_args,
            });
        }
        JobAction::Continue => target.lifts = Some(SUSPENSION.into()),
        JobAction::Release => target.before = job.hold.map(|hold| serde_json::json!(hold).to_string()),
        JobAction::Force => {
            target.warnings.push(format!("Job {} leaves the queue only. Its processes may run on.", job.id))
        }
        _ => {}
    }
    Ok(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_destroys_passes_as_an_adjustment() {
        for how in ["cancel", "requeue", "hold", "force"] {
            assert!(ADJUST.action(how).is_err() && END.action(how).is_ok(), "{how}");
        }
    }
}
