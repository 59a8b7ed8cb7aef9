//! Why a job waits, for the queue and for pasted output alike.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LIBRARY, Slurm, tasks::row};
use crate::{
    cluster::{Context, Finding, Job, JobState, Log, Problem, Read, Severity, Time, View, kind, shell, words},
    scheduler::common::tasks::why::Explains,
};

const FAILED_LAUNCH: &str = "It failed to launch on some node, so Slurm has requeued and held it. It never starts until \
                             `scontrol release`. Find that node in slurmctld's log first";

/// The start of Slurm's reason, whether the job starts by itself in the end, and what it means.
const REASONS: [(&str, bool, &str); 22] = [
    ("Resources", true, "It is next in line, and waits for cores or memory to come free"),
    ("Priority", true, "Jobs with a higher priority are ahead of it"),
    ("DependencyNever", false, "It depends on a job that failed, so it will never start"),
    ("Dependency", true, "It waits for another job"),
    ("BeginTime", true, "Its earliest start has not come yet"),
    ("JobArrayTaskLimit", true, "Its array already runs as many tasks as it may"),
    ("JobHeldUser", false, "Its owner has held it, and it does not start until it is released"),
    ("JobHeldAdmin", false, "An admin has held it, and it does not start until it is released"),
    ("JobHoldMaxRequeue", false, "It was requeued too often, and does not start until it is released"),
    ("job requeued in held", false, "It was requeued and held, and does not start until it is released"),
    ("launch failed", false, FAILED_LAUNCH),
    (
        "user env retrieval",
        false,
        "Its owner's login environment could not be read on a node. It is held until `scontrol release`",
    ),
    (
        "BadConstraints",
        false,
        "No node fits what it asks for, so it will not start by itself. Correct that, then release it",
    ),
    ("Invalid", false, "Its account or QOS is not valid, so it will not start until that is corrected"),
    ("ReqNodeNotAvail", true, "A node that it needs is drained, down or reserved"),
    ("Nodes required for job", true, "The nodes that it needs are drained, down or kept for other partitions"),
    ("Reservation", true, "It waits for its reservation"),
    ("Partition", false, "Its partition is closed, or it asks for more than the partition allows"),
    ("QOSMaxWall", false, "It asks for more time than its QOS allows"),
    ("AssocMaxWall", false, "It asks for more time than its account allows"),
    ("QOS", true, "It has met a limit of its QOS"),
    ("Assoc", true, "It has met a limit of its account"),
];

/// `scontrol` prints underscores for spaces.
fn meaning(reason: &str) -> Option<(bool, &'static str)> {
    let reason = reason.replace('_', " ");
    REASONS.iter().find(|(start, ..)| reason.starts_with(start)).map(|(_, starts, meaning)| (*starts, *meaning))
}

/// A hold that nobody has asked for.
pub fn failed_launch(job: &Job) -> Option<Finding> {
    let reason = job.reason.as_deref().filter(|_| job.state == JobState::Held)?.replace('_', " ");
    (reason.starts_with("launch failed") || reason.starts_with("user env retrieval")).then(|| {
        let symptom = format!("held by Slurm: {}", words::shorten(&reason, 80));
        Finding::new(kind::HELD_JOBS, &symptom, &symptom).of_job(&job.id)
    })
}

/// For pasted output: a job that will not start by itself, and what to do.
pub fn never_starts(job: &Job) -> Option<(Finding, String)> {
    let reason = job.reason.as_deref().filter(|_| !job.state.has_processes())?;
    let (_, why) = meaning(reason).filter(|(starts, _)| !starts)?;
    let symptom = format!("will not start unaided: {}", words::shorten(reason, 80));
    let finding = Finding { severity: Severity::Low, ..Finding::new(kind::JOB, &symptom, &symptom).of_job(&job.id) };
    Some((failed_launch(job).unwrap_or(finding), format!("{why}.")))
}

pub fn explain(reason: Option<&str>) -> String {
    let reason = words::shorten(reason.unwrap_or("none yet"), 300);
    meaning(&reason).map_or(format!("Slurm's reason: {reason}."), |(_, meaning)| format!("{meaning} ({reason})."))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    reason: Option<String>,
    expected_start: Option<Time>,
}

#[async_trait]
impl Explains for Slurm {
    type Wait = Wait;

    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Wait, Vec<Log>), Problem> {
        let start = row(cx, &job.id, ["StartTime"]).await?.and_then(|[start]| super::time(&start));
        // Slurm keeps an estimate from before a hold.
        let may_start = job.state != JobState::Held && job.reason.as_deref().and_then(meaning).is_none_or(|own| own.0);
        let record = cx.read(Read::on_head(shell::line("scontrol show job", [job.id.as_str()]))).await;
        let mut logs = vec![Log::of("Its record", &record)];
        if failed_launch(job).is_some() {
            let log = Read::on_head(shell::line("controller_log", [job.id.as_str()])).using(LIBRARY);
            logs.push(Log::of("slurmctld's log", &cx.read(log).await));
        }
        Ok((Wait { reason: job.reason.clone(), expected_start: start.filter(|_| may_start) }, logs))
    }

    fn describe_wait(wait: &Wait, view: View<'_>) -> String {
        let why = explain(wait.reason.as_deref());
        match wait.expected_start.filter(|start| *start >= view.at) {
            Some(start) => format!("{why} Slurm expects it to start at {}.", view.settings.time(Some(start))),
            None => why,
        }
    }
}
