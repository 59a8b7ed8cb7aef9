//! Slurm's part in the admin tasks.

use async_trait::async_trait;
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LIBRARY, Slurm, commands::same_job, queue, reservations};
use crate::{
    cluster::{Commands, Context, Job, JobId, Problem, Read, Reservation, Tasks, Time, View, hostlist, shell, words},
    scheduler::common::tasks::why::{Explains, Log},
};

/// Each is matched against the start of Slurm's reason.
const REASONS: [(&str, &str); 12] = [
    ("Resources", "It is next in line, and waits for cores or memory to come free"),
    ("Priority", "Jobs with a higher priority are ahead of it"),
    ("DependencyNeverSatisfied", "It depends on a job that failed, so it will never start"),
    ("Dependency", "It waits for another job"),
    ("BeginTime", "Its earliest start has not come yet"),
    ("JobHeldUser", "Its owner has held it"),
    ("JobHeldAdmin", "An admin has held it"),
    ("ReqNodeNotAvail", "A node that it needs is drained, down or reserved"),
    ("Reservation", "It waits for its reservation"),
    ("Partition", "Its partition is closed, or it asks for more than the partition allows"),
    ("QOS", "It has met a limit of its QOS"),
    ("Assoc", "It has met a limit of its account"),
];

const ENDINGS: [(&str, &str); 8] = [
    ("COMPLETED", "ended normally"),
    ("FAILED", "failed"),
    ("CANCELLED", "was cancelled"),
    ("TIMEOUT", "was killed at its time limit"),
    ("OUT_OF_MEMORY", "ran out of memory"),
    ("NODE_FAIL", "was lost when its node failed"),
    ("PREEMPTED", "was preempted"),
    ("DEADLINE", "missed its deadline"),
];

fn meaning(known: &[(&str, &'static str)], word: &str) -> Option<&'static str> {
    known.iter().find(|(start, _)| word.starts_with(start)).map(|(_, meaning)| *meaning)
}

/// Also for a job that has ended, for as long as the controller remembers it.
async fn row<const N: usize>(cx: Context<'_>, id: &JobId, fields: [&str; N]) -> Result<Option<[String; N]>, Problem> {
    Ok(queue::rows(cx, queue::by_ids(std::slice::from_ref(id)) + " -t all", fields).await?.pop())
}

/// The state, and the exit status with its signal.
async fn ending(cx: Context<'_>, id: &JobId) -> Result<Option<(String, String)>, Problem> {
    if let Some([state, status]) = row(cx, id, ["State", "exit_code"]).await? {
        // As wait(2) gives it.
        let status = status.parse::<u32>().map_or(status, |status| format!("{}:{}", status >> 8, status & 127));
        return Ok(Some((state, status)));
    }
    let answer = cx.read(Read::on_head(shell::line("sacct -X -n -P -o State,ExitCode -j", [id.as_str()]))).await;
    if answer.reply.last_words().contains("accounting storage is disabled") {
        return Ok(None);
    }
    let text = answer.text()?;
    Ok(text.lines().last().and_then(|line| line.split_once('|')).map(|(state, status)| (state.into(), status.into())))
}

/// `[D-][HH:]MM:SS`.
fn length(text: &str) -> Option<TimeDelta> {
    words::parse_clock(&text.replace('-', ":"))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    reason: Option<String>,
    expected_start: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct End {
    state: String,
    status: String,
    signal: Option<String>,
}

#[async_trait]
impl Explains for Slurm {
    type Wait = Wait;
    type End = End;

    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Wait, Vec<Log>), Problem> {
        let expected_start = row(cx, &job.id, ["StartTime"]).await?.and_then(|[start]| super::time(&start));
        let record = cx.read(Read::on_head(shell::line("scontrol show job", [job.id.as_str()]))).await;
        Ok((Wait { reason: job.reason.clone(), expected_start }, vec![Log::of("Its record", &record)]))
    }

    async fn why_ended(cx: Context<'_>, id: &JobId) -> Result<(Option<End>, Vec<Log>), Problem> {
        let end = ending(cx, id).await?.map(|(state, status)| {
            let (status, signal) = status.split_once(':').unwrap_or((&status, "0"));
            End { state, status: status.into(), signal: (signal != "0").then(|| signal.into()) }
        });
        let log = cx.read(Read::on_head(shell::line("controller_log", [id.as_str()])).using(LIBRARY)).await;
        Ok((end, vec![Log::of("slurmctld's log", &log)]))
    }

    fn describe_wait(wait: &Wait, view: View<'_>) -> String {
        let reason = words::shorten(wait.reason.as_deref().unwrap_or("none yet"), 300);
        let why = match meaning(&REASONS, &reason) {
            Some(meaning) => format!("{meaning} ({reason})."),
            None => format!("Slurm's reason: {reason}."),
        };
        match wait.expected_start {
            Some(start) => format!("{why} Slurm expects it to start at {}.", view.settings.time(Some(start))),
            None => why,
        }
    }

    fn describe_end(id: &JobId, end: Option<&End>) -> String {
        let Some(End { state, status, signal }) = end else {
            return format!("Slurm has no record of job {id}. Without accounting, it soon forgets a job.");
        };
        let how = signal.as_ref().map_or(format!("exit status {status}"), |signal| format!("signal {signal}"));
        format!("Job {id} {} ({}, {how}).", meaning(&ENDINGS, state).unwrap_or("has ended"), words::shorten(state, 60))
    }
}

#[async_trait]
impl Tasks for Slurm {
    async fn time_limit(&self, cx: Context<'_>, job: &Job) -> Result<Option<TimeDelta>, Problem> {
        let row = row(cx, &job.id, ["TimeLimit"]).await?;
        let [limit] = row.ok_or(Problem::unreadable("squeue", format!("it lacks job {}", job.id)))?;
        Ok(length(&limit))
    }

    fn set_time_limit(&self, job: &Job, limit: TimeDelta) -> Commands {
        let values = [format!("JobId={}", job.id), format!("TimeLimit={}", words::clock(limit))];
        Commands::on_head(same_job(job), shell::line("scontrol update", values))
    }

    async fn reservations(&self, cx: Context<'_>) -> Result<Vec<Reservation>, Problem> {
        reservations::all(cx).await
    }

    fn reserve(&self, wanted: &Reservation) -> Result<(String, Commands), Problem> {
        let utc = |time: Time| time.format("%FT%T").to_string();
        let values = [
            format!("ReservationName={}", wanted.name),
            format!("Nodes={}", hostlist::fold_in_order(&wanted.nodes)),
            format!("Groups={}", wanted.groups.join(",")),
            format!("StartTime={}", wanted.start.map_or("now".into(), utc)),
            wanted.end.map_or("Duration=UNLIMITED".into(), |end| format!("EndTime={}", utc(end))),
        ];
        let command = shell::line("TZ=UTC scontrol create reservation Flags=IGNORE_JOBS", values);
        Ok((wanted.name.clone(), Commands::on_head(shell::line("no_reservation", [&wanted.name]), command)))
    }

    fn release(&self, reservation: &Reservation) -> Commands {
        let start = reservation.start.map_or(0, |start| start.timestamp()).to_string();
        let command = shell::line("scontrol delete", [format!("ReservationName={}", reservation.name)]);
        Commands::on_head(shell::line("same_reservation", [&reservation.name, &start]), command)
    }

    fn group_rule(&self) -> &'static str {
        "Running jobs go on. The group's jobs must ask for it with --reservation. With no end, it lasts a year."
    }
}
