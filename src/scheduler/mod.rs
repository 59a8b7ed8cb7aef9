//! One folder for each scheduler, and `common` for the operations that all of them share.

pub mod common;
mod gridengine;
mod htcondor;
pub mod slurm;
mod torque;

use crate::cluster::{Dialect, Job, JobId, Problem, Scheduler};

pub const ALL: &[&dyn Scheduler] = &[&slurm::Slurm, &htcondor::HtCondor, &gridengine::GridEngine, &torque::Torque];

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|scheduler| scheduler.name()).collect()
}

/// A paste or an attachment may come from any scheduler, whichever the cluster has.
pub fn dialects() -> impl Iterator<Item = &'static Dialect> {
    ALL.iter().map(|scheduler| scheduler.dialect())
}

/// One list, from all dialects.
pub fn all_of(list: fn(&Dialect) -> &'static [&'static str]) -> Vec<&'static str> {
    dialects().flat_map(list).copied().collect()
}

/// The same, as the alternatives of a regular expression.
pub fn any_of(list: fn(&Dialect) -> &'static [&'static str]) -> String {
    all_of(list).join("|")
}

/// Keeps exactly the named jobs, and the tasks of the named arrays. Any other name for a job is neither that job nor no
/// job, so it is refused.
fn keep_named(jobs: &mut Vec<Job>, ids: &[JobId]) -> Result<(), Problem> {
    let ids: std::collections::HashSet<_> = ids.iter().map(JobId::as_str).collect();
    for job in jobs.extract_if(.., |job| !job.id.names().any(|name| ids.contains(name.as_str()))) {
        let mut aliases = job.id.as_str().split(['_', '+', '.']).take(1).chain(job.local_id.as_deref());
        if let Some(alias) = aliases.find(|alias| ids.contains(alias)) {
            let what = format!("{alias} belongs to an array or a heterogeneous job.");
            return Err(Problem::new(what, format!("Name each part as the queue lists it, such as {}.", job.id)));
        }
    }
    Ok(())
}
