//! HTCondor, read as JSON through `condor_status` and `condor_q` on the head.

mod ad;
mod analysis;
mod claims;
mod dialect;
mod evict;
mod foreign;
mod history;
mod holds;
mod pasted;
mod queue;
mod reboot;
mod sandbox;
mod slots;
mod starters;
mod support;
mod survey;

use ad::Ad;
use async_trait::async_trait;

use crate::cluster::{
    Checks, Claim, Closure, Commands, Context, Finding, Job, JobAction, JobFiles, JobFilter, JobId, JobRecord,
    JobState, JobTie, Node, Operation, Problem, Read, Scheduler, Snapshot, Survey, shell, words,
};

const LIBRARY: &str = include_str!("htcondor.sh");

/// The attributes of a job that its record shows. Arguments and the environment may hold secrets.
const SHOWN: [(&str, &str); 7] = [
    ("Program", "Cmd"),
    ("Working folder", "Iwd"),
    ("Slot", "RemoteHost"),
    ("Global id", "GlobalJobId"),
    ("Grid identity", "x509userproxysubject"),
    ("File transfer", "ShouldTransferFiles"),
    ("Hold reason", "HoldReason"),
];

pub struct HtCondor;

#[async_trait]
impl Scheduler for HtCondor {
    fn name(&self) -> &'static str {
        "htcondor"
    }

    fn title(&self) -> &'static str {
        "HTCondor"
    }

    fn operations(&self) -> &'static [Operation] {
        &[
            Operation::Probe(&support::Explain),
            Operation::Probe(&super::common::tasks::why::WhyWaiting(Self)),
            Operation::Change(&evict::Evict),
        ]
    }

    fn accounting(&self) -> &dyn crate::cluster::Accounting {
        self
    }

    fn dialect(&self) -> &'static crate::cluster::Dialect {
        &dialect::DIALECT
    }

    fn caveat(&self, job: &Job, action: JobAction) -> Option<&'static str> {
        match action {
            JobAction::Force => Some(
                "A job stays in X when its worker cannot be reached. If the worker comes back, the job may still run \
                 there, and the sweep reports its slot.",
            ),
            _ if action.destroys() && job.is_on_a_node() => {
                Some("This deletes each running job's sandbox. What was stored from it stays in this incident.")
            }
            _ => None,
        }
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
        let text = ask(cx, Read::on_head("condor_version")).await?;
        Ok(format!(
            "HTCondor {}",
            text.split(' ').nth(1).ok_or(Problem::unreadable("condor_version", "it names no version"))?
        ))
    }

    async fn survey(&self, cx: Context<'_>) -> Result<Survey, Problem> {
        survey::survey(cx).await
    }

    async fn nodes(&self, cx: Context<'_>, names: &[String]) -> Result<Vec<Node>, Problem> {
        Ok(slots::nodes(&slots::read(cx, Some(names)).await?, &cx.settings.checks))
    }

    fn findings(&self, node: &Node, checks: &Checks) -> Vec<Finding> {
        slots::findings(node, checks)
    }

    async fn jobs(&self, cx: Context<'_>, filter: JobFilter<'_>) -> Result<Vec<Job>, Problem> {
        let queued = match filter {
            JobFilter::Ids(ids) => queue::by_ids(cx, ids, false).await?,
            JobFilter::OnNodes(nodes) => queue::on_nodes(cx, nodes).await?,
        };
        Ok(queued.into_iter().map(|queued| queued.job).collect())
    }

    async fn job_records(&self, cx: Context<'_>, jobs: &[Job]) -> Result<Vec<JobRecord>, Problem> {
        let queued = queue::by_ids(cx, &jobs.iter().map(|job| job.id.clone()).collect::<Vec<_>>(), true).await?;
        let fact =
            |ad: &Ad, (label, attribute): (&str, &str)| Some((label.into(), words::shorten(&ad.text(attribute)?, 300)));
        let record = |queue::Queued { job, ad, .. }| JobRecord {
            id: job.id,
            facts: SHOWN.into_iter().filter_map(|shown| fact(&ad, shown)).collect(),
        };
        Ok(queued.into_iter().map(record).collect())
    }

    async fn job_files(&self, cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
        sandbox::files(cx, jobs).await
    }

    async fn job_pids(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(JobId, u32)>, Problem> {
        starters::Starters::on(cx, node).await?.pids(cx, jobs).await
    }

    async fn claims(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(u32, Claim)>, Problem> {
        let mut claims = claims::of(cx, node).await;
        claims.extend(node.live(self.job_pids(cx, node, jobs).await?));
        Ok(claims)
    }

    fn lists_dead_nodes(&self) -> bool {
        false
    }

    fn vanished(&self, node: &str, checks: &Checks) -> Option<Finding> {
        // After a restart, the collector hears from the workers one by one.
        (!checks.glideins).then(|| slots::absence(node).after(checks.settle_for))
    }

    fn hold_tasks(&self, array: &JobId, tasks: &[u64], reason: &str) -> String {
        queue::on_tasks(shell::line("condor_hold -reason", [reason]), array, tasks, "JobStatus == 1")
    }

    fn release_tasks(&self, array: &JobId, tasks: &[u64]) -> String {
        queue::on_tasks("condor_release".into(), array, tasks, "JobStatus == 5 && HoldReasonCode == 1")
    }

    fn drain(&self, node: &Node, reason: &str) -> Result<Commands, Problem> {
        // It goes into a configuration file, where quotes, `$` and backslashes have meanings.
        let reason = reason.replace(|c: char| !c.is_alphanumeric() && !" .,:;-_/()!?".contains(c), "_");
        Ok(Commands::on_node(&node.name, shell::line("drained_for", [""]), shell::line("refuse_new_jobs", [reason])))
    }

    fn resume(&self, node: &Node) -> Result<Commands, Problem> {
        match (slots::drain_request(node), node.closures.contains(&Closure::Setting)) {
            (None, true) => Ok(Commands::on_node(
                &node.name,
                shell::line("drained_for", [node.reason_text()]),
                "accept_new_jobs".into(),
            )),
            (Some(request), false) => {
                let command = shell::line("condor_drain -cancel -request-id", [request, &node.name]);
                Ok(Commands::on_head(shell::line("same_drain", [&node.name, request]), command))
            }
            (Some(_), true) => Err(Problem::new(
                format!("{} is also under a condor_drain.", node.name),
                "Wait until that has ended, or cancel it by hand.",
            )),
            (None, false) => Err(Problem::new(format!("{} is not drained.", node.name), "Check that its startd runs.")),
        }
    }

    /// The identity is in the command itself, so a job that has changed cannot be hit.
    fn change_job(&self, job: &Job, action: JobAction, reason: &str) -> Result<Commands, Problem> {
        if job.foreign {
            let what =
                format!("Job {} is in a schedd of `checks.ignore_schedds`, so it cannot be changed there.", job.id);
            return Err(Problem::new(what, "Ask that schedd's admins, or evict all jobs from the worker."));
        }
        if let Some(tie) = job.tie.filter(|_| action.destroys()) {
            let is = match tie {
                JobTie::Workflow => "runs a workflow",
                JobTie::ParallelPart => "is one part of a parallel job",
            };
            let what = format!("Job {} {is}, and ending it also ends jobs that are not shown here.", job.id);
            return Err(Problem::new(what, "Store the evidence of its jobs first, then remove it by hand."));
        }
        let (number, schedd) = queue::split(&job.id);
        let (cluster, process) = number.split_once('.').unwrap_or_default();
        let stamp =
            |time: Option<crate::cluster::Time>| time.map_or("undefined".into(), |time| time.timestamp().to_string());
        let status = match job.state {
            JobState::Waiting => "JobStatus == 1".into(),
            JobState::Held => "JobStatus == 5".into(),
            JobState::Ending => "JobStatus == 3".into(),
            _ => format!("member(JobStatus, {{2,6,7}}) && JobCurrentStartDate =?= {}", stamp(job.started)),
        };
        let identity = format!(
            "(ClusterId == {cluster} && ProcId == {process} && QDate =?= {} && {status})",
            stamp(job.submitted)
        );
        let (tool, reason) = match action {
            JobAction::Cancel => ("condor_rm", Some(reason)),
            JobAction::Force => ("condor_rm -forcex", Some(reason)),
            JobAction::Hold => ("condor_hold", Some(reason)),
            JobAction::Release => ("condor_release", Some(reason)),
            JobAction::Requeue if job.state == JobState::Suspended => {
                let what = format!("Job {} is suspended, and HTCondor vacates only a job that runs.", job.id);
                return Err(Problem::new(what, "Continue it first, or hold it and then release it."));
            }
            JobAction::Requeue => ("condor_vacate_job", None),
            JobAction::Suspend => ("condor_suspend", None),
            JobAction::Continue => ("condor_continue", None),
        };
        let name = || schedd.into_iter().flat_map(|schedd| ["-name", schedd]);
        let command = shell::line(
            tool,
            name().chain(reason.into_iter().flat_map(|reason| ["-reason", reason])).chain(["-constraint"]),
        );
        Ok(match job.is_on_a_node() {
            true => Commands::on_head(
                shell::line("same_job", [&*identity].into_iter().chain(name())),
                command + &shell::line("", [&identity]),
            ),
            // Thousands of held jobs must not take thousands of commands.
            false => Commands { term: Some(identity), ..Commands::on_head("true".into(), command) },
        })
    }
}

async fn ask(cx: Context<'_>, read: Read) -> Result<String, Problem> {
    let answer = cx.read(read.using(LIBRARY)).await;
    answer.ended()?;
    let said = words::text(&answer.reply.stderr);
    if answer.reply.exit_status != Some(0)
        && (said.contains("Failed to connect") || said.contains("communication error"))
    {
        return Err(Problem::new(
            "The HTCondor collector does not answer.",
            "Check that condor_master runs on the central manager.",
        )
        .unread());
    }
    answer.into_text()
}
