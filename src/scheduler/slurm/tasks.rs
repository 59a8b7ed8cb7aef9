//! Slurm's part in the admin tasks.

use async_trait::async_trait;
use chrono::TimeDelta;

use super::{Slurm, commands::same_job, queue, reservations};
use crate::cluster::{Commands, Context, Job, JobId, Problem, Reservation, Tasks, Time, hostlist, shell, words};

/// Also for a job that has ended, for as long as the controller remembers it.
pub async fn row<const N: usize>(
    cx: Context<'_>,
    id: &JobId,
    fields: [&str; N],
) -> Result<Option<[String; N]>, Problem> {
    Ok(queue::rows(cx, queue::by_ids(std::slice::from_ref(id)) + " -t all", fields).await?.pop())
}

/// `[D-][HH:]MM:SS`.
pub fn length(text: &str) -> Option<TimeDelta> {
    words::parse_clock(&text.replace('-', ":"))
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
        let is_downtime = wanted.groups.is_empty();
        let flags = if is_downtime { "Flags=IGNORE_JOBS,MAINT" } else { "Flags=IGNORE_JOBS" };
        let values = [
            flags.into(),
            format!("ReservationName={}", wanted.name),
            format!("Nodes={}", hostlist::fold_in_order(&wanted.nodes)),
            if is_downtime {
                format!("Users={}", wanted.users.join(","))
            } else {
                format!("Groups={}", wanted.groups.join(","))
            },
            format!("StartTime={}", wanted.start.map_or("now".into(), utc)),
            wanted.end.map_or("Duration=UNLIMITED".into(), |end| format!("EndTime={}", utc(end))),
        ];
        let command = shell::line("TZ=UTC scontrol create reservation", values);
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
