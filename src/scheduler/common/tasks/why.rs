//! Why a job waits. Each scheduler has facts of its own for that.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    cluster::{
        Context, Diagnosis, Job, JobFilter, JobId, Log, Notes, Problem, Shown, TypedProbe, View, arguments::OnJobs,
        hostlist,
    },
    scheduler::common::job_table,
};

#[async_trait]
pub trait Explains: Sync {
    type Wait: Serialize + DeserializeOwned + JsonSchema + Send;

    /// `job` is waiting or held.
    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Self::Wait, Vec<Log>), Problem>;
    fn describe_wait(wait: &Self::Wait, view: View<'_>) -> String;
}

pub struct WhyWaiting<S>(pub S);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Waiting<W> {
    NotQueued(JobId),
    Started(Box<Job>),
    Waits(JobId, W, Vec<Log>),
}

#[async_trait]
impl<S: Explains> TypedProbe for WhyWaiting<S> {
    type Input = OnJobs;
    type Output = Waiting<S::Wait>;
    type Results = ();

    fn name(&self) -> &'static str {
        "job.why_waiting"
    }

    async fn read(&self, cx: Context<'_>, input: OnJobs, _: &mut Notes) -> Result<Self::Output, Problem> {
        // Of several, the first that waits stands for all.
        let jobs = cx.scheduler.jobs(cx, JobFilter::Ids(&input.jobs)).await?;
        match jobs.into_iter().min_by_key(|job| job.state.has_processes()) {
            None => Ok(Waiting::NotQueued(input.jobs[0].clone())),
            Some(job) if job.state.has_processes() => Ok(Waiting::Started(job.into())),
            Some(job) => S::why_waiting(cx, &job).await.map(|(wait, logs)| Waiting::Waits(job.id, wait, logs)),
        }
    }

    fn found(&self, facts: &Self::Output) -> bool {
        matches!(facts, Waiting::Waits(..))
    }

    fn results(&self, _: &Self::Output, _: View<'_>) {}

    fn render(&self, facts: &Self::Output, view: View<'_>) -> Shown {
        match facts {
            Waiting::NotQueued(id) => Shown::new(format!("Job {id} is not in the queue. It may have ended.")),
            Waiting::Started(job) => {
                Shown::new(format!("Job {} has started, on {}.", job.id, hostlist::fold(&job.nodes)))
                    .show(job_table(view, std::slice::from_ref(job)))
            }
            Waiting::Waits(id, wait, logs) => {
                let why = S::describe_wait(wait, view);
                let diagnosis = Diagnosis::plain(format!("Job {id}: {why}"));
                Shown::new(why).show_all(logs.iter().map(Log::block)).diagnose(Some(diagnosis))
            }
        }
    }
}
