//! Why a job waits, and why it ended. Each scheduler that can tell has facts of its own for that.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::the_job;
use crate::{
    cluster::{
        Answer, Block, Context, EntryId, Job, JobId, Notes, Problem, Shown, TypedProbe, View, arguments::OnJobs,
        hostlist,
    },
    scheduler::common::job_table,
};

#[async_trait]
pub trait Explains: Sync {
    type Wait: Serialize + DeserializeOwned + JsonSchema + Send;
    type End: Serialize + DeserializeOwned + JsonSchema + Send;

    /// `job` is waiting or held.
    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Self::Wait, Vec<Log>), Problem>;
    /// `None` if no end is on record.
    async fn why_ended(cx: Context<'_>, id: &JobId) -> Result<(Option<Self::End>, Vec<Log>), Problem>;
    fn describe_wait(wait: &Self::Wait, view: View<'_>) -> String;
    fn describe_end(id: &JobId, end: Option<&Self::End>) -> String;
}

/// Raw output that bears the explanation out. One that could not be read does not put it in doubt.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Log {
    source: String,
    evidence: Result<EntryId, Problem>,
}

impl Log {
    pub fn of(source: impl Into<String>, answer: &Answer) -> Self {
        Self { source: source.into(), evidence: answer.text().map(|_| answer.evidence) }
    }

    fn block(&self) -> Block {
        self.evidence
            .clone()
            .map_or_else(Block::Problem, |evidence| Block::Excerpt { title: self.source.clone(), evidence })
    }
}

pub struct WhyWaiting<S>(pub S);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Waiting<W> {
    NotQueued(JobId),
    Started(Box<Job>),
    Waits(W, Vec<Log>),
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
        match the_job(cx, &input.jobs).await? {
            (id, None) => Ok(Waiting::NotQueued(id)),
            (_, Some(job)) if job.state.has_processes() => Ok(Waiting::Started(job.into())),
            (_, Some(job)) => S::why_waiting(cx, &job).await.map(|(wait, logs)| Waiting::Waits(wait, logs)),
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
            Waiting::Waits(wait, logs) => {
                Shown::new(S::describe_wait(wait, view)).show_all(logs.iter().map(Log::block))
            }
        }
    }
}

pub struct WhyEnded<S>(pub S);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ended<E> {
    id: JobId,
    still_queued: Option<Job>,
    end: Option<E>,
    logs: Vec<Log>,
}

#[async_trait]
impl<S: Explains> TypedProbe for WhyEnded<S> {
    type Input = OnJobs;
    type Output = Ended<S::End>;
    type Results = ();

    fn name(&self) -> &'static str {
        "job.why_ended"
    }

    async fn read(&self, cx: Context<'_>, input: OnJobs, _: &mut Notes) -> Result<Self::Output, Problem> {
        let (id, still_queued) = the_job(cx, &input.jobs).await?;
        // The logs of a queued job are read all the same: an earlier start may have failed.
        let (end, logs) = S::why_ended(cx, &id).await?;
        Ok(Ended { id, still_queued, end, logs })
    }

    fn found(&self, facts: &Self::Output) -> bool {
        facts.end.is_some()
    }

    fn results(&self, _: &Self::Output, _: View<'_>) {}

    fn render(&self, Ended { id, still_queued, end, logs }: &Self::Output, _: View<'_>) -> Shown {
        let summary = match still_queued {
            Some(job) => format!("Job {id} has not ended: it is {}.", job.flags),
            None => S::describe_end(id, end.as_ref()),
        };
        Shown::new(summary).show_all(logs.iter().map(Log::block))
    }
}
