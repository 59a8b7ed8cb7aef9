//! Grid Engine, read as XML through `qstat` and `qhost` on the head.

mod accounting;
mod claims;
mod clean_up;
mod clear_error;
mod dialect;
mod pasted;
mod qstat;
mod queues;
mod reboot;
mod spool;
mod waits;

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use qstat::{Hosts, Status};

use crate::cluster::{
    Checks, Claim, Commands, Context, Finding, Job, JobAction, JobFiles, JobFilter, JobId, JobRecord, JobState, Node,
    NodeState, Operation, Problem, Read, Scheduler, Severity, Snapshot, Survey, in_parallel, kind, shell, words,
};

const LIBRARY: &str = include_str!("gridengine.sh");
/// Marks a job that a suspension would end and put back in the queue. It has none of a state's letters that we test for.
const MIGRATING: &str = " checkpointing";

pub struct GridEngine;

#[async_trait]
impl Scheduler for GridEngine {
    fn name(&self) -> &'static str {
        "gridengine"
    }

    fn title(&self) -> &'static str {
        "Grid Engine"
    }

    fn operations(&self) -> &'static [Operation] {
        &[
            Operation::Probe(&super::common::tasks::why::WhyWaiting(Self)),
            Operation::Probe(&queues::Explain),
            Operation::Probe(&clean_up::CleanUp),
            Operation::Change(&clear_error::ClearError),
        ]
    }

    fn accounting(&self) -> &dyn crate::cluster::Accounting {
        self
    }

    fn dialect(&self) -> &'static crate::cluster::Dialect {
        &dialect::DIALECT
    }

    fn formats(&self) -> &'static [crate::cluster::pasted::Format] {
        pasted::FORMATS
    }

    fn library(&self) -> &'static str {
        LIBRARY
    }

    fn rebooting(&self) -> &dyn crate::cluster::Rebooting {
        self
    }

    async fn version(&self, cx: Context<'_>) -> Result<String, Problem> {
        Ok(words::shorten(ask(cx, Read::on_head("qstat -help")).await?.lines().next().unwrap_or_default(), 60))
    }

    async fn survey(&self, cx: Context<'_>) -> Result<Survey, Problem> {
        let (read, host_groups) = tokio::join!(status_and_nodes(cx), ask(cx, Read::on_head("host_groups").large()));
        let (status, mut nodes) = read?;
        // They only serve as names in host lists, so a sweep goes on without them.
        join_host_groups(&mut nodes, &host_groups.unwrap_or_default());
        let (jobs, checks) = (status.jobs(), &cx.settings.checks);
        let mut findings = Vec::from_iter(nodes.iter().flat_map(|node| self.findings(node, checks)));
        findings.extend(
            jobs.iter().filter_map(waits::in_error).chain(super::common::stuck::findings(&jobs, &nodes, checks)),
        );
        Ok(Survey { nodes, jobs, findings, partial: false })
    }

    async fn nodes(&self, cx: Context<'_>, names: &[String]) -> Result<Vec<Node>, Problem> {
        let (_, mut nodes) = status_and_nodes(cx).await?;
        nodes.retain(|node| names.contains(&node.name));
        match names.iter().find(|name| !nodes.iter().any(|node| node.name == **name)) {
            Some(name) => Err(Problem::unreadable("qstat", format!("it has no queue on {name}"))),
            None => Ok(nodes),
        }
    }

    fn findings(&self, node: &Node, checks: &Checks) -> Vec<Finding> {
        let fault = match node.state {
            NodeState::NotResponding => Some(Finding {
                severity: Severity::High,
                ..Finding::new(kind::NOT_RESPONDING, "silent", "stopped answering the qmaster")
            }),
            NodeState::Down => Some(Finding::new(kind::QUEUE_ERROR, "error", "has a queue in error")),
            _ => None,
        };
        let disabled =
            node.closed.then(|| Finding::taken_out(kind::DRAINED, node, None, "has all its queues disabled"));
        // An unreachable host is in alarm too.
        let alarm = [
            ('A', kind::SUSPEND_ALARM, "is over its suspend threshold, so its jobs are suspended and none starts"),
            ('a', kind::LOAD_ALARM, "is in load alarm"),
        ];
        let alarm = alarm
            .into_iter()
            .find(|(letter, ..)| node.state != NodeState::NotResponding && qstat::has_state(node, *letter));
        let alarm = alarm.map(|(_, kind, symptom)| Finding::new(kind, &node.name, symptom).after(checks.settle_for));
        [fault, disabled, alarm].into_iter().flatten().map(|finding| finding.on(&node.name)).collect()
    }

    async fn jobs(&self, cx: Context<'_>, filter: JobFilter<'_>) -> Result<Vec<Job>, Problem> {
        let mut jobs = Status::read(cx, matches!(filter, JobFilter::Ids(_))).await?.jobs();
        match filter {
            JobFilter::OnNodes(nodes) => jobs.retain(|job| job.nodes.iter().any(|node| nodes.contains(node))),
            JobFilter::Ids(ids) => {
                super::keep_named(&mut jobs, ids)?;
                mark_migrating(cx, &mut jobs).await?;
            }
        }
        Ok(jobs)
    }

    async fn job_records(&self, cx: Context<'_>, jobs: &[Job]) -> Result<Vec<JobRecord>, Problem> {
        let text = ask(cx, Read::on_head(shell::line("qstat -j", [numbers(jobs)])).large()).await?;
        let records: Vec<_> = text.split("\n=====").map(record).collect();
        let shown =
            [("Script", "script_file"), ("Submitted from", "sge_o_workdir"), ("Asked for", "hard resource_list")];
        let record = |job: &Job| {
            let record =
                records.iter().find(|record| record.get("job_number").is_some_and(|own| own == number(job)))?;
            let facts = shown
                .iter()
                .filter_map(|(label, name)| Some(((*label).into(), words::shorten(record.get(*name)?, 300))));
            Some(JobRecord { id: job.id.clone(), facts: facts.collect() })
        };
        Ok(jobs.iter().filter_map(record).collect())
    }

    async fn job_files(&self, cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
        in_parallel(jobs.iter().map(|job| spool::files(cx, job))).await
    }

    async fn job_pids(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(JobId, u32)>, Problem> {
        self.claims(cx, node, jobs).await.map(Claim::live_pids)
    }

    async fn claims(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(u32, Claim)>, Problem> {
        claims::claims(cx, node, jobs).await
    }

    /// A hold does nothing to a task that runs.
    fn hold_tasks(&self, array: &JobId, tasks: &[u64], _: &str) -> String {
        on_tasks("qhold -h s", array, tasks)
    }

    fn release_tasks(&self, array: &JobId, tasks: &[u64]) -> String {
        on_tasks("qrls -h s", array, tasks)
    }

    /// Grid Engine keeps no reason. Ours is in the register.
    fn drain(&self, node: &Node, _: &str) -> Result<Commands, Problem> {
        if node.flags.split(' ').any(|queue| queue.rsplit(':').next().is_some_and(|state| state.contains('d'))) {
            let what = format!(
                "Someone has disabled part of {} ({}), and our undo would enable that too.",
                node.name, node.flags
            );
            return Err(Problem::new(what, "Disable the other queues by hand, or leave this node out."));
        }
        let all = format!("*@{}", node.name);
        Ok(Commands::on_head(shell::line("none_disabled", [&all]), shell::line("qmod -d", [&all])))
    }

    fn resume(&self, node: &Node) -> Result<Commands, Problem> {
        if !node.closed {
            return Err(Problem::new(
                format!("{} is not disabled ({}).", node.name, node.flags),
                "Clear its error, or start its execd.",
            ));
        }
        let queues: Vec<_> = node.groups.iter().map(|queue| format!("{queue}@{}", node.name)).collect();
        Ok(Commands::on_head(shell::line("has_state", [&queues.join(","), "d"]), shell::line("qmod -e", queues)))
    }

    fn change_job(&self, job: &Job, action: JobAction, _: &str) -> Result<Commands, Problem> {
        let (number, task) = job.id.as_str().split_once('.').unwrap_or((job.id.as_str(), ""));
        let time =
            job.started.or(job.submitted).ok_or(Problem::unreadable("qstat", format!("job {} has no time", job.id)))?;
        let tool = match action {
            JobAction::Cancel => "qdel",
            JobAction::Force => "qdel -f",
            JobAction::Requeue => "qmod -rj",
            JobAction::Suspend if job.flags.ends_with(MIGRATING) => {
                let what = format!("Job {} has a checkpointing environment that ends it when it is suspended.", job.id);
                return Err(Problem::new(what, "Leave it running, or requeue it, which stores its evidence first."));
            }
            JobAction::Suspend => "qmod -sj",
            JobAction::Continue if !job.flags.contains('s') => {
                let what = format!(
                    "Job {} is suspended by its queue ({}), so it cannot be continued alone.",
                    job.id, job.flags
                );
                return Err(Problem::new(what, "Find out why the queue has suspended it, with `qstat -f -explain A`."));
            }
            JobAction::Continue => "qmod -usj",
            JobAction::Release if job.flags.contains('E') => "qmod -cj",
            JobAction::Release => "qrls -h uos",
            JobAction::Hold if !job.state.has_processes() => "qhold -h s",
            JobAction::Hold => {
                return Err(Problem::new("Grid Engine cannot hold a job that runs.", "Suspend or requeue it."));
            }
        };
        let guard = shell::line("same_job", [number, task, &time.format(qstat::TIME_FORMAT).to_string()]);
        Ok(Commands::on_head(guard, shell::line(tool, [job.id.as_str()])))
    }
}

async fn status_and_nodes(cx: Context<'_>) -> Result<(Status, Vec<Node>), Problem> {
    let (status, hosts) = tokio::join!(Status::read(cx, false), Hosts::read(cx));
    let status = status?;
    let nodes = status.nodes(&hosts?);
    Ok((status, nodes))
}

fn join_host_groups(nodes: &mut [Node], listing: &str) {
    let mut groups_of = HashMap::<_, Vec<_>>::new();
    for (group, hosts) in listing.lines().filter_map(|line| line.strip_prefix('@')?.split_once(' ')) {
        hosts.split_whitespace().for_each(|host| groups_of.entry(host).or_default().push(group.to_owned()));
    }
    nodes.iter_mut().for_each(|node| node.host_groups = groups_of.remove(node.name.as_str()).unwrap_or_default());
}

fn on_tasks(tool: &'static str, array: &JobId, tasks: &[u64]) -> String {
    let ranges =
        crate::cluster::array::ranges(tasks).into_iter().map(|(first, last)| format!("{array}.{first}-{last}"));
    shell::line(tool, ranges.chain(tasks.is_empty().then(|| array.to_string())))
}

/// The tasks of an array share one.
fn number(job: &Job) -> &str {
    job.id.as_str().split('.').next().unwrap_or_default()
}

/// As `qstat -j` takes them.
fn numbers<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> String {
    Vec::from_iter(BTreeSet::from_iter(jobs.into_iter().map(number))).join(",")
}

/// Only a job's full record names its checkpointing environment.
async fn mark_migrating(cx: Context<'_>, jobs: &mut [Job]) -> Result<(), Problem> {
    let running = numbers(jobs.iter().filter(|job| job.state == JobState::Running));
    if !running.is_empty() {
        let migrating = ask(cx, Read::on_head(shell::line("migrating_jobs", [running]))).await?;
        let migrating = BTreeSet::from_iter(migrating.lines());
        jobs.iter_mut().filter(|job| migrating.contains(number(job))).for_each(|job| job.flags += MIGRATING);
    }
    Ok(())
}

/// One job of `qstat -j`. The first line for a name wins, as a user's text comes later.
fn record(text: &str) -> HashMap<String, String> {
    text.lines()
        .rev()
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.into(), value.trim().into()))
        .collect()
}

async fn ask(cx: Context<'_>, read: Read) -> Result<String, Problem> {
    let answer = cx.read(read.using(LIBRARY)).await;
    answer.ended()?;
    if answer.reply.exit_status != Some(0) && words::text(&answer.reply.stderr).contains("qmaster") {
        let what = format!("The qmaster does not answer ({}).", answer.reply.last_words());
        return Err(Problem::new(what, "Check that sge_qmaster runs, and read its messages file.").unread());
    }
    answer.into_text()
}
