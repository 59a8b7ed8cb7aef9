//! Slurm, read through its text output: that is the same from 20.11 on, while the JSON is missing
//! from many builds and changes its schema with each release.

mod accounting;
mod commands;
pub mod conf;
mod daemon;
mod dialect;
mod findings;
mod hosts;
mod ladder;
mod memory;
mod nodes;
mod output;
mod pasted;
mod prolog;
mod queue;
mod reasons;
mod reboot;
mod remains;
mod reservations;
mod restart;
mod settings;
mod steps;
mod submit;
mod tasks;
mod waits;

use async_trait::async_trait;

use crate::cluster::{
    Checks, Claim, Commands, Context, Finding, Job, JobAction, JobFiles, JobFilter, JobId, JobRecord, Node, Operation,
    Problem, Read, Scheduler, Snapshot, Survey, Tasks,
};

const LIBRARY: &str = include_str!("slurm.sh");

pub struct Slurm;

#[async_trait]
impl Scheduler for Slurm {
    fn name(&self) -> &'static str {
        "slurm"
    }

    fn title(&self) -> &'static str {
        "Slurm"
    }

    fn operations(&self) -> &'static [Operation] {
        &[
            Operation::Probe(&super::common::tasks::why::WhyWaiting(Self)),
            Operation::Probe(&daemon::Daemon),
            Operation::Probe(&settings::Settings),
            Operation::Probe(&memory::Memory),
            Operation::Probe(&ladder::Ladder),
            Operation::Probe(&remains::Remains),
            Operation::Probe(&prolog::Prolog),
            Operation::Change(&conf::changes::Override),
            Operation::Change(&conf::changes::Restore),
            Operation::Change(&conf::rescue::RestoreSaved),
            Operation::Change(&restart::SLURMD),
            Operation::Change(&restart::MUNGE),
            Operation::Change(&prolog::TestJob),
        ]
    }

    fn tasks(&self) -> Option<&'static dyn Tasks> {
        Some(&Self)
    }

    fn accounting(&self) -> &dyn crate::cluster::Accounting {
        self
    }

    fn dialect(&self) -> &'static crate::cluster::Dialect {
        &dialect::DIALECT
    }

    fn setting(&self, kind: &str, node: &Node) -> Option<String> {
        node.memory_mb.filter(|_| kind == crate::register::MEMORY_OVERRIDE).map(conf::memory_setting)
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
        let config = ask(cx, Read::on_head("scontrol show config")).await?;
        let version =
            setting(&config, "SLURM_VERSION").ok_or(Problem::unreadable("scontrol", "it names no version"))?;
        Ok(format!("Slurm {version}"))
    }

    async fn survey(&self, cx: Context<'_>) -> Result<Survey, Problem> {
        let (nodes, jobs) = tokio::join!(nodes::all(cx), queue::jobs(cx, None));
        let nodes = nodes::with_the_silent_read_again(cx, nodes?).await;
        let findings = nodes.iter().flat_map(|node| self.findings(node, &cx.settings.checks)).collect();
        let mut survey = Survey { findings, nodes, ..Survey::default() }.with_jobs(jobs, cx.settings)?;
        survey.findings.extend(super::common::stuck::findings(&survey.jobs, &survey.nodes, &cx.settings.checks));
        // The runbook for a failed prolog releases the jobs that it has held.
        let is_in_hand = survey.findings.iter().any(|finding| finding.kind == crate::cluster::kind::PROLOG_ERROR);
        let wait = if is_in_hand { cx.settings.checks.settle_for } else { Default::default() };
        survey.findings.extend(survey.jobs.iter().filter_map(waits::failed_launch).map(|finding| finding.after(wait)));
        Ok(survey)
    }

    async fn nodes(&self, cx: Context<'_>, names: &[String]) -> Result<Vec<Node>, Problem> {
        nodes::named(cx, names).await
    }

    fn findings(&self, node: &Node, checks: &Checks) -> Vec<Finding> {
        findings::of_node(node).into_iter().chain(Finding::high_load(node, checks)).collect()
    }

    async fn job_ends(&self, cx: Context<'_>, ids: &[JobId]) -> Result<Vec<crate::cluster::JobEnd>, Problem> {
        queue::ends(cx, ids).await
    }

    async fn jobs(&self, cx: Context<'_>, filter: JobFilter<'_>) -> Result<Vec<Job>, Problem> {
        queue::jobs(cx, Some(filter)).await
    }

    async fn job_records(&self, cx: Context<'_>, jobs: &[Job]) -> Result<Vec<JobRecord>, Problem> {
        queue::records(cx, jobs).await
    }

    async fn job_files(&self, cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
        output::files(cx, jobs).await
    }

    /// Not `scontrol listpids`: it sees nothing of a job whose kill has failed.
    async fn job_pids(&self, _: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(JobId, u32)>, Problem> {
        node.unless_blind(steps::Steps::on(node).pids(jobs))
    }

    async fn claims(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(u32, Claim)>, Problem> {
        let mut pids = self.job_pids(cx, node, jobs).await?;
        pids.extend(hosts::pids_of_other_nodes(cx, node, &pids).await?);
        // Of two claims on one process, the later counts.
        Ok(daemon::claims(node).chain(steps::Steps::on(node).leftovers(jobs)).chain(node.live(pids)).collect())
    }

    fn stays_out(&self, node: &Node) -> bool {
        node.closed || node.state == crate::cluster::NodeState::Down
    }

    async fn still_wrong(&self, cx: Context<'_>, node: &Node) -> Option<String> {
        remains::still_there(cx, node).await
    }

    async fn behind_the_reason(&self, cx: Context<'_>, node: &Node) -> Result<crate::cluster::Background, Problem> {
        reasons::background(cx, node).await
    }

    /// On a task that runs, a hold only sets the priority.
    fn hold_tasks(&self, array: &JobId, tasks: &[u64], _: &str) -> String {
        commands::on_tasks("scontrol hold", array, tasks)
    }

    fn release_tasks(&self, array: &JobId, tasks: &[u64]) -> String {
        commands::on_tasks("scontrol release", array, tasks)
    }

    fn drain(&self, node: &Node, reason: &str) -> Result<Commands, Problem> {
        commands::drain(node, reason)
    }

    fn resume(&self, node: &Node) -> Result<Commands, Problem> {
        commands::resume(node)
    }

    fn change_job(&self, job: &Job, action: JobAction, _: &str) -> Result<Commands, Problem> {
        commands::change_job(job, action)
    }
}

/// Asks one of Slurm's tools, and names the commonest failure for what it is.
async fn ask(cx: Context<'_>, read: Read) -> Result<String, Problem> {
    let answer = cx.read(read.using(LIBRARY)).await;
    answer.ended()?;
    let said = answer.reply.last_words();
    if said.contains("Unable to contact slurm controller") || said.contains("Socket timed out") {
        let what = format!("The Slurm controller does not answer ({said}).");
        return Err(
            Problem::new(what, format!("Run `scontrol ping` on {}, and read slurmctld's log.", answer.host)).unread()
        );
    }
    answer.into_text()
}

/// A value from the `Name = value` lines of `scontrol show config` and `scontrol show slurmd`.
fn setting<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once('='))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
}

/// Slurm prints words such as `None` and `N/A` where there is no time.
fn time(text: &str) -> Option<crate::cluster::Time> {
    chrono::DateTime::from_timestamp(text.parse().ok().filter(|&seconds| seconds > 0)?, 0)
}
