//! `squeue`. Users choose job names and paths, so fields are separated by a random mark that they
//! cannot know. It travels in the environment, where `ps` does not show it.

use super::ask;
use crate::cluster::{
    Context, Job, JobEnd, JobFilter, JobId, JobRecord, JobState, Problem, Read, hostlist, shell, words,
};

const JOB_FIELDS: [&str; 11] = [
    "JobArrayID",
    "JobID",
    "UserName",
    "State",
    "NodeList",
    "NumCPUs",
    "SubmitTime",
    "StartTime",
    "EndTime",
    "Reason",
    "Name",
];
pub const RECORD_FIELDS: [&str; 12] = [
    "JobArrayID",
    "ArrayJobID",
    "ArrayTaskID",
    "BatchFlag",
    "BatchHost",
    "WorkDir",
    "StdOut",
    "StdErr",
    "Command",
    "Partition",
    "TimeLimit",
    "RestartCnt",
];
const ALL_JOBS_VISIBLE: &str = include_str!("visible.sh");
/// Beyond this, a list of ids would outgrow one argument, and the whole queue is cheaper.
const MAX_IDS: usize = 2000;

pub async fn jobs(cx: Context<'_>, filter: Option<JobFilter<'_>>) -> Result<Vec<Job>, Problem> {
    let command = match filter {
        // Without -r, waiting array tasks share a row: a million of them stay one line.
        None => "squeue -a -h".into(),
        Some(JobFilter::OnNodes(nodes)) => shell::line("squeue_on", [hostlist::fold_in_order(nodes)]) + " -a -h -r",
        Some(JobFilter::Ids(ids)) => by_ids(ids),
    };
    let rows = rows(cx, command, JOB_FIELDS).await?;
    let mut jobs = rows.into_iter().map(job).collect::<Result<Vec<_>, _>>()?;
    if let Some(JobFilter::Ids(ids)) = filter {
        crate::scheduler::keep_named(&mut jobs, ids)?;
    }
    jobs.retain(|job| job.state != JobState::Ended);
    Ok(jobs)
}

/// The controller keeps an ended job for `MinJobAge`, which is five minutes unless the site says otherwise.
pub async fn ends(cx: Context<'_>, ids: &[JobId]) -> Result<Vec<JobEnd>, Problem> {
    let rows = rows(cx, format!("{} -t all", by_ids(ids)), JOB_FIELDS).await?;
    let jobs = rows.into_iter().map(job).collect::<Result<Vec<_>, _>>()?;
    let ended = jobs.into_iter().filter(|job| job.state == JobState::Ended);
    Ok(ended.map(|job| JobEnd { with_its_node: job.flags == "NODE_FAIL", id: job.id }).collect())
}

pub fn by_ids(ids: &[JobId]) -> String {
    if ids.len() > MAX_IDS {
        return "squeue -a -h -r".into();
    }
    // Given a single id that it does not know, squeue fails as it does for other reasons. Given
    // two, it just prints nothing.
    let list: Vec<_> = ids.iter().cycle().take(ids.len().max(2)).map(JobId::as_str).collect();
    shell::line("squeue -a -h -r -j", [list.join(",")])
}

pub async fn rows<const N: usize>(
    cx: Context<'_>,
    command: String,
    fields: [&str; N],
) -> Result<Vec<[String; N]>, Problem> {
    let mark = format!("|{:012x}|", rand::random::<u64>() >> 16);
    let format = fields.map(|field| format!("{field}:0{mark}")).join(",");
    let size = if command.contains(" -j ") { Read::about_named_jobs } else { Read::large };
    let read = size(Read::on_head(command));
    let read = Read { command: format!("SQUEUE_FORMAT2=\"$fields\" {}", read.command), ..read };
    let text = ask(cx, read.using(&format!("{ALL_JOBS_VISIBLE}\nfields={}", shell::quote(&format)))).await?;
    split(&text, &mark).ok_or(Problem::unreadable("squeue", "a row is incomplete"))
}

fn split<const N: usize>(text: &str, mark: &str) -> Option<Vec<[String; N]>> {
    let mut fields: Vec<_> = text.split(mark).collect();
    let end = fields.pop()?;
    let (rows, rest) = fields.as_chunks::<N>();
    let row = |row: &[&str; N]| std::array::from_fn(|at| if at == 0 { row[0].trim() } else { row[at] }.to_owned());
    (rest.is_empty() && end.trim().is_empty()).then(|| rows.iter().map(row).collect())
}

pub fn state(flags: &str, reason: &str) -> JobState {
    match flags {
        "PENDING" if reason.contains("Held") || reason.contains("held") => JobState::Held,
        "PENDING" => JobState::Waiting,
        "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => JobState::Held,
        "SUSPENDED" | "STOPPED" => JobState::Suspended,
        "COMPLETING" | "STAGE_OUT" | "REQUEUED" => JobState::Ending,
        "COMPLETED" | "CANCELLED" | "FAILED" | "TIMEOUT" | "NODE_FAIL" | "PREEMPTED" | "OUT_OF_MEMORY" => {
            JobState::Ended
        }
        // A state that we do not know may well have processes.
        _ => JobState::Running,
    }
}

pub fn has_ended(flags: &str) -> bool {
    state(flags, "") == JobState::Ended
}

fn job(
    [id, number, owner, flags, nodes, cores, submitted, started, ends, reason, name]: [String; 11],
) -> Result<Job, Problem> {
    let unreadable = |why| Problem::unreadable("squeue", why);
    let state = state(&flags, &reason);
    // A row of waiting array tasks, such as 12_[3-9].
    let id = if id.contains('[') { &number } else { &id };
    let has_run = |text: &str| super::time(text).filter(|_| state.has_processes());
    Ok(Job {
        id: id.parse().map_err(unreadable)?,
        local_id: (*id != number).then(|| number.clone()),
        nodes: hostlist::expand(&nodes).map_err(unreadable)?,
        cores: cores.parse().unwrap_or(1),
        submitted: super::time(&submitted),
        started: has_run(&started),
        ends_by: has_run(&ends),
        hold: None,
        tie: None,
        foreign: false,
        is_stranded: false,
        reason: (reason != "None").then_some(reason),
        owner,
        grid_identity: None,
        name,
        state,
        flags,
    })
}

pub async fn records(cx: Context<'_>, jobs: &[Job]) -> Result<Vec<JobRecord>, Problem> {
    let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
    // Stored for people only: a job's name can imitate any line of it, so it is never parsed.
    let full = match ids.len() {
        ..=50 => shell::line("for job in", ids.iter().map(JobId::as_str)) + "; do scontrol -dd show job \"$job\"; done",
        _ => "scontrol -a show job".into(),
    };
    let (full, rows) = tokio::join!(ask(cx, Read::on_head(full).large()), rows(cx, by_ids(&ids), RECORD_FIELDS));
    full?;
    let jobs: std::collections::HashMap<_, _> = jobs.iter().map(|job| (job.id.as_str(), job)).collect();
    Ok(rows?.into_iter().filter_map(|row| Some(record(jobs.get(row[0].as_str())?, row))).collect())
}

pub fn is_set(value: &str) -> bool {
    !["", "(null)", "N/A", "n/a"].contains(&value)
}

fn record(job: &Job, [.., folder, _, _, command, partition, limit, restarts]: [String; 12]) -> JobRecord {
    let facts = [
        ("Command", command.as_str()),
        ("Working folder", &folder),
        ("Partition", &partition),
        ("Time limit", &limit),
        ("Restarts", &restarts),
        ("Waits for", job.reason.as_deref().unwrap_or_default()),
    ];
    let facts = facts
        .iter()
        .filter(|(_, value)| is_set(value))
        .map(|(name, value)| ((*name).into(), words::shorten(value, 300)));
    JobRecord { id: job.id.clone(), facts: facts.collect() }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::cluster::damage;

    const ROW: &str = "3_1@4@cms001@RUNNING@node[01-02]@8@1798209395@1798209396@NONE@None@a|b\n9|root@\n";

    pub fn the_job() -> Job {
        job(split(ROW, "@").unwrap().remove(0)).unwrap()
    }

    #[test]
    fn a_name_with_a_newline_stays_one_job() {
        assert_eq!(split::<11>(&ROW.repeat(2), "@").unwrap().len(), 2);
        let job = the_job();
        assert_eq!((job.name.as_str(), job.nodes.len(), job.ends_by), ("a|b\n9|root", 2, None));
        assert_eq!(job.identity(), "job 3_1 submitted 1798209395 started 1798209396");
    }

    #[test]
    fn part_of_a_row_or_other_text_is_not_an_empty_queue() {
        for length in 1..ROW.len() - 1 {
            assert_eq!(split::<11>(&ROW[..length], "@"), None);
        }
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[ROW], |text| split(text, "@").map(|rows| Vec::from_iter(rows.into_iter().map(job))));
    }
}
