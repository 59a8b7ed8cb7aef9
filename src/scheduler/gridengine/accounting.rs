//! Ended jobs, from the file that `qacct` reads. sge_accounting(5) describes it.

use async_trait::async_trait;

use super::{GridEngine, ask, spool::Configuration};
use crate::{
    cluster::{
        Accounting, Context, Ending, History, JobAttempt, JobId, Log, NewlyEnded, Problem, Read, Time, Traces,
        pasted::pattern, shell, words,
    },
    node::files,
    scheduler::common::appended,
};

const ACCOUNTING: &str = include_str!("accounting.sh");

fn attempt(line: &str) -> Option<JobAttempt> {
    let fields = Vec::from_iter(line.split(':'));
    let [_, host, _, owner, name, number, _, _, _, started, ended, failed, status, ..] = fields[..] else {
        return None;
    };
    let [.., part, memory, _, _] = fields[..] else { return None };
    // Each slave task of a parallel job has a record too.
    if fields.len() < 45 || (fields.len() == 45 && part != "NONE") {
        return None;
    }
    let (failed, status): (u32, i32) = (failed.parse().ok()?, status.parse().ok()?);
    // Univa's releases count in milliseconds.
    let time = |text: &str| Time::from_timestamp(text.get(..text.len().min(10))?.parse().ok().filter(|at| *at > 0)?, 0);
    let limit = |pattern: &regex::Regex| Some(pattern.captures(fields[39])?.get(1)?.as_str());
    let task = Some(fields[35]).filter(|task| *task != "0").map(|task| format!(".{task}")).unwrap_or_default();
    let said =
        if failed == 0 { format!("exit status {status}") } else { format!("failed {failed}, exit status {status}") };
    let mut attempt = JobAttempt {
        nodes: vec![host.into()],
        started: time(started),
        ended: time(ended),
        memory_used_mb: words::parse_megabytes(memory),
        memory_asked_mb: limit(pattern!(r"\bh_(?:vmem|rss|data)=([^, ]+)")).and_then(words::parse_megabytes),
        limit_seconds: limit(pattern!(r"\bh_rt=([0-9]{1,9})\b")).and_then(|seconds| seconds.parse().ok()),
        file: format!("{name}.e{number}{task}"),
        ..JobAttempt::new(format!("{number}{task}").parse().ok()?, owner, Ending::of_status(status), said)
    };
    let is_overdue =
        attempt.ran_for().zip(attempt.limit_seconds).is_some_and(|(ran, limit)| ran.num_seconds() >= limit);
    attempt.ending = match failed {
        0 | 30 | 100 | 37 if is_overdue && status > 128 => Ending::TimeLimit,
        37 if attempt.memory_asked_mb.is_some() => Ending::OutOfMemory,
        37 => Ending::Policy,
        // qdel leaves no other mark.
        100 if status == 137 && attempt.memory_asked_mb.is_none_or(|asked| attempt.memory_used_mb < Some(asked)) => {
            Ending::Cancelled(None)
        }
        100 if status > 128 => Ending::Signal(status as u32 - 128),
        19 | 21 | 22 => Ending::NodeFailed,
        24 | 25 => Ending::Requeued,
        1..=11 | 26..=29 | 31..=36 | 38 => Ending::NotLaunched,
        _ => attempt.ending,
    };
    Some(attempt)
}

#[async_trait]
impl Accounting for GridEngine {
    async fn ended_after(&self, cx: Context<'_>, mark: Option<&str>) -> Result<NewlyEnded, Problem> {
        appended::ended_after(cx, ACCOUNTING, mark, attempt).await
    }

    async fn history(&self, cx: Context<'_>, id: &JobId) -> Result<History, Problem> {
        let number = id.as_str().split('.').next().unwrap_or_default();
        let text = ask(cx, Read::on_head(shell::line("records_of", [number])).using(ACCOUNTING).large()).await?;
        let attempts =
            Vec::from_iter(text.lines().filter_map(attempt).filter(|one| one.job.names().any(|name| name == *id)));
        let cut = Problem::new("Only the last 500 MB of the accounting were read.", "Use `qacct -j` for an older job.");
        Ok(History {
            unread: (attempts.is_empty() && text.ends_with("cut\n")).then_some(cut),
            attempts,
            logs: Vec::new(),
        })
    }

    /// The accounting does not say where a job wrote, so only the usual place is tried.
    async fn traces(&self, cx: Context<'_>, attempt: &JobAttempt) -> Traces {
        let mut traces = Traces { stderr: files::in_home(cx, attempt, &attempt.file).await, logs: Vec::new() };
        let (host, number) = (&attempt.nodes[0], attempt.job.as_str().split('.').next().unwrap_or_default());
        if let Ok(configuration) = Configuration::of(cx, host).await {
            let log = shell::line("tail -n 50000 --", [format!("{}/messages", configuration.spool(host))]);
            let lines = shell::line(" | grep -aF --", [format!("job {number}.")]) + " | tail -n 60";
            traces
                .logs
                .push(Log::of(format!("execd's log on {host}"), &cx.read(Read::on_node(host, log + &lines)).await));
        }
        traces
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    fn line(times: &str, failed: u32, status: u32, limits: &str) -> String {
        format!(
            "all.q:n1:g:kim:job:7:sge:0:90:{times}:{failed}:{status}:{}NONE:d:NONE:1:3:0:0:0:{limits}:0:NONE:157286400.0:0:0",
            "0:".repeat(18)
        )
    }

    #[test]
    fn a_limit_a_failed_prolog_and_a_plain_failure_are_told_apart() {
        for (line, wanted) in [
            (line("100:110", 0, 3, "NONE"), "failed (exit status 3)"),
            (line("0:0", 8, 0, "NONE"), "could not be started on its node"),
            (line("100:161", 37, 137, "-l h_rt=60,h_vmem=1G"), "was killed at its time limit of 1 min"),
            (line("100:110", 100, 137, "-l h_vmem=50M"), "was killed by a signal"),
            (line("100:110", 37, 137, "-l h_vmem=50M"), "it used about 150 MB, and had asked for 50 MB"),
        ] {
            let attempt = attempt(&line).unwrap();
            assert!(attempt.job.as_str() == "7.3" && attempt.clause().contains(wanted), "{attempt:?}");
        }
        damage::never_panics(&[line("100:161", 37, 137, "-l h_rt=60")], attempt);
    }
}
