//! A job's processes and files on its node.

use std::collections::HashMap;

use super::{
    ask,
    queue::{self, Entry},
};
use crate::{
    cluster::{Claim, Context, Job, JobFiles, Problem, Process, Read, Snapshot, UserPath, in_parallel},
    node::processes::job_variables,
};

async fn entries(cx: Context<'_>, jobs: &[Job]) -> Result<Vec<Entry>, Problem> {
    let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
    if ids.is_empty() { Ok(Vec::new()) } else { queue::named(cx, &ids).await }
}

fn session(entry: &Entry) -> Option<u32> {
    entry.record.get("session_id").parse().ok().filter(|id| *id > 1)
}

pub async fn claims(cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(u32, Claim)>, Problem> {
    let (entries, named) = tokio::join!(entries(cx, jobs), job_variables(cx, &node.node, "PBS_JOBID"));
    // Without the variables, nothing is called a leftover.
    Ok(judge(node, &entries?, &named.unwrap_or_default(), cx.settings.checks.first_user_uid))
}

/// `named` is each process's `PBS_JOBID`. Users control that, so it counts only for their own jobs.
fn judge(node: &Snapshot, entries: &[Entry], named: &HashMap<u32, String>, first_user_uid: u32) -> Vec<(u32, Claim)> {
    let owns = |entry: &Entry, process: &Process| {
        let (job, id) = (&entry.job, entry.record.get("Job_Id"));
        // The session is that of the job's first node, and pids are reused.
        let in_session = job.nodes.first() == Some(&node.node) && session(entry) == Some(process.session);
        process.cgroups.iter().any(|path| path.contains("torque") && path.split('/').any(|part| part == id))
            || (process.user == job.owner && (in_session || named.get(&process.pid).is_some_and(|own| own == id)))
    };
    let pids = entries.iter().flat_map(|entry| {
        let owned = node.processes.iter().filter(move |process| owns(entry, process));
        owned.map(|process| (entry.job.id.clone(), process.pid))
    });
    let mut claims: HashMap<_, _> = node.live(pids.collect()).into_iter().collect();
    for process in node.processes.iter().filter(|process| process.uid >= first_user_uid) {
        let may_be_live = node.no_commands.is_some() || entries.iter().any(|entry| entry.job.owner == process.user);
        if let Some(id) = named.get(&process.pid).filter(|_| !may_be_live) {
            let grounds = format!("Its environment names job {id}, and its owner has no job here any more");
            claims.entry(process.pid).or_insert(Claim::Leftover(grounds));
        }
    }
    claims.into_iter().collect()
}

pub async fn files(cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
    let entries = &entries(cx, jobs).await;
    let files = jobs.iter().map(|job| async move {
        let entry = entries.as_ref().map_err(Clone::clone)?.iter().find(|entry| entry.job.id == job.id);
        let lacking = || Problem::unreadable("qstat", format!("it names no session for job {}", job.id));
        let (leader, node) = entry.and_then(session).zip(job.nodes.first()).ok_or_else(lacking)?;
        let paths = ask(cx, Read::on_node(node, format!("output_files {leader}"))).await?;
        let outputs = ["stdout", "stderr"].into_iter().zip(paths.lines()).filter(|(_, path)| path.starts_with('/'));
        let mut outputs: Vec<_> =
            outputs.map(|(label, path)| (label, UserPath::on_node(node, &job.owner, path))).collect();
        outputs.dedup_by(|a, b| a.1 == b.1);
        Ok(JobFiles { outputs, sandbox: None })
    });
    in_parallel(files).await
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};

    #[test]
    fn a_session_counts_only_on_the_first_node_and_a_variable_only_for_the_owner() {
        let entries = queue::parse(&recorded("inspect/13-qstat-f-x"), chrono_tz::Tz::UTC).unwrap();
        let rows = [(29, 29, "alice"), (40, 29, "bob"), (41, 41, "alice"), (42, 42, "alice"), (43, 43, "carol")];
        let process = |(pid, session, user): (u32, u32, &str)| Process {
            pid,
            session,
            uid: 2000,
            user: user.into(),
            ..Process::default()
        };
        let named = HashMap::from(
            [(41, "4711.master"), (42, "4000.master"), (43, "4711.master")].map(|(pid, id)| (pid, id.into())),
        );
        let classes = |name: &str| {
            let node = Snapshot { node: name.into(), processes: rows.map(process).into(), ..Snapshot::default() };
            let claims = HashMap::<_, _>::from_iter(judge(&node, &entries[..1], &named, 1000));
            rows.map(|(pid, ..)| match claims.get(&pid) {
                Some(Claim::Live(..)) => "live",
                Some(_) => "leftover",
                None => "-",
            })
        };
        assert_eq!(classes("node001"), ["live", "-", "live", "-", "leftover"]);
        assert_eq!(classes("node002"), ["-", "-", "live", "-", "leftover"]);
    }
}
