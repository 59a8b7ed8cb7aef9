//! Slurm, read through its text output: that is the same from 20.11 on, while the JSON is missing
//! from many builds and changes its schema with each release.

pub mod conf;
mod daemon;
mod findings;
mod ladder;
mod memory;
mod nodes;
mod pasted;
mod prolog;
mod queue;
mod reboot;
mod remains;
mod reservations;
mod restart;
mod settings;
mod tasks;

use async_trait::async_trait;

use crate::cluster::{
    Checks, Commands, Context, Finding, Job, JobAction, JobFiles, JobFilter, JobId, JobRecord, Node, Operation,
    Problem, Process, Read, Scheduler, Snapshot, Survey, Tasks, shell,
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
            Operation::Probe(&daemon::Daemon),
            Operation::Probe(&settings::Settings),
            Operation::Probe(&memory::Memory),
            Operation::Probe(&ladder::Ladder),
            Operation::Probe(&remains::Remains),
            Operation::Probe(&prolog::Prolog),
            Operation::Change(&conf::changes::OVERRIDE),
            Operation::Change(&conf::changes::RESTORE),
            Operation::Change(&conf::changes::RestoreSaved),
            Operation::Change(&restart::SLURMD),
            Operation::Change(&restart::MUNGE),
            Operation::Change(&prolog::TestJob),
        ]
    }

    fn tasks(&self) -> Option<&'static dyn Tasks> {
        Some(&Self)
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
        let nodes = nodes?;
        Ok(Survey {
            findings: nodes.iter().filter_map(|node| self.finding(node, &cx.settings.checks)).collect(),
            nodes,
            jobs: jobs?,
            partial: false,
        })
    }

    async fn nodes(&self, cx: Context<'_>, names: &[String]) -> Result<Vec<Node>, Problem> {
        nodes::named(cx, names).await
    }

    fn finding(&self, node: &Node, checks: &Checks) -> Option<Finding> {
        findings::of_node(node).or(Finding::high_load(node, checks))
    }

    async fn jobs(&self, cx: Context<'_>, filter: JobFilter<'_>) -> Result<Vec<Job>, Problem> {
        queue::jobs(cx, Some(filter)).await
    }

    async fn job_records(&self, cx: Context<'_>, jobs: &[Job]) -> Result<Vec<JobRecord>, Problem> {
        queue::records(cx, jobs).await
    }

    async fn job_files(&self, cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
        queue::files(cx, jobs).await
    }

    /// Not `scontrol listpids`: it sees nothing of a job whose kill has failed.
    async fn job_pids(&self, _: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(JobId, u32)>, Problem> {
        let mut pids = Vec::new();
        for job in jobs {
            let id = job.local_id.as_deref().unwrap_or(job.id.as_str());
            let (title, cgroup) = (format!("slurmstepd: [{id}."), format!("job_{id}"));
            let owns = |process: &&Process| {
                (process.uid == 0 && process.command.starts_with(&title))
                    || process
                        .cgroups
                        .iter()
                        .any(|path| path.contains("slurm") && path.split('/').any(|part| part == cgroup))
            };
            pids.extend(node.processes.iter().filter(owns).map(|process| (job.id.clone(), process.pid)));
        }
        node.unless_blind(pids)
    }

    fn stays_out(&self, node: &Node) -> bool {
        node.closed || node.state == crate::cluster::NodeState::Down
    }

    fn drain(&self, node: &Node, reason: &str) -> Result<Commands, Problem> {
        let guard =
            if node.state.in_service() { shell::line("still_in_service", [&node.name]) } else { same_node(node) };
        let values = [format!("NodeName={}", node.name), "State=DRAIN".into(), format!("Reason={reason}")];
        Ok(Commands::on_head(guard, shell::line("scontrol update", values)))
    }

    /// Never DOWN first, as many guides advise: that kills the node's jobs. One node at a time,
    /// because on a list Slurm may fail and still change some.
    fn resume(&self, node: &Node) -> Result<Commands, Problem> {
        let has = |flag| nodes::has_flag(node, flag);
        if has("INVALID_REG") {
            let what = format!("{} has less hardware than slurm.conf says, so Slurm refuses to resume it.", node.name);
            return Err(Problem::new(what, "Repair the node or correct slurm.conf first."));
        }
        if !node.closed && !has("DOWN") {
            let what =
                format!("{} is {}: neither drained nor down, so there is nothing to resume.", node.name, node.flags);
            return Err(Problem::new(what, "Slurm uses it again as soon as slurmd answers."));
        }
        // RESUME would also cancel a reboot that someone has asked for.
        let state = if has("REBOOT_REQUESTED") && !has("DOWN") { "State=UNDRAIN" } else { "State=RESUME" };
        let command = shell::line("scontrol update", [&format!("NodeName={}", node.name), state]);
        Ok(Commands::on_head(same_node(node), command))
    }

    fn change_job(&self, job: &Job, action: JobAction, _: &str) -> Result<Commands, Problem> {
        if job.id.as_str().contains('+') {
            let what = format!("Job {} is part of a heterogeneous job, and ending it can end the other parts.", job.id);
            return Err(Problem::new(what, "Store its evidence with “Look at jobs”, then end it by hand."));
        }
        let command = match action {
            JobAction::Cancel => "scancel",
            JobAction::Requeue => "scontrol requeue",
            JobAction::Hold => "scontrol requeuehold",
            JobAction::Suspend => "scontrol suspend",
            JobAction::Continue => "scontrol resume",
            JobAction::Release => "scontrol release",
            JobAction::Force => return Err(Problem::new("Slurm cannot force a job out.", "Reboot its node.")),
        };
        Ok(Commands::on_head(same_job(job), shell::line(command, [job.id.as_str()])))
    }
}

fn same_job(job: &Job) -> String {
    let [submitted, started] = job.stamps();
    shell::line("same_job", [job.id.as_str(), &submitted, &started])
}

fn same_node(node: &Node) -> String {
    let booted = node.booted.map(|time| time.timestamp().to_string()).unwrap_or_default();
    let reason = node.reason.as_ref().map_or(String::new(), |reason| {
        let stamp = reason.by.as_ref().zip(reason.at).map(|(by, at)| format!(" [{by}@{}]", at.timestamp()));
        format!("{}{}", reason.text.split('\n').next().unwrap_or_default(), stamp.unwrap_or_default())
    });
    shell::line("same_node", [&node.name, &booted, &reason.replace(|c| !matches!(c, ' '..='~'), "")])
}

/// Asks one of Slurm's tools, and names the commonest failure for what it is.
async fn ask(cx: Context<'_>, read: Read) -> Result<String, Problem> {
    let answer = cx.read(read.using(LIBRARY)).await;
    answer.ended()?;
    let said = answer.reply.last_words();
    if said.contains("Unable to contact slurm controller") || said.contains("Socket timed out") {
        let what = format!("The Slurm controller does not answer ({said}).");
        return Err(Problem::new(what, format!("Run `scontrol ping` on {}, and read slurmctld's log.", answer.host)));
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
