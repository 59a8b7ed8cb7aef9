//! Why a job waits, from `checkjob`, and why it ended, from `tracejob` and the logs.

use super::{LIBRARY, queue};
use crate::cluster::{Block, Context, Job, JobId, JobState, Outcome, Problem, Read, shell, words};

const TRACE_DAYS: u32 = 30;

/// Why Maui rejects a node.
const REJECTIONS: [(&str, &str); 8] = [
    ("Features", "without a property that it asks for"),
    ("State", "full, offline or down"),
    ("CPU", "with too few free cores or too little memory"),
    ("Memory", "with too little memory"),
    ("Swap", "with too little swap"),
    ("Class", "not serving its queue"),
    ("HostList", "not among those that it names"),
    ("ReserveTime", "reserved for others"),
];

pub async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<Outcome, Problem> {
    if job.state == JobState::Held {
        return Ok(Outcome::found("It is held in Torque, by its owner, by an admin, or until another job ends."));
    }
    let answer = cx.read(Read::on_head(shell::line("checkjob", [queue::number(&job.id)]))).await;
    if answer.reply.last_words().contains("cannot locate job") {
        return Ok(Outcome::found("Maui has not seen it yet. It learns of new jobs when it next polls Torque."));
    }
    let (evidence, summary) = (answer.evidence, waiting(&super::text(answer)?));
    Ok(Outcome::found(summary).show(Block::Excerpt { title: "checkjob".into(), evidence }))
}

fn waiting(text: &str) -> String {
    let after = |start: &str| text.lines().find_map(|line| Some(words::shorten(line.strip_prefix(start)?, 300)));
    if let Some(reason) = after("job is deferred.  Reason:") {
        let why = match reason.split(' ').next() {
            Some("NoResources") => {
                "no node could ever run it, perhaps because the one that it names was offline".into()
            }
            _ => reason,
        };
        return format!("Maui has deferred it: {why}. It stays so for a while, or until `releasehold -a`.");
    }
    if let Some(holds) = after("Holds:") {
        return format!("Maui holds it: {holds}.");
    }
    let Some(rejections) = after("Rejection Reasons:") else {
        let verdict = ["cannot select job", "job cannot run", "job can run"]
            .iter()
            .find_map(|start| Some(format!("{start} {}", after(start)?)));
        return verdict.map_or("Maui gives no reason.".into(), |verdict| format!("Maui says: {verdict}."));
    };
    let counted = rejections.split(['[', ']']).filter_map(|part| part.split_once(':')).map(|(name, count)| {
        let meaning =
            REJECTIONS.iter().find(|(own, _)| *own == name.trim()).map_or(name.trim(), |(_, meaning)| meaning);
        format!("{} {meaning}", words::count(count.trim().parse().unwrap_or_default(), "node"))
    });
    let start =
        after("Reservation '").and_then(|rest| Some(rest.split_once('(')?.1.split_once("->")?.0.trim().to_owned()));
    let outlook = match start.filter(|start| start != "INFINITY") {
        Some(start) => format!("Maui plans to start it in {start}."),
        None => "Maui plans no start for it.".into(),
    };
    format!("No node can take it now: {}. {outlook}", counted.collect::<Vec<_>>().join("; "))
}

pub async fn why_ended(cx: Context<'_>, id: &JobId) -> Result<Outcome, Problem> {
    let number = queue::number(id);
    let read = |read: Read| cx.read(read.using(LIBRARY));
    let (trace, maui) = tokio::join!(
        read(Read::on_head(shell::line("trace", [&TRACE_DAYS.to_string(), &number]))),
        read(Read::on_head(shell::line("maui_log", [&number])))
    );
    let text = trace.text()?;
    // tracejob matches the beginning of an id.
    if !number.contains('[') && text.lines().any(|line| line.starts_with("Job: ") && line.contains('[')) {
        return Err(Problem::new(
            format!("{id} is a job array."),
            format!("Name one of its tasks, such as {number}-1."),
        ));
    }
    let mut logs = vec![("tracejob".to_owned(), trace), ("Maui's log".into(), maui)];
    let mut mom_log = None;
    if let Some(node) = last_value(&text, "exec_host=").and_then(|hosts| hosts.split('/').next()) {
        let answer = read(Read::on_node(node, shell::line("mom_log", [&number]))).await;
        mom_log = answer.text().ok();
        logs.push((format!("pbs_mom's log on {node}"), answer));
    }
    let mut outcome = match ending(&text, mom_log.as_deref()) {
        Some(how) => Outcome::found(format!("Job {id} {how}.")),
        None => Outcome::none(format!("The server's logs of the last {TRACE_DAYS} days show no end of job {id}.")),
    };
    outcome.blocks.extend(logs.into_iter().map(|(title, answer)| match answer.text() {
        Ok(_) => Block::Excerpt { title, evidence: answer.evidence },
        Err(problem) => Block::Problem(problem),
    }));
    Ok(outcome)
}

fn last_value<'a>(trace: &'a str, name: &str) -> Option<&'a str> {
    trace.split_whitespace().rev().find_map(|word| word.strip_prefix(name))
}

/// Maui's log says "completed" whatever the status, so the verdict comes from Torque's.
fn ending(trace: &str, mom_log: Option<&str>) -> Option<String> {
    let deleted = trace.lines().find_map(|line| Some(line.split_once("Job deleted at request of ")?.1));
    if let Some(by) = deleted {
        // Maui enforces a walltime by deleting the job.
        let time = |name| last_value(trace, name).and_then(words::parse_clock);
        let overran = time("resources_used.walltime=")
            .zip(time("Resource_List.walltime="))
            .is_some_and(|(used, limit)| used >= limit);
        let why = if overran { ", having reached its walltime" } else { "" };
        return Some(format!("was deleted by {}{why}", words::shorten(by, 80)));
    }
    if trace.contains("without checking MOM") {
        return Some("was purged from the server, and its processes may live on".into());
    }
    let status: i32 = last_value(trace, "Exit_status=")?.parse().ok()?;
    let how = match status {
        0 if mom_log.is_some_and(|log| log.contains("found exited session")) => {
            "was probably lost when its node or pbs_mom went down: pbs_mom later found its processes gone".into()
        }
        0 if mom_log.is_none_or(|log| log.trim().is_empty()) => {
            "ended, but without its node's log a power cut looks the same as success".into()
        }
        0 => "ended normally".into(),
        -10 => "was killed for using more memory than it asked for".into(),
        -11 => "was killed at its walltime".into(),
        -12 => "was killed at its limit of CPU time".into(),
        ..0 => "could not be started or was aborted by pbs_mom".into(),
        257.. => format!("was killed by signal {}", status - 256),
        _ => "failed by itself".into(),
    };
    Some(format!("{how} (exit status {status})"))
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::damage;

    #[test]
    fn each_recorded_wait_is_explained() {
        for (name, wanted) in [
            (
                "inspect/17-checkjob-idle",
                "2 nodes without a property that it asks for; 1 node full, offline or down. Maui plans to start it in 11:59:27.",
            ),
            ("inspect/18-checkjob-idle-never-fits", "too little memory. Maui plans no start"),
            ("offline/09-checkjob-deferred", "deferred it: no node could ever run it"),
            ("safe-reboot/14-checkjob-first", "cannot create tmpdir"),
            (
                "reservations/21-only-effective-group-runs",
                "1 node reserved for others; 3 nodes not among those that it names. Maui plans no",
            ),
        ] {
            assert!(waiting(&recorded(name)).contains(wanted), "{}", waiting(&recorded(name)));
        }
    }

    #[test]
    fn status_0_after_a_power_cut_is_not_success() {
        let said = |name, log: Option<&str>| ending(&recorded(name), log).unwrap_or_default();
        assert_eq!(said("inspect/23-tracejob-exit-3", None), "failed by itself (exit status 3)");
        assert_eq!(said("inspect/24-tracejob-walltime", None), "was killed at its walltime (exit status -11)");
        assert!(
            said("power-cut/08-tracejob", Some(&recorded("power-cut/09-mom-log"))).starts_with("was probably lost")
        );
        assert!(said("power-cut/08-tracejob", None).contains("looks the same"));
        assert!(said("power-cut/08-tracejob", Some("")).contains("looks the same"));
        assert_eq!(said("power-cut/08-tracejob", Some("job was terminated")), "ended normally (exit status 0)");
        assert!(said("nodes/15-job-after-delete", None).starts_with("was purged"));
        let by_maui = recorded("inspect/24-tracejob-walltime") + "Job deleted at request of root@master";
        assert_eq!(ending(&by_maui, None).unwrap(), "was deleted by root@master, having reached its walltime");
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["inspect/17-checkjob-idle", "offline/09-checkjob-deferred"].map(recorded), waiting);
        damage::never_panics(&["inspect/24-tracejob-walltime", "power-cut/08-tracejob"].map(recorded), |text| {
            ending(text, Some(text))
        });
    }
}
