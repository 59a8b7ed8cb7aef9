//! Ended jobs, from `sacct`, or from the controller's short memory where there is no accounting.

use std::ops::Range;

use async_trait::async_trait;
use chrono::TimeDelta;

use super::{LIBRARY, Slurm, ask, daemon, output, queue, tasks::length, time};
use crate::{
    cluster::{
        Accounting, Context, Ending, History, JobAttempt, JobId, Log, NewlyEnded, Problem, Read, Time, Traces,
        hostlist, pasted::pattern, shell, words,
    },
    node::files,
};

const ACCOUNTING: &str = include_str!("accounting.sh");
const NO_ACCOUNTING: i32 = 3;
/// A job that is requeued this soon never ran: its prolog or its launch has failed.
const AT_ONCE: TimeDelta = TimeDelta::seconds(10);
/// Slurm records a batch script that could not be started as if this signal had ended it.
const LAUNCH_FAILURE: u32 = 53;

/// `None` while it has not ended. `exit` is `STATUS:SIGNAL`, or as wait(2) gives it.
pub fn ending(state: &str, exit: &str) -> Option<(Ending, String)> {
    let (status, signal) = match exit.split_once(':') {
        Some((status, signal)) => (status.parse().unwrap_or(0), signal.parse().unwrap_or(0)),
        None => exit.parse::<u32>().map_or((0, 0), |both| ((both >> 8 & 255) as i32, both & 127)),
    };
    let word = state.split([' ', '+']).next()?;
    let ending = match word {
        "COMPLETED" => Ending::Completed,
        "COMPLETING" if signal == 0 && status != 0 => Ending::Exited(status),
        "FAILED" | "COMPLETING" if signal == LAUNCH_FAILURE => Ending::NotLaunched,
        "FAILED" if signal != 0 => Ending::Signal(signal),
        "FAILED" => Ending::Exited(status),
        "BOOT_FAIL" => Ending::NotLaunched,
        "TIMEOUT" | "DEADLINE" => Ending::TimeLimit,
        "CANCELLED" => Ending::Cancelled(state.split_once(" by ").map(|(_, uid)| format!("uid {uid}"))),
        "NODE_FAIL" => Ending::NodeFailed,
        "PREEMPTED" => Ending::Preempted,
        "REQUEUED" => Ending::Requeued,
        _ if word.starts_with("OUT_OF_ME") => Ending::OutOfMemory,
        _ => return None,
    };
    let said = match ending {
        Ending::Exited(_) | Ending::Completed if !exit.is_empty() => format!("{word}, exit status {status}"),
        Ending::Signal(_) => format!("{word}, signal {signal}"),
        _ => word.into(),
    };
    Some((ending, said))
}

fn attempt(row: &[&str]) -> Option<JobAttempt> {
    let [id, owner, state, exit, started, ended, nodes, more @ ..] = row else { return None };
    let (ending, said) = ending(state, exit)?;
    let get = |place: usize| more.get(place).copied().unwrap_or_default();
    // Up to 20.11, memory is marked as for each node or each core.
    let cores = if get(0).ends_with('c') { get(4).parse().unwrap_or(1) } else { 1 };
    let asked = words::parse_megabytes(get(0).trim_end_matches(['n', 'c'])).filter(|asked| *asked > 0);
    let mut attempt = JobAttempt {
        nodes: if nodes.contains(' ') { Vec::new() } else { hostlist::expand(nodes).unwrap_or_default() },
        started: time(started),
        ended: time(ended),
        memory_asked_mb: asked.map(|asked| asked.saturating_mul(cores)),
        limit_seconds: length(get(1)).map(|limit| limit.num_seconds()),
        // Tasks that were cancelled while they waited share a row.
        ..JobAttempt::new(id.split("_[").next()?.parse().ok()?, owner, ending, said)
    };
    let is_brief = attempt.ran_for().is_some_and(|ran| ran <= AT_ONCE);
    match &mut attempt.ending {
        Ending::Requeued if is_brief => attempt.ending = Ending::NotLaunched,
        Ending::Cancelled(Some(by)) if by == "uid 0" => *by = "root".into(),
        Ending::Cancelled(Some(by)) if by[4..] == *get(3) => *by = (*owner).into(),
        _ => {}
    }
    Some(attempt)
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split('|').map(str::trim).collect())
}

fn with_steps(text: &str) -> Vec<JobAttempt> {
    let rows = Vec::from_iter(rows(text));
    let one = |own: &[Vec<&str>]| {
        let mut attempt = attempt(&own[0])?;
        attempt.memory_used_mb = own.iter().filter_map(|step| words::parse_megabytes(step.get(9)?)).max();
        let has_run_out = own.iter().any(|step| step.get(2).is_some_and(|state| state.starts_with("OUT_OF_ME")));
        if has_run_out && attempt.ending.has_failed() == Some(true) {
            attempt.ending = Ending::OutOfMemory;
        }
        Some(attempt)
    };
    rows.chunk_by(|_, next| next[0].contains('.')).filter_map(one).collect()
}

/// Without accounting, only the log tells of an attempt before a requeue.
fn lost_with_nodes(log: &str, id: &JobId, owner: &str) -> Vec<JobAttempt> {
    let lost = pattern!(r"requeue job JobId=\S+ due to failure of node (\S+)");
    let attempt = || JobAttempt::new(id.clone(), owner, Ending::NodeFailed, "NODE_FAIL");
    lost.captures_iter(log).map(|found| JobAttempt { nodes: vec![found[1].into()], ..attempt() }).collect()
}

/// A job in its epilog has its end time, and not yet its state. One that is stuck there holds up the rest for a minute.
fn not_past_a_completing_job(text: &str, since: Time, until: Time) -> Time {
    let undecided = text.lines().filter(|line| line.contains("|COMPLETING|")).flat_map(rows);
    let undecided = undecided.filter(|row| attempt(row).is_none());
    let ends = undecided.filter_map(|row| time(row.get(5)?));
    ends.filter(|end| *end >= since && until - *end < TimeDelta::minutes(1)).fold(until, Time::min)
}

/// Only the lines' places are sorted, and each is parsed when its turn comes.
fn ended_within(text: String, span: Range<Time>) -> impl Iterator<Item = JobAttempt> {
    let (mut lines, mut start) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let end = line.split('|').nth(5).and_then(|end| time(end.trim())).filter(|end| span.contains(end));
        lines.extend(end.map(|end| (end.timestamp(), start)));
        start += line.len();
    }
    lines.sort_unstable();
    lines.into_iter().filter_map(move |(_, start)| attempt(&rows(&text[start..]).next()?))
}

fn read(command: String) -> Read {
    Read::on_head(command).using(ACCOUNTING).about_named_jobs()
}

#[async_trait]
impl Accounting for Slurm {
    async fn ended_after(&self, cx: Context<'_>, mark: Option<&str>) -> Result<NewlyEnded, Problem> {
        let text = ask(cx, read(shell::line("ended_jobs", mark)).large()).await?;
        let span = text.lines().next().and_then(|line| line.split_once(' '));
        let span = span.and_then(|(since, until)| time(since).zip(time(until)));
        let (since, until) = span.ok_or(Problem::unreadable("sacct", "it names no time"))?;
        let until = not_past_a_completing_job(&text, since, until);
        let attempts = Box::new(ended_within(text, since..until));
        Ok(NewlyEnded { attempts, mark: until.max(since).timestamp().to_string(), unread: None })
    }

    async fn history(&self, cx: Context<'_>, id: &JobId) -> Result<History, Problem> {
        let (accounted, remembered, log) = tokio::join!(
            cx.read(read(shell::line("attempts", [id.as_str()])).using(LIBRARY)),
            ask(cx, read(shell::line("remembered -t all -j", [format!("{id},{id}")]))),
            cx.read(Read::on_head(shell::line("controller_log", [id.as_str()])).using(LIBRARY)),
        );
        let (remembered, has_accounting) = (remembered?, accounted.reply.exit_status != Some(NO_ACCOUNTING));
        let (mut attempts, mut unread) = match accounted.text() {
            Ok(text) => (with_steps(&text), None),
            Err(problem) => {
                let owner = rows(&remembered).next().and_then(|row| row.get(1).copied()).unwrap_or_default();
                let launches = with_steps(&accounted.whole().ok().filter(|_| !has_accounting).unwrap_or_default());
                ([lost_with_nodes(&log.text().unwrap_or_default(), id, owner), launches].concat(), Some(problem))
            }
        };
        let known =
            std::collections::HashSet::<_>::from_iter(attempts.iter().map(|one| (one.job.clone(), one.started)));
        let ended = rows(&remembered).filter(|row| row.get(2).is_some_and(|state| queue::has_ended(state)));
        attempts.extend(
            ended.filter_map(|row| attempt(&row)).filter(|one| !known.contains(&(one.job.clone(), one.started))),
        );
        attempts.sort_by_key(|attempt| attempt.ended);
        if !has_accounting {
            let what = format!("Slurm has no record of job {id}. Without accounting, it soon forgets a job.");
            unread =
                (attempts.is_empty() && remembered.is_empty()).then(|| Problem::new(what, "Read slurmctld's log."));
        }
        Ok(History { attempts, logs: vec![Log::of("slurmctld's log", &log)], unread })
    }

    async fn traces(&self, cx: Context<'_>, attempt: &JobAttempt) -> Traces {
        let named = ask(cx, read(shell::line("named_files", [attempt.job.as_str()]))).await.unwrap_or_default();
        // A name with a line break in it gives more lines, and no file.
        let Ok(fields) = <[&str; 5]>::try_from(Vec::from_iter(named.lines())) else { return Traces::default() };
        let mut traces = Traces::default();
        traces.stderr.extend(output::stderr_of(attempt, fields).iter().flat_map(|path| files::left_by(attempt, path)));
        if let (Some(node), Ok(number)) = (attempt.nodes.first(), fields[0].parse::<u64>()) {
            let command = format!(
                "lines=$(slurmd_log 50000) && printf '%s\\n' \"$lines\" | grep -aE '(\\[|[Jj]ob |Id=){number}\\b' | tail -n 60"
            );
            let log = cx.read(daemon::read_on(node, &command)).await;
            traces.logs.push(Log::of(format!("slurmd's log on {node}"), &log));
        }
        traces
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    const SACCT: &str = "7|kim|NODE_FAIL|1:0|100|200|n[1-2]|50M|01:00:00||1204|2\n7.batch||CANCELLED||100|200|n1|||||2\n\
                         7|kim|FAILED|0:9|300|400|n3|25Mc|01:00:00||1204|2\n7.batch||OUT_OF_MEMORY|0:125|300|400|n3|||153600K||2\n\
                         8|kim|CANCELLED by 1204|0:0|None|500|None assigned|1G|UNLIMITED||1204|0\n9|kim|REQUEUED|0:0|500|501|n1|||||1\n";

    #[test]
    fn the_mark_waits_a_minute_for_a_job_that_is_in_its_epilog() {
        for (row, mark) in [
            ("7|kim|COMPLETING|0|900|990|n1", "990"),
            ("7|kim|COMPLETING|256|900|990|n1", "1000"),
            ("7|kim|COMPLETED|0|900|990|n1", "1000"),
            ("7|kim|COMPLETING|0|900|930|n1", "1000"),
        ] {
            let until = not_past_a_completing_job(row, time("920").unwrap(), time("1000").unwrap());
            assert_eq!(Some(until), time(mark), "{row}");
        }
    }

    #[test]
    fn each_attempt_takes_its_memory_from_its_own_steps() {
        assert_eq!(
            Vec::from_iter(with_steps(SACCT).iter().map(JobAttempt::clause)),
            [
                "was lost when its node failed (NODE_FAIL)",
                "was killed for using too much memory: it used about 150 MB, and had asked for 50 MB (FAILED, signal 9)",
                "was cancelled by kim (CANCELLED)",
                "could not be started on its node (REQUEUED)",
            ]
        );
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[SACCT], with_steps);
    }
}
