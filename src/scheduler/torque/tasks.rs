//! Torque's and Maui's part in the admin tasks.

use async_trait::async_trait;
use chrono::TimeDelta;

use super::{Torque, full_id, queue, reservations, same_job};
use crate::cluster::{Commands, Context, Job, Problem, Reservation, Tasks, Time, shell, words};

#[async_trait]
impl Tasks for Torque {
    async fn time_limit(&self, cx: Context<'_>, job: &Job) -> Result<Option<TimeDelta>, Problem> {
        let entry = queue::named(cx, std::slice::from_ref(&job.id)).await?.pop();
        let entry = entry.ok_or(Problem::unreadable("qstat", format!("it lacks job {}", job.id)))?;
        Ok(words::parse_clock(entry.record.get("Resource_List.walltime")))
    }

    /// Always HH:MM:SS: Torque reads a bare number as seconds.
    fn set_time_limit(&self, job: &Job, limit: TimeDelta) -> Commands {
        let command = shell::line("qalter -l", [&format!("walltime={}", words::clock(limit)), full_id(job)]);
        Commands::on_head(same_job(job), command)
    }

    async fn reservations(&self, cx: Context<'_>) -> Result<Vec<Reservation>, Problem> {
        reservations::all(cx).await
    }

    fn reserve(&self, wanted: &Reservation) -> Result<(String, Commands), Problem> {
        let local = |time: Time| format!("\"$(maui_time {})\"", time.timestamp());
        let command = format!(
            "{} -s {} {} {}",
            match wanted.groups.is_empty() {
                true => shell::line("setres -n", [&wanted.name, "-u", &wanted.users.join(":")]),
                false => shell::line("setres -n", [&wanted.name, "-g", &wanted.groups.join(":")]),
            },
            wanted.start.map_or("+00:00".into(), local),
            wanted.end.map_or("-d 0".into(), |end| format!("-e {}", local(end))),
            shell::quote(&reservations::pattern(&wanted.nodes)?)
        );
        Ok((format!("{}.0", wanted.name), Commands::on_head(shell::line("no_reservation", [&wanted.name]), command)))
    }

    fn release(&self, reservation: &Reservation) -> Commands {
        let guard = shell::line("reservation_holds", [&reservation.name].into_iter().chain(&reservation.nodes));
        Commands::on_head(guard, shell::line("releaseres", [&reservation.name]))
    }

    fn group_rule(&self) -> &'static str {
        "Running jobs go on. Only a user's primary group counts: other members must submit with -W group_list. \
         If Maui crashes within minutes, it may forget the reservation."
    }
}
