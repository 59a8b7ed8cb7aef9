//! Why a job waits, from `checkjob`, and why it ended, from `tracejob` and the logs.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LIBRARY, Torque, queue};
use crate::{
    cluster::{Context, Job, JobId, JobState, Problem, Read, View, shell, words},
    scheduler::common::tasks::why::{Explains, Log},
};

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

/// The texts are Maui's own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    HeldInTorque,
    UnknownToMaui,
    Deferred(String),
    HeldByMaui(String),
    /// How many nodes were rejected for each reason.
    Rejected {
        nodes: Vec<(String, usize)>,
        starts_in: Option<String>,
    },
    Other(Option<String>),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum End {
    Deleted {
        by: String,
        at_walltime: bool,
    },
    Purged,
    /// With status 0, but pbs_mom later found its processes gone.
    Lost,
    /// With status 0, and pbs_mom's log is missing.
    Unwitnessed,
    Exited(i32),
}

#[async_trait]
impl Explains for Torque {
    type Wait = Wait;
    type End = End;

    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Wait, Vec<Log>), Problem> {
        if job.state == JobState::Held {
            return Ok((Wait::HeldInTorque, Vec::new()));
        }
        let answer = cx.read(Read::on_head(shell::line("checkjob", [queue::number(&job.id)]))).await;
        if answer.reply.last_words().contains("cannot locate job") {
            return Ok((Wait::UnknownToMaui, Vec::new()));
        }
        let log = Log::of("checkjob", &answer);
        Ok((waiting(&super::text(answer)?), vec![log]))
    }

    async fn why_ended(cx: Context<'_>, id: &JobId) -> Result<(Option<End>, Vec<Log>), Problem> {
        trace(cx, id).await
    }

    fn describe_wait(wait: &Wait, _: View<'_>) -> String {
        wait.describe()
    }

    fn describe_end(id: &JobId, end: Option<&End>) -> String {
        match end {
            Some(end) => format!("Job {id} {}.", end.describe()),
            None => format!("The server's logs of the last {TRACE_DAYS} days show no end of job {id}."),
        }
    }
}

fn waiting(text: &str) -> Wait {
    let after = |start: &str| text.lines().find_map(|line| Some(words::shorten(line.strip_prefix(start)?, 300)));
    if let Some(wait) = after("job is deferred.  Reason:").map(Wait::Deferred).or(after("Holds:").map(Wait::HeldByMaui))
    {
        return wait;
    }
    let Some(rejections) = after("Rejection Reasons:") else {
        let starts = ["cannot select job", "job cannot run", "job can run"];
        return Wait::Other(starts.iter().find_map(|start| Some(format!("{start} {}", after(start)?))));
    };
    let counted = rejections.split(['[', ']']).filter_map(|part| part.split_once(':'));
    let start =
        after("Reservation '").and_then(|rest| Some(rest.split_once('(')?.1.split_once("->")?.0.trim().to_owned()));
    Wait::Rejected {
        nodes: counted.map(|(name, count)| (name.trim().into(), count.trim().parse().unwrap_or_default())).collect(),
        starts_in: start.filter(|start| start != "INFINITY"),
    }
}

impl Wait {
    fn describe(&self) -> String {
        match self {
            Self::HeldInTorque => "It is held in Torque, by its owner, by an admin, or until another job ends.".into(),
            Self::UnknownToMaui => "Maui has not seen it yet. It learns of new jobs when it next polls Torque.".into(),
            Self::Deferred(reason) => {
                let why = match reason.split(' ').next() {
                    Some("NoResources") => {
                        "no node could ever run it, perhaps because the one that it names was offline"
                    }
                    _ => reason,
                };
                format!("Maui has deferred it: {why}. It stays so for a while, or until `releasehold -a`.")
            }
            Self::HeldByMaui(holds) => format!("Maui holds it: {holds}."),
            Self::Rejected { nodes, starts_in } => {
                let counted = nodes.iter().map(|(name, count)| {
                    let meaning =
                        REJECTIONS.iter().find(|(own, _)| own == name).map_or(&**name, |(_, meaning)| meaning);
                    format!("{} {meaning}", words::count(*count, "node"))
                });
                let outlook = match starts_in {
                    Some(start) => format!("Maui plans to start it in {start}."),
                    None => "Maui plans no start for it.".into(),
                };
                format!("No node can take it now: {}. {outlook}", counted.collect::<Vec<_>>().join("; "))
            }
            Self::Other(Some(verdict)) => format!("Maui says: {verdict}."),
            Self::Other(None) => "Maui gives no reason.".into(),
        }
    }
}

async fn trace(cx: Context<'_>, id: &JobId) -> Result<(Option<End>, Vec<Log>), Problem> {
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
    let mut logs = vec![Log::of("tracejob", &trace), Log::of("Maui's log", &maui)];
    let mut mom_log = None;
    if let Some(node) = last_value(&text, "exec_host=").and_then(|hosts| hosts.split('/').next()) {
        let answer = read(Read::on_node(node, shell::line("mom_log", [&number]))).await;
        mom_log = answer.text().ok();
        logs.push(Log::of(format!("pbs_mom's log on {node}"), &answer));
    }
    Ok((ending(&text, mom_log.as_deref()), logs))
}

fn last_value<'a>(trace: &'a str, name: &str) -> Option<&'a str> {
    trace.split_whitespace().rev().find_map(|word| word.strip_prefix(name))
}

/// Maui's log says "completed" whatever the status, so the verdict comes from Torque's.
fn ending(trace: &str, mom_log: Option<&str>) -> Option<End> {
    let deleted = trace.lines().find_map(|line| Some(line.split_once("Job deleted at request of ")?.1));
    if let Some(by) = deleted {
        // Maui enforces a walltime by deleting the job.
        let time = |name| last_value(trace, name).and_then(words::parse_clock);
        let at_walltime = time("resources_used.walltime=")
            .zip(time("Resource_List.walltime="))
            .is_some_and(|(used, limit)| used >= limit);
        return Some(End::Deleted { by: words::shorten(by, 80), at_walltime });
    }
    if trace.contains("without checking MOM") {
        return Some(End::Purged);
    }
    Some(match last_value(trace, "Exit_status=")?.parse().ok()? {
        0 if mom_log.is_some_and(|log| log.contains("found exited session")) => End::Lost,
        0 if mom_log.is_none_or(|log| log.trim().is_empty()) => End::Unwitnessed,
        status => End::Exited(status),
    })
}

impl End {
    fn describe(&self) -> String {
        let (how, status) = match *self {
            Self::Deleted { ref by, at_walltime } => {
                return format!(
                    "was deleted by {by}{}",
                    if at_walltime { ", having reached its walltime" } else { "" }
                );
            }
            Self::Purged => return "was purged from the server, and its processes may live on".into(),
            Self::Exited(status @ 257..) => {
                return format!("was killed by signal {} (exit status {status})", status - 256);
            }
            Self::Lost => {
                ("was probably lost when its node or pbs_mom went down: pbs_mom later found its processes gone", 0)
            }
            Self::Unwitnessed => ("ended, but without its node's log a power cut looks the same as success", 0),
            Self::Exited(0) => ("ended normally", 0),
            Self::Exited(status @ -10) => ("was killed for using more memory than it asked for", status),
            Self::Exited(status @ -11) => ("was killed at its walltime", status),
            Self::Exited(status @ -12) => ("was killed at its limit of CPU time", status),
            Self::Exited(status @ ..0) => ("could not be started or was aborted by pbs_mom", status),
            Self::Exited(status) => ("failed by itself", status),
        };
        format!("{how} (exit status {status})")
    }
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
            let said = waiting(&recorded(name)).describe();
            assert!(said.contains(wanted), "{said}");
        }
    }

    #[test]
    fn status_0_after_a_power_cut_is_not_success() {
        let said = |name, log: Option<&str>| ending(&recorded(name), log).unwrap().describe();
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
        assert_eq!(
            ending(&by_maui, None).unwrap().describe(),
            "was deleted by root@master, having reached its walltime"
        );
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["inspect/17-checkjob-idle", "offline/09-checkjob-deferred"].map(recorded), |text| {
            waiting(text).describe()
        });
        damage::never_panics(&["inspect/24-tracejob-walltime", "power-cut/08-tracejob"].map(recorded), |text| {
            ending(text, Some(text)).map(|end| end.describe())
        });
    }
}
