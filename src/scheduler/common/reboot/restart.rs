//! The reboot itself, from the node or through its power. It wipes the record of its own attempt,
//! so a new boot id is the only result.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    fence, node_named, only_name,
    state::{self, Baseline, State},
};
use crate::{
    cluster::{
        Author, Commands, Context, DrainedBy, Effect, Job, JobFilter, JobState, Loss, Need, Node, Place, Plan, Problem,
        ReadBack, Scheduler, Settings, Target, TypedChange, TypedProbe,
        arguments::{Earlier, Flag, Nodes, Text},
        shell, words,
    },
    node::boot::Boot,
    scheduler::common::{drain, job_needs},
};

pub const REBOOT: &str = "reboot";

/// Refuses the head and the host of this service. A boot id sees through aliases and containers; a
/// node that does not answer has only its names.
pub fn spare_the_vital(cx: Context<'_>, head: &Boot, node: &Node, boot: Option<&Boot>) -> Result<(), Problem> {
    let own = |file| std::fs::read_to_string(format!("/proc/sys/kernel/{file}")).unwrap_or_default();
    let short = |name: &str| crate::cluster::hostlist::short(name.trim()).to_lowercase();
    let is = |id: &str, names: &[&str]| {
        boot.is_some_and(|boot| boot.id == id.trim())
            || names.iter().any(|name| {
                [Some(&node.name), node.host.as_ref()].iter().flatten().any(|own| short(own) == short(name))
            })
    };
    let vital = if is(&head.id, &[cx.head, &head.host]) {
        "the cluster's head"
    } else if is(&own("random/boot_id"), &[&own("hostname")]) {
        "the host of this service"
    } else {
        return Ok(());
    };
    Err(Problem::new(format!("{} is {vital}, so it is never rebooted from here.", node.name), "Leave it out."))
}

/// What both ways of restarting a node read first.
struct Sighting {
    node: Node,
    boot: Result<Boot, Problem>,
}

impl Sighting {
    async fn of(cx: Context<'_>, nodes: &Nodes) -> Result<Self, Problem> {
        let node = node_named(cx, only_name(nodes)?).await?;
        let (head, boot) = tokio::join!(Boot::read(cx, Place::Head), Boot::of(cx, &node.name));
        spare_the_vital(cx, &head?, &node, boot.as_ref().ok())?;
        cx.scheduler.rebooting().spare_other_nodes(cx, nodes).await?;
        Ok(Self { node, boot })
    }

    /// So that trying a step again does not reboot a node that was only slow to return.
    fn has_rebooted(&self, before: &Earlier<State>) -> Option<Plan> {
        let (before, now) = (&before.0.as_ref()?.boot, self.boot.as_ref().ok()?);
        let left_out = vec![format!("{} has already rebooted.", self.node.name)];
        (before.id != now.id).then(|| Plan { left_out, ..Plan::default() })
    }

    async fn jobs(&self, cx: Context<'_>) -> Result<Vec<Job>, Problem> {
        cx.scheduler.jobs(cx, JobFilter::OnNodes(std::slice::from_ref(&self.node.name))).await
    }

    fn plan(&self, verb: &str, reason: &str, commands: Commands, jobs: &[Job], warnings: Vec<String>) -> Plan {
        let (name, boot) = (&self.node.name, self.boot.as_ref().ok());
        let own = Need {
            probe: Baseline.name().into(),
            item: name.clone(),
            subject: state::subject(name, boot),
            label: "State of the node".into(),
        };
        let target = Target {
            nodes: vec![name.clone()],
            loss: jobs.iter().map(Loss::of).collect(),
            needs: [own].into_iter().chain(jobs.iter().flat_map(job_needs)).collect(),
            before: boot.map(|boot| boot.id.clone()),
            warnings,
            ..Target::new(name, name, commands)
        };
        let reason = Some(words::shorten(reason, 300));
        Plan { title: format!("{verb} {name}"), targets: vec![target], reason, ..Plan::default() }
    }
}

async fn read_back(cx: Context<'_>, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
    let mut all = Vec::new();
    for Target { key, before, .. } in &plan.targets {
        let is_new =
            |boot: &Boot| before.as_ref().map_or(boot.uptime < cx.settings.reboot.return_within, |id| *id != boot.id);
        let (reached, seen) = match Boot::of(cx, key).await {
            Ok(boot) if is_new(&boot) => (true, format!("{key} answers with the new boot id {}", boot.id)),
            Ok(_) => (false, format!("{key} has not rebooted")),
            Err(_) => (false, format!("{key} has not returned: it does not answer over SSH")),
        };
        all.push(ReadBack::new(key.clone(), reached, seen));
    }
    Ok(all)
}

pub struct Reboot;

#[derive(Deserialize, JsonSchema)]
pub struct Rebooting {
    /// One node.
    nodes: Nodes,
    reason: Text,
    /// A `reboot.baseline` step. A node that has rebooted since then is left out.
    before: Earlier<State>,
    /// This run has drained the node. It matters where the scheduler does not record who did.
    drained_here: Flag,
}

#[async_trait]
impl TypedChange for Reboot {
    type Input = Rebooting;

    fn name(&self) -> &'static str {
        "reboot.reboot"
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    async fn plan(&self, cx: Context<'_>, input: Rebooting) -> Result<Plan, Problem> {
        let seen = Sighting::of(cx, &input.nodes).await?;
        if let Some(nothing) = seen.has_rebooted(&input.before) {
            return Ok(nothing);
        }
        let (name, boot) = (&seen.node.name, seen.boot.clone()?);
        if !cx.scheduler.stays_out(&seen.node) {
            let what = format!("{name} is in service, so a job could start there at any moment.");
            return Err(Problem::new(what, "Drain it again, then try again."));
        }
        // The marks first: a job that starts between the two reads then fails the guard.
        let marks = super::job_marks(cx, name).await?;
        let jobs = seen.jobs(cx).await?;
        // One that was told to end and cannot is often the very reason for the reboot.
        if let Some(job) = jobs.iter().find(|job| job.state != JobState::Ending) {
            let what = format!("{name} is not empty: job {} of {} is {}.", job.id, job.owner, job.state_in_words());
            return Err(Problem::new(what, "Wait for its jobs, or end them. Then try again."));
        }
        let unlisted = (jobs.is_empty() && !marks.is_empty()).then(|| {
            format!(
                "{} lists no job on {name}, but the node still holds what is left of one. That will be lost.",
                cx.scheduler.title()
            )
        });
        let commands = Commands::on_node(name, shell::line("same_boot", [&boot.id, &marks]), REBOOT.into());
        let is_ours = |theirs: &DrainedBy| theirs.author == Author::NotRecorded && *input.drained_here;
        let theirs = drain::drained_by(cx, &seen.node).filter(|theirs| !is_ours(theirs)).map(|theirs| theirs.sentence);
        Ok(seen.plan("Reboot", &input.reason, commands, &jobs, theirs.into_iter().chain(unlisted).collect()))
    }

    async fn read_back(&self, cx: Context<'_>, _: Rebooting, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        read_back(cx, plan).await
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn patience(&self, settings: &Settings) -> Duration {
        settings.reboot.return_within
    }

    fn wipes_its_record(&self) -> bool {
        true
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

/// The cluster's own command, on the head, for a node that hangs.
pub struct PowerCycle;

#[derive(Deserialize, JsonSchema)]
pub struct Cycling {
    /// One node.
    nodes: Nodes,
    reason: Text,
    /// A `reboot.baseline` step. A node that has rebooted since then is left out.
    before: Earlier<State>,
}

#[async_trait]
impl TypedChange for PowerCycle {
    type Input = Cycling;

    fn name(&self) -> &'static str {
        "reboot.power_cycle"
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    async fn plan(&self, cx: Context<'_>, input: Cycling) -> Result<Plan, Problem> {
        let command = cx.settings.reboot.power_cycle.as_ref().ok_or_else(|| {
            Problem::new(
                "This cluster has no power-cycle command.",
                "Set `reboot.power_cycle`, or use the node's BMC yourself.",
            )
        })?;
        let guard = super::nothing_new_on(cx, &[only_name(&input.nodes)?.into()]).await?;
        let seen = Sighting::of(cx, &input.nodes).await?;
        if let Some(nothing) = seen.has_rebooted(&input.before) {
            return Ok(nothing);
        }
        let (name, mut warnings) = (&seen.node.name, Vec::new());
        if seen.boot.is_ok() {
            warnings.push(format!("{name} answers over SSH. Cutting its power loses what it has not written to disk."));
        }
        if !seen.node.closed && fence::sound(cx, name).await.is_err() {
            if seen.node.state.in_service() {
                let what = format!("{name} is in service, so a job could start there at any moment.");
                return Err(Problem::new(what, "Drain it first."));
            }
            warnings.push(format!(
                "{name} is not known to be drained or reserved, so a user's job may be the first after its boot."
            ));
        }
        let commands = Commands::on_head(guard, shell::line("sh -c", [command, "power-cycle", name]));
        Ok(seen.plan("Power-cycle", &input.reason, commands, &seen.jobs(cx).await?, warnings))
    }

    async fn read_back(&self, cx: Context<'_>, _: Cycling, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        read_back(cx, plan).await
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn patience(&self, settings: &Settings) -> Duration {
        settings.reboot.return_within
    }
}
