//! What a scheduler supplies for the admin tasks, so that those are written once.

use async_trait::async_trait;
use chrono::TimeDelta;

use super::{Commands, Context, Job, Problem, Reservation};

#[async_trait]
pub trait Tasks: Sync {
    /// `None` if it has no limit.
    async fn time_limit(&self, cx: Context<'_>, job: &Job) -> Result<Option<TimeDelta>, Problem>;
    fn set_time_limit(&self, job: &Job, limit: TimeDelta) -> Commands;

    async fn reservations(&self, cx: Context<'_>) -> Result<Vec<Reservation>, Problem>;
    /// Returns the name that the scheduler will give it. Without a start, it starts at once.
    fn reserve(&self, wanted: &Reservation) -> Result<(String, Commands), Problem>;
    fn release(&self, reservation: &Reservation) -> Commands;
    /// Which jobs a reservation for a group admits.
    fn group_rule(&self) -> &'static str;
}
