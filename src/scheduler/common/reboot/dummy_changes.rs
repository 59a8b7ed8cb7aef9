//! Submitting a dummy job, starting it, and clearing it away.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{all_of, dummy::Dummy, fence, fence_for, node_named};
use crate::{
    cluster::{
        Args, Commands, Context, Effect, JobAction, JobState, Place, Plan, Problem, ReadBack, Scheduler, Target,
        Temporary, TypedChange,
        arguments::{Nodes, Text},
        shell,
    },
    register::DUMMY_JOB,
};

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// One node.
    nodes: Nodes,
    /// From a `reboot.name_dummy` step.
    name: Text,
}

impl Dummy<'_> {
    fn target(&self, key: String, commands: Commands) -> Target {
        Target { nodes: vec![self.node.clone()], ..Target::new(key, format!("The dummy job {}", self.name), commands) }
    }

    fn plan(&self, verb: &str, targets: Vec<Target>) -> Plan {
        Plan { title: format!("{verb} the dummy job on {}", self.node), targets, ..Plan::default() }
    }

    fn read_back(&self, reached: bool, seen: impl std::fmt::Display) -> ReadBack {
        ReadBack::new(self.name.into(), reached, format!("the dummy job {seen}"))
    }
}

pub struct Submit;

#[async_trait]
impl TypedChange for Submit {
    type Input = Input;

    fn name(&self) -> &'static str {
        "reboot.submit_dummy"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let dummy = Dummy::of(cx, &input.nodes, &input.name)?;
        let node = node_named(cx, &dummy.node).await?;
        fence::sound(cx, &node.name).await?;
        if let Some(id) = dummy.id(cx).await? {
            return Ok(Plan { left_out: vec![format!("It was submitted as job {id}.")], ..Plan::default() });
        }
        let scheduler = cx.scheduler.rebooting();
        let options = scheduler.submit_options(cx, &node, dummy.account).await?;
        let submission = scheduler.submit(&node, &fence_for(cx, &node.name)?, dummy.name, &options);
        let own = [dummy.account.into(), dummy.name.into(), dummy.script(cx.settings.reboot.dummy_script.as_ref())];
        let command = shell::line("submit_dummy", own.into_iter().chain(submission));
        let temporary = Temporary {
            planned_until: None,
            kind: DUMMY_JOB.into(),
            why: format!("{}: a job and its files in the home of {}", cx.byline(), dummy.account),
            earlier: "none".into(),
            undo: Clear.name().into(),
            undo_args: Args::default().with("nodes", [&node.name]).with("name", dummy.name),
        };
        let target =
            dummy.target(dummy.name.into(), Commands::on_head(shell::line("has_home", [dummy.account]), command));
        Ok(dummy.plan("Submit", vec![Target { temporary: Some(temporary), ..target }]))
    }

    async fn read_back(&self, cx: Context<'_>, input: Input, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let dummy = Dummy::of(cx, &input.nodes, &input.name)?;
        Ok(vec![match dummy.id(cx).await? {
            Some(id) => dummy.read_back(true, format!("has the id {id}")),
            None => dummy.read_back(false, "was given no id"),
        }])
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

pub struct Start;

#[async_trait]
impl TypedChange for Start {
    type Input = Input;

    fn name(&self) -> &'static str {
        "reboot.start_dummy"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let dummy = Dummy::of(cx, &input.nodes, &input.name)?;
        let Some(job) = dummy.job(cx).await?.filter(|job| job.state == JobState::Waiting) else {
            return Ok(Plan { left_out: vec!["It no longer waits.".into()], ..Plan::default() });
        };
        let guard = cx.scheduler.change_job(&job, JobAction::Cancel, "")?.guard;
        let commands = Commands::on_head(guard, cx.scheduler.rebooting().start(&job, &dummy.node));
        Ok(dummy.plan("Start", vec![dummy.target(dummy.name.into(), commands)]))
    }

    async fn read_back(&self, cx: Context<'_>, input: Input, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let dummy = Dummy::of(cx, &input.nodes, &input.name)?;
        let waits = dummy.job(cx).await?.is_some_and(|job| job.state == JobState::Waiting);
        Ok(vec![dummy.read_back(!waits, if waits { "still waits" } else { "no longer waits" })])
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

/// A failed one may be back in the queue, and would run later. It is ours and holds no one's work,
/// so deleting it destroys nothing.
pub struct Clear;

impl Clear {
    /// The job and its files on the head, and the output on the node if homes are not shared.
    async fn remains(cx: Context<'_>, dummy: &Dummy<'_>) -> Result<Vec<Target>, Problem> {
        let remove = |endings: &[&str]| {
            let files = endings.iter().map(|ending| format!("{}.{ending}", dummy.name));
            shell::line("as_admin", [dummy.account, "rm", "-f", "--"].map(String::from).into_iter().chain(files))
        };
        let (job, files) = (dummy.job(cx).await?, dummy.files(cx, Place::Head).await?);
        let mut commands = Commands::on_head("true".into(), remove(&["sh", "out", "id"]));
        if let Some(job) = &job {
            let cancel = cx.scheduler.change_job(job, JobAction::Cancel, &cx.byline())?;
            let term = cancel.term.iter().map(|term| format!(" {}", shell::quote(term))).collect::<String>();
            commands = Commands::on_head(cancel.guard, all_of(&[cancel.command + &term, commands.command]));
        }
        let on_head = (job.is_some() || !files.is_empty()).then(|| Target {
            lifts: Some(DUMMY_JOB.into()),
            before: job.map(|job| job.id.to_string()),
            ..dummy.target(dummy.name.into(), commands)
        });
        let place = cx.scheduler.rebooting().output_place(&dummy.node);
        // A node that has died must not keep its job in the queue.
        let there = if place == Place::Head { Vec::new() } else { dummy.files(cx, place).await.unwrap_or_default() };
        let on_node = there.iter().any(|file| !files.contains(file)).then(|| {
            dummy.target(format!("{}.out", dummy.name), Commands::on_node(&dummy.node, "true".into(), remove(&["out"])))
        });
        Ok(on_head.into_iter().chain(on_node).collect())
    }
}

#[async_trait]
impl TypedChange for Clear {
    type Input = Input;

    fn name(&self) -> &'static str {
        "reboot.clear_dummy"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let dummy = Dummy::of(cx, &input.nodes, &input.name)?;
        let mut plan = dummy.plan("Clear away", Self::remains(cx, &dummy).await?);
        if plan.targets.iter().all(|target| target.lifts.is_none()) {
            plan.undone.push((DUMMY_JOB.into(), dummy.name.into()));
        }
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let dummy = Dummy::of(cx, &input.nodes, &input.name)?;
        // The file with its id is gone by now, so the plan remembers it.
        let ids: Vec<_> = plan.targets.iter().filter_map(|target| target.before.as_ref()?.parse().ok()).collect();
        let queued = !ids.is_empty() && !cx.scheduler.jobs(cx, crate::cluster::JobFilter::Ids(&ids)).await?.is_empty();
        let mut all = Vec::new();
        for target in &plan.targets {
            let files = dummy.files(cx, target.commands.place.clone()).await?;
            let seen = match (queued, files.join(", ")) {
                (true, _) => dummy.read_back(false, "is still in the queue"),
                (false, files) if files.is_empty() => dummy.read_back(true, "and its files are gone"),
                (false, files) => dummy.read_back(false, format!("has left {files}")),
            };
            all.push(ReadBack { key: target.key.clone(), ..seen });
        }
        Ok(all)
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}
