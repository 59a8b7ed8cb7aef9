//! The failed prologs in a node's slurmd log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{Answer, Context, Job, JobId, JobState, Time, pasted::pattern, words};

pub const LIBRARY: &str = concat!(include_str!("../daemon.sh"), include_str!("prolog.sh"));

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failures {
    /// By their own numbers, which for an array's task is not its id.
    pub jobs: Vec<JobId>,
    /// What the prolog printed when it last failed, or else slurmd's line about that.
    pub last_words: Option<String>,
    /// By the node's clock.
    pub last_at: Option<Time>,
}

pub async fn read(cx: Context<'_>, node: &str) -> Answer {
    cx.read(super::super::daemon::read_on(node, "prolog_errors").using(LIBRARY)).await
}

impl Failures {
    pub fn parse(text: &str) -> Self {
        let failed = text.lines().filter(|line| line.contains("prolog failed"));
        // From Slurm 25.11 a job is `JobId=12`. What the prolog has printed comes after these words.
        let job = |line| pattern!(r"(?:\[job |JobId=)([0-9]+)").captures(line)?[1].parse().ok();
        let jobs = failed.clone().filter_map(|line| job(line.split("prolog failed").next()?));
        let last = failed.clone().rfind(|line| line.contains("output:")).or(failed.clone().next_back());
        let at = text.lines().next_back().and_then(|line| line.strip_prefix("last failure at "));
        Self {
            jobs: jobs.collect(),
            last_words: last.map(|line| words::shorten(line.rsplit("output:").next().unwrap_or(line), 200)),
            last_at: at.and_then(super::super::time),
        }
    }

    pub fn have_held(&self, job: &Job) -> bool {
        self.jobs.iter().any(|id| *id == job.id || Some(id.as_str()) == job.local_id.as_deref())
            && job.state == JobState::Held
            && job.reason.as_ref().is_some_and(|reason| reason.contains("launch"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    const LOG: &str = "[2026-12-25T11:56:47.025] error: prolog failed: rc:1 output:scratch is not mounted\n\
        [2026-12-25T11:56:47.025] error: [job 10] prolog failed status=1:0\n\
        [2026-12-25T11:58:02.113] error: prolog failed: rc:1 output:scratch is read-only\n\
        [2026-12-25T11:58:02.113] error: [job 12] prolog failed status=1:0\n\
        last failure at 1798199882\n";

    #[test]
    fn every_failed_job_and_the_last_cause_are_read() {
        let failures = Failures::parse(LOG);
        assert_eq!(Vec::from_iter(failures.jobs.iter().map(JobId::as_str)), ["10", "12"]);
        assert_eq!(failures.last_words.unwrap(), "scratch is read-only");
        assert_eq!(failures.last_at.unwrap().timestamp(), 1_798_199_882);
        assert_eq!(Failures::parse(""), Failures::default());
    }

    /// As `src/slurmd/slurmd/req.c` of 25.11 and 26.05 writes it.
    #[test]
    fn newer_releases_name_the_job_in_another_way() {
        let log = "[2026-12-25T11:56:47.025] error: prolog failed: rc:1 output:no room for JobId=9\n\
            [2026-12-25T11:56:47.025] error: JobId=123 SLUID=sEKNKTV3WPV500 prolog failed status=1:0\n";
        assert_eq!(Vec::from_iter(Failures::parse(log).jobs.iter().map(JobId::as_str)), ["123"]);
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[LOG], Failures::parse);
    }
}
