//! Torque, read as XML on the head, with Maui as its scheduler. Several of their commands exit 0
//! when they fail, and `showq` reports no jobs when the server is down, so it is never asked.

mod access;
mod accounting;
mod claims;
mod dialect;
mod explain;
mod membership;
mod nodes;
mod pasted;
mod queue;
mod reboot;
mod records;
mod reservations;
mod server;
mod tasks;

use async_trait::async_trait;

use crate::cluster::{
    Answer, Checks, Claim, Commands, Context, Finding, Job, JobAction, JobFiles, JobFilter, JobId, JobRecord, JobState,
    Node, Operation, Problem, Read, Scheduler, Snapshot, Survey, Tasks, shell, words,
};

const LIBRARY: &str = include_str!("torque.sh");
/// Older servers refuse a longer note.
const MAX_NOTE_BYTES: usize = 250;

pub struct Torque;

#[async_trait]
impl Scheduler for Torque {
    fn name(&self) -> &'static str {
        "torque"
    }

    fn title(&self) -> &'static str {
        "Torque"
    }

    fn operations(&self) -> &'static [Operation] {
        &[
            Operation::Probe(&super::common::tasks::why::WhyWaiting(Self)),
            Operation::Probe(&server::Configuration),
            Operation::Probe(&membership::ByProperty),
            Operation::Probe(&membership::Definition),
            Operation::Probe(&access::Show),
            Operation::Change(&membership::Add),
            Operation::Change(&membership::Delete),
            Operation::Change(&access::Set),
            Operation::Change(&access::Restore),
        ]
    }

    fn tasks(&self) -> Option<&'static dyn Tasks> {
        Some(&Self)
    }

    async fn rights(&self, cx: Context<'_>) -> Result<Option<String>, Problem> {
        server::rights(cx).await.map(Some)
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
        let text = ask(cx, Read::on_head("qstat --version 2>&1")).await?;
        let version = text.lines().next().and_then(|line| line.split_once(':'));
        let (_, version) = version.ok_or(Problem::unreadable("qstat", "it names no version"))?;
        Ok(format!("Torque {}", words::shorten(version, 60)))
    }

    async fn survey(&self, cx: Context<'_>) -> Result<Survey, Problem> {
        let entries = nodes::all(cx).await?;
        let jobs = async {
            let mut jobs = queue::jobs(cx).await?;
            let shown: std::collections::HashSet<_> = jobs.iter().map(full_id).collect();
            if let Some(busy) = entries.iter().find(|entry| entry.jobs.iter().any(|id| !shown.contains(id.as_str()))) {
                // Fails if the queue is hidden from this account, and not if that job has just ended.
                queue::on_nodes(cx, std::slice::from_ref(&busy.node.name)).await?;
            }
            jobs.retain(|job| job.state != JobState::Ended);
            Ok(jobs)
        };
        let jobs = jobs.await;
        let nodes: Vec<_> = entries.into_iter().map(|entry| entry.node).collect();
        let findings = nodes.iter().flat_map(|node| self.findings(node, &cx.settings.checks)).collect();
        Survey { nodes, findings, ..Survey::default() }.with_jobs(jobs, cx.settings)
    }

    async fn nodes(&self, cx: Context<'_>, names: &[String]) -> Result<Vec<Node>, Problem> {
        Ok(nodes::named(cx, names).await?.into_iter().map(|entry| entry.node).collect())
    }

    fn findings(&self, node: &Node, checks: &Checks) -> Vec<Finding> {
        nodes::findings(node, checks)
    }

    async fn jobs(&self, cx: Context<'_>, filter: JobFilter<'_>) -> Result<Vec<Job>, Problem> {
        match filter {
            JobFilter::OnNodes(names) => queue::on_nodes(cx, names).await,
            JobFilter::Ids(ids) => Ok(not_ended(queue::named(cx, ids).await?)),
        }
    }

    fn is_id_of(&self, typed: &str, job: &Job) -> bool {
        queue::names(&job.id).any(|name| name.eq_ignore_ascii_case(typed))
    }

    async fn job_records(&self, cx: Context<'_>, jobs: &[Job]) -> Result<Vec<JobRecord>, Problem> {
        let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
        Ok(queue::named(cx, &ids).await?.iter().map(queue::Entry::summary).collect())
    }

    async fn job_files(&self, cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
        claims::files(cx, jobs).await
    }

    async fn job_pids(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(JobId, u32)>, Problem> {
        node.unless_blind(Claim::live_pids(self.claims(cx, node, jobs).await?))
    }

    async fn claims(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(u32, Claim)>, Problem> {
        claims::claims(cx, node, jobs).await
    }

    fn stays_out(&self, node: &Node) -> bool {
        node.closed && !nodes::is_new(node)
    }

    /// qhold may stop a job that runs, so the tasks are picked by their state.
    fn hold_tasks(&self, array: &JobId, tasks: &[u64], _: &str) -> String {
        shell::line("on_tasks qhold QW", [queue::number(array), crate::cluster::array::range_list(tasks)])
    }

    fn release_tasks(&self, array: &JobId, tasks: &[u64]) -> String {
        shell::line("on_tasks qrls H", [queue::number(array), crate::cluster::array::range_list(tasks)])
    }

    fn drain(&self, node: &Node, reason: &str) -> Result<Commands, Problem> {
        if nodes::is_new(node) {
            let what = format!("{} shows as offline only until its pbs_mom first reports.", node.name);
            return Err(Problem::new(what, "Try again once it has reported."));
        }
        let note = &reason[..reason.floor_char_boundary(MAX_NOTE_BYTES)];
        Ok(Commands::on_head(
            shell::line("still_online", [&node.name]),
            shell::line("pbsnodes -o -N", [note, &node.name]),
        ))
    }

    /// Without the empty note, the old one would stay on a healthy node.
    fn resume(&self, node: &Node) -> Result<Commands, Problem> {
        if !node.closed {
            let what = format!("{} is {}, not offline, so there is nothing to resume.", node.name, node.flags);
            return Err(Problem::new(what, "Torque uses it again as soon as pbs_mom reports it healthy."));
        }
        Ok(Commands::on_head(same_note(node), shell::line("pbsnodes -c -N", ["", &node.name])))
    }

    fn change_job(&self, job: &Job, action: JobAction, _: &str) -> Result<Commands, Problem> {
        let tool = match action {
            JobAction::Cancel => "qdel",
            JobAction::Force => "qdel -p",
            JobAction::Requeue => "qrerun",
            JobAction::Hold if job.state.has_processes() => "hold_running",
            JobAction::Hold => "qhold -h s",
            JobAction::Suspend => "qsig -s suspend",
            JobAction::Continue => "qsig -s resume",
            JobAction::Release => "qrls -h uos",
        };
        let guard = match action {
            JobAction::Requeue | JobAction::Hold => {
                format!("{} && {}", same_job(job), shell::line("not_ending", [full_id(job)]))
            }
            _ => same_job(job),
        };
        Ok(Commands::on_head(guard, shell::line(tool, [full_id(job)])))
    }
}

fn not_ended(entries: Vec<queue::Entry>) -> Vec<Job> {
    entries.into_iter().map(|entry| entry.job).filter(|job| job.state != JobState::Ended).collect()
}

fn full_id(job: &Job) -> &str {
    job.local_id.as_deref().unwrap_or(job.id.as_str())
}

fn same_job(job: &Job) -> String {
    let [submitted, started] = job.stamps();
    shell::line("same_job", [full_id(job), &submitted, &started])
}

fn same_note(node: &Node) -> String {
    shell::line("same_note", [&node.name, &plain_note(node)])
}

/// As the guards compare it.
fn plain_note(node: &Node) -> String {
    nodes::note_and_error(node).0.lines().next().unwrap_or_default().replace(|c: char| !c.is_ascii_graphic(), "")
}

async fn ask(cx: Context<'_>, read: Read) -> Result<String, Problem> {
    text(cx.read(read.using(LIBRARY)).await)
}

/// Names a daemon that does not answer.
fn text(answer: Answer) -> Result<String, Problem> {
    answer.ended()?;
    let said = words::text(&answer.reply.stderr);
    let signs = [("trqauthd", "trqauthd"), ("cannot connect to server", "pbs_server"), ("cannot send request", "Maui")];
    if let Some((_, daemon)) = signs.iter().find(|(sign, _)| answer.reply.exit_status != Some(0) && said.contains(sign))
    {
        let what = format!("{daemon} does not answer ({}).", answer.reply.last_words());
        return Err(Problem::new(what, format!("Check that it runs on {}, and read its log.", answer.host)).unread());
    }
    answer.into_text()
}

#[cfg(test)]
fn recorded(name: &str) -> String {
    crate::cluster::damage::fixture(&format!("torque/{name}.txt"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn succeeds(script: &str) -> bool {
        std::process::Command::new("sh").args(["-c", script]).output().unwrap().status.success()
    }

    /// The simulator has no state E. By `req_rerunjob` in Torque's source, such a job would be queued again.
    #[test]
    fn a_job_that_has_begun_to_exit_is_not_requeued() {
        let record = recorded("suspended/02-qstat-shows-the-job");
        let job = queue::parse(&record, chrono_tz::Tz::UTC).unwrap().remove(0).job;
        for (state, passes) in [("R", true), ("S", true), ("E", false), ("C", false)] {
            let now = shell::quote(&record.replace("<job_state>S<", &format!("<job_state>{state}<")));
            for action in [JobAction::Requeue, JobAction::Hold] {
                let guard = Torque.change_job(&job, action, "").unwrap().guard;
                assert_eq!(succeeds(&format!("{LIBRARY}qstat() {{ printf %s {now}; }}; {guard}")), passes, "{state}");
            }
        }
    }

    #[test]
    fn a_spool_that_cannot_be_read_is_not_a_node_without_jobs() {
        let home = tempfile::tempdir().unwrap();
        let script = format!("{}PBS_HOME={}; job_marks", Torque.rebooting().library(), home.path().display());
        assert!(!succeeds(&script));
        std::fs::create_dir_all(home.path().join("mom_priv/jobs")).unwrap();
        assert!(succeeds(&script));
    }
}
