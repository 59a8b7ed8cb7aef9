//! Holding the waiting tasks of an array, so that none starts while the running ones are being ended.
//!
//! A target is the array, and its command comes from what was asked for. So a plan stays the same while tasks start and end.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;

use crate::{
    cluster::{
        Args, Commands, Context, Effect, Job, JobFilter, JobId, JobState, Plan, Problem, ReadBack, Target, Temporary,
        TypedChange, arguments::OnJobs, words,
    },
    register::HOLD as REGISTERED,
};

pub const HOLD: HoldTasks = HoldTasks { name: "scheduler.hold_tasks", from: JobState::Waiting };
pub const RELEASE: HoldTasks = HoldTasks { name: "scheduler.release_tasks", from: JobState::Held };

pub struct HoldTasks {
    name: &'static str,
    from: JobState,
}

fn arrays(jobs: &[Job]) -> BTreeMap<JobId, Vec<&Job>> {
    let mut arrays = BTreeMap::<_, Vec<_>>::new();
    for job in jobs.iter().filter(|job| job.tie.is_none() && !job.foreign) {
        job.id.task().into_iter().for_each(|(array, _)| arrays.entry(array).or_default().push(job));
    }
    arrays
}

/// Whether ending one of these jobs could let another of them start.
pub fn are_needed(jobs: &[Job]) -> bool {
    arrays(jobs).values().any(|tasks| is_needed(tasks))
}

fn is_needed(tasks: &[&Job]) -> bool {
    tasks.len() > 1 && tasks.iter().any(|task| task.state == JobState::Waiting)
}

impl HoldTasks {
    fn holds(&self) -> bool {
        self.from == JobState::Waiting
    }

    fn count(&self, tasks: &[&Job]) -> usize {
        tasks.iter().filter(|task| task.state == self.from).count()
    }

    fn target(&self, cx: Context<'_>, array: &JobId, named: &[JobId], tasks: &[&Job]) -> Target {
        let own = Vec::from_iter(named.iter().filter(|id| id.names().any(|name| name == *array)));
        let numbers = Option::<Vec<_>>::from_iter(own.iter().map(|id| Some(id.task()?.1))).unwrap_or_default();
        let command = match self.holds() {
            true => cx.scheduler.hold_tasks(array, &numbers, &cx.byline()),
            false => cx.scheduler.release_tasks(array, &numbers),
        };
        let label = format!("The waiting tasks of job {array}, of {}", tasks[0].owner);
        let target = Target::new(array, label, Commands::on_head("true".into(), command));
        if !self.holds() {
            return Target { lifts: Some(REGISTERED.into()), before: Some(self.count(tasks).to_string()), ..target };
        }
        let temporary = Temporary {
            planned_until: None,
            kind: REGISTERED.into(),
            why: "Held, so that no task starts before the array is cancelled".into(),
            earlier: "waiting".into(),
            undo: RELEASE.name.into(),
            undo_args: Args::default().with("jobs", own),
        };
        Target { temporary: Some(temporary), ..target }
    }
}

#[async_trait]
impl TypedChange for HoldTasks {
    type Input = OnJobs;

    fn name(&self) -> &'static str {
        self.name
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: OnJobs) -> Result<Plan, Problem> {
        let (jobs, mut plan) = (cx.scheduler.jobs(cx, JobFilter::Ids(&input.jobs)).await?, Plan::default());
        for (array, tasks) in arrays(&jobs) {
            if if self.holds() { is_needed(&tasks) } else { self.count(&tasks) > 0 } {
                plan.targets.push(self.target(cx, &array, &input.jobs, &tasks));
            }
        }
        if plan.targets.is_empty() && !self.holds() {
            let arrays = HashSet::<_>::from_iter(input.jobs.iter().filter_map(|id| id.names().last()));
            plan.undone = arrays.into_iter().map(|array| (REGISTERED.into(), array.to_string())).collect();
        }
        let keys = words::shorten(&Vec::from_iter(plan.targets.iter().map(|target| &*target.key)).join(", "), 80);
        plan.title = format!("{} the waiting tasks of job {keys}", if self.holds() { "Hold" } else { "Release" });
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: OnJobs, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let jobs = cx.scheduler.jobs(cx, JobFilter::Ids(&input.jobs)).await?;
        let arrays = arrays(&jobs);
        let judge = |target: &Target| {
            let tasks =
                target.key.parse().ok().and_then(|array: JobId| arrays.get(&array)).map_or(&[][..], Vec::as_slice);
            let (free, held) = (HOLD.count(tasks), RELEASE.count(tasks));
            // A task that its owner has held may stay so.
            let reached = if self.holds() {
                free == 0
            } else {
                Some(held) < target.before.as_ref().and_then(|count| count.parse().ok())
            };
            let seen = format!("job {} has {} held, and {free} free to start", target.key, words::count(held, "task"));
            ReadBack::new(target.key.clone(), reached, seen)
        };
        Ok(plan.targets.iter().map(judge).collect())
    }
}
