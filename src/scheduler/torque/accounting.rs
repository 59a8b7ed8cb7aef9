//! Ended jobs, from the server's accounting files, `tracejob` and the logs.

use async_trait::async_trait;

use super::{LIBRARY, Torque, queue};
use crate::{
    cluster::{
        Accounting, Context, Ending, History, JobAttempt, JobId, Log, NewlyEnded, Problem, Read, Time, Traces, shell,
        words,
    },
    node::files,
    scheduler::common::appended,
};

const TRACE_DAYS: u32 = 30;

/// A job's name comes before all of these, and could imitate them.
fn last_value<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    record.split_whitespace().rev().find_map(|word| word.strip_prefix(name))
}

/// From an accounting record or a trace. Maui's log says "completed" whatever the status, so it is not heeded.
fn attempt(id: JobId, text: &str) -> Option<JobAttempt> {
    let value = |name| last_value(text, name);
    let time = |name| Time::from_timestamp(value(name)?.parse().ok()?, 0);
    let clock = |name| value(name).and_then(words::parse_clock);
    let status = value("Exit_status=").and_then(|status| status.parse::<i32>().ok());
    let said = status.map_or("no exit status".into(), |status| format!("exit status {status}"));
    let deleted = text.lines().find_map(|line| Some(line.split_once("Job deleted at request of ")?.1));
    // Maui enforces a walltime by deleting the job.
    let is_overdue = clock("resources_used.walltime=")
        .zip(clock("Resource_List.walltime="))
        .is_some_and(|(used, limit)| used >= limit);
    let (ending, said) = match (deleted, status) {
        (Some(_), _) | (_, Some(265 | 271)) if is_overdue => (Ending::TimeLimit, said),
        (Some(by), _) => (Ending::Cancelled(Some(words::shorten(by, 80))), said),
        _ if text.contains("without checking MOM") => {
            (Ending::Cancelled(None), "purged, so its processes may live on".into())
        }
        (_, Some(265 | 271)) => (Ending::Cancelled(None), said),
        (_, Some(status @ 257..)) => (Ending::Signal(status as u32 - 256), said),
        (_, Some(-10)) => (Ending::OutOfMemory, said),
        (_, Some(-12 | -11)) => (Ending::TimeLimit, said),
        (_, Some(-6..=-4)) => (Ending::NodeFailed, said),
        (_, Some(..0)) => (Ending::NotLaunched, said),
        (_, status) => (Ending::of_status(status?), said),
    };
    let hosts =
        value("exec_host=").unwrap_or_default().split('+').filter_map(|part| Some(part.split_once('/')?.0.to_owned()));
    let owner = value("owner=").and_then(|owner| owner.split('@').next()).unwrap_or_default();
    let number = id.as_str().split('.').next().unwrap_or_default();
    Some(JobAttempt {
        nodes: indexmap::IndexSet::<_>::from_iter(hosts).into_iter().collect(),
        started: time("start="),
        ended: time("end="),
        memory_used_mb: value("resources_used.mem=").and_then(words::parse_megabytes),
        memory_asked_mb: value("Resource_List.mem=").and_then(words::parse_megabytes),
        limit_seconds: clock("Resource_List.walltime=")
            .map(|limit| limit.num_seconds())
            .filter(|_| status != Some(-12)),
        file: match (value("jobname=").unwrap_or_default(), number.split_once('-')) {
            (name, Some((_, task))) => format!("{}.e{number}", name.trim_end_matches(&format!("-{task}"))),
            (name, None) => format!("{name}.e{number}"),
        },
        ..JobAttempt::new(id.clone(), owner, ending, said)
    })
}

fn record(line: &str) -> Option<JobAttempt> {
    let [_, "E", id, values] = Vec::from_iter(line.splitn(4, ';'))[..] else { return None };
    attempt(queue::own_id(id).ok()?, values)
}

/// The jobs of a node that lost power end with status 0.
fn witness(attempt: &mut JobAttempt, mom_log: Option<&str>) {
    match mom_log.filter(|log| !log.trim().is_empty()) {
        _ if attempt.ending != Ending::Completed => {}
        Some(log) if log.contains("found exited session") => {
            attempt.ending = Ending::NodeFailed;
            attempt.state += ", but pbs_mom later found its processes gone";
        }
        Some(_) => {}
        None => attempt.ending = Ending::Unwitnessed,
    }
}

/// tracejob prints each task of an array apart.
fn traced(id: &JobId, trace: &str) -> Vec<JobAttempt> {
    let server = id.as_str().find('.').map_or("", |at| &id.as_str()[at..]);
    let of_job = |part: &str| {
        let own = queue::own_id(part.lines().next()?.trim().split('.').next()?).ok()?;
        let own = format!("{own}{server}").parse::<JobId>().ok().filter(|own| own.names().any(|name| name == *id))?;
        let last = attempt(own.clone(), part);
        let owner = last.as_ref().map_or("", |last| &last.owner);
        let reruns = part.matches("Job Rerun").map(|_| JobAttempt::new(own.clone(), owner, Ending::Requeued, "rerun"));
        Some(Vec::from_iter(reruns.chain(last.clone())))
    };
    format!("\n{trace}").split("\nJob: ").skip(1).filter_map(of_job).flatten().collect()
}

#[async_trait]
impl Accounting for Torque {
    async fn ended_after(&self, cx: Context<'_>, mark: Option<&str>) -> Result<NewlyEnded, Problem> {
        appended::ended_after(cx, LIBRARY, mark, record).await
    }

    async fn history(&self, cx: Context<'_>, id: &JobId) -> Result<History, Problem> {
        let (number, read) = (queue::number(id), |read: Read| cx.read(read.using(LIBRARY)));
        let (trace, maui) = tokio::join!(
            read(Read::on_head(shell::line("trace", [&TRACE_DAYS.to_string(), &number])).large()),
            read(Read::on_head(shell::line("maui_log", [&number])))
        );
        let mut attempts = traced(id, &trace.text()?);
        let mut logs = vec![Log::of("tracejob", &trace), Log::of("Maui's log", &maui)];
        if let Some(last) = attempts.last_mut().filter(|last| last.job == *id && !last.nodes.is_empty()) {
            let answer = read(Read::on_node(&last.nodes[0], shell::line("mom_log", [&number]))).await;
            witness(last, answer.text().ok().as_deref());
            logs.push(Log::of(format!("pbs_mom's log on {}", last.nodes[0]), &answer));
        }
        Ok(History { attempts, logs, unread: None })
    }

    /// The accounting does not say where a job wrote, so only the usual place is tried.
    async fn traces(&self, cx: Context<'_>, attempt: &JobAttempt) -> Traces {
        Traces { stderr: files::in_home(cx, attempt, &attempt.file).await, logs: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::damage;

    #[test]
    fn status_0_after_a_power_cut_is_not_success() {
        let said = |text: &str, log: Option<&str>| {
            let mut attempt = attempt("1".parse().unwrap(), text).unwrap();
            witness(&mut attempt, log);
            attempt.clause()
        };
        let (cut, walltime) = (recorded("power-cut/08-tracejob"), recorded("inspect/24-tracejob-walltime"));
        assert_eq!(said(&recorded("inspect/23-tracejob-exit-3"), None), "failed (exit status 3)");
        assert_eq!(said(&walltime, None), "was killed at its time limit of 5 s (exit status -11)");
        assert!(said(&cut, Some(&recorded("power-cut/09-mom-log"))).starts_with("was lost when its node failed"));
        assert!(said(&cut, None).contains("looks the same") && said(&cut, Some("")).contains("looks the same"));
        assert_eq!(said(&cut, Some("job was terminated")), "ended normally (exit status 0)");
        assert!(said(&recorded("nodes/15-job-after-delete"), None).contains("purged"));
        let by_maui = walltime.replace("=-11", "=271") + "Job deleted at request of root@master";
        assert!(said(&by_maui, None).starts_with("was killed at its time limit"));
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["inspect/24-tracejob-walltime", "power-cut/08-tracejob"].map(recorded), |text| {
            (attempt("1".parse().unwrap(), text), traced(&"1".parse().unwrap(), text))
        });
    }
}
