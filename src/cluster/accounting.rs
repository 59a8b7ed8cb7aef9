//! How jobs have ended, as a scheduler's accounting has it.

use async_trait::async_trait;
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Answer, Block, Context, EntryId, Finding, JobId, Problem, Severity, Time, UserPath, kind, words};

#[async_trait]
pub trait Accounting: Sync {
    /// What has ended since the look that gave `mark`, oldest first. A first look goes back an hour at most.
    async fn ended_after(&self, cx: Context<'_>, mark: Option<&str>) -> Result<NewlyEnded, Problem>;
    /// Of a job, or of all tasks of an array.
    async fn history(&self, cx: Context<'_>, id: &JobId) -> Result<History, Problem>;
    async fn traces(&self, cx: Context<'_>, attempt: &JobAttempt) -> Traces;
}

/// In the order of their ends. A million would not fit in memory at once.
pub type Attempts = Box<dyn Iterator<Item = JobAttempt> + Send + Sync>;

pub struct NewlyEnded {
    pub attempts: Attempts,
    pub mark: String,
    /// A part that will be asked for again.
    pub unread: Option<Problem>,
}

#[derive(Default)]
pub struct History {
    /// Those that have ended, oldest first.
    pub attempts: Vec<JobAttempt>,
    pub logs: Vec<Log>,
    /// Why some may be missing.
    pub unread: Option<Problem>,
}

#[derive(Default)]
pub struct Traces {
    /// Where its stderr may be. The first that is there counts.
    pub stderr: Vec<UserPath>,
    pub logs: Vec<Log>,
}

/// Raw output that bears an explanation out. One that could not be read does not put it in doubt.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Log {
    source: String,
    evidence: Result<EntryId, Problem>,
}

impl Log {
    pub fn of(source: impl Into<String>, answer: &Answer) -> Self {
        Self { source: source.into(), evidence: answer.text().map(|_| answer.evidence) }
    }

    pub fn block(&self) -> Block {
        match &self.evidence {
            Ok(evidence) => Block::Excerpt { title: self.source.clone(), evidence: *evidence },
            Err(problem) => Block::Warning(format!("{} was not read. {}", self.source, problem.what)),
        }
    }
}

/// One start of one job.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobAttempt {
    pub job: JobId,
    pub owner: String,
    pub nodes: Vec<String>,
    pub started: Option<Time>,
    pub ended: Option<Time>,
    pub ending: Ending,
    /// The ending in the scheduler's own words.
    pub state: String,
    pub memory_used_mb: Option<u64>,
    pub memory_asked_mb: Option<u64>,
    pub limit_seconds: Option<i64>,
    /// What the scheduler's own `traces` needs to find its stderr.
    #[serde(skip)]
    pub file: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Completed,
    Exited(i32),
    Signal(u32),
    OutOfMemory,
    TimeLimit,
    /// By this account, if that is known.
    Cancelled(Option<String>),
    Policy,
    NodeFailed,
    NotLaunched,
    Preempted,
    Requeued,
    /// Success and a power cut look the same.
    Unwitnessed,
}

impl Ending {
    pub fn of_status(status: i32) -> Self {
        if status == 0 { Self::Completed } else { Self::Exited(status) }
    }

    /// Whether it passed or failed, if that says something about a node that is up.
    pub fn has_failed(&self) -> Option<bool> {
        match self {
            Self::Completed => Some(false),
            Self::Exited(_) | Self::Signal(_) | Self::NotLaunched => Some(true),
            _ => None,
        }
    }
}

impl JobAttempt {
    pub fn new(job: JobId, owner: &str, ending: Ending, state: impl Into<String>) -> Self {
        Self {
            job,
            owner: owner.into(),
            nodes: Vec::new(),
            started: None,
            ended: None,
            ending,
            state: state.into(),
            memory_used_mb: None,
            memory_asked_mb: None,
            limit_seconds: None,
            file: String::new(),
        }
    }

    pub fn ran_for(&self) -> Option<TimeDelta> {
        Some(self.ended? - self.started?)
    }

    /// Completes "Job 7 …".
    pub fn clause(&self) -> String {
        let how = match &self.ending {
            Ending::Completed => "ended normally",
            Ending::Exited(_) => "failed",
            Ending::Signal(_) => "was killed by a signal",
            Ending::OutOfMemory => "was killed for using too much memory",
            Ending::TimeLimit => "was killed at its time limit",
            Ending::Cancelled(Some(by)) => &format!("was cancelled by {}", words::shorten(by, 60)),
            Ending::Cancelled(None) => "was cancelled",
            Ending::Policy => "was removed by a policy",
            Ending::NodeFailed => "was lost when its node failed",
            Ending::NotLaunched => "could not be started on its node",
            Ending::Preempted => "was preempted",
            Ending::Requeued => "was requeued",
            Ending::Unwitnessed => "ended, but without its node's log a power cut looks the same as success",
        };
        let memory = (self.memory_used_mb.filter(|used| Some(*used) >= self.memory_asked_mb), self.memory_asked_mb);
        let figures = match (&self.ending, memory, self.limit_seconds) {
            (Ending::OutOfMemory, (Some(used), Some(asked)), _) => {
                format!(": it used about {}, and had asked for {}", words::megabytes(used), words::megabytes(asked))
            }
            (Ending::OutOfMemory, (None, Some(asked)), _) => {
                format!(": it needed more than the {} that it had asked for", words::megabytes(asked))
            }
            (Ending::TimeLimit, _, Some(limit)) => format!(" of {}", words::span(TimeDelta::seconds(limit))),
            _ => String::new(),
        };
        format!("{how}{figures} ({})", words::shorten(&self.state, 100))
    }

    /// Completes "The cause lies with …".
    pub fn blame(&self) -> Option<&'static str> {
        Some(match &self.ending {
            Ending::Exited(_) | Ending::Signal(_) => "the job",
            Ending::OutOfMemory | Ending::TimeLimit | Ending::Policy | Ending::Preempted => "a limit",
            Ending::Cancelled(Some(by)) if by.split('@').next() == Some(&self.owner) => "its owner",
            Ending::Cancelled(Some(_)) => "an administrator",
            Ending::NodeFailed | Ending::NotLaunched => "the node",
            Ending::Completed | Ending::Cancelled(None) | Ending::Requeued | Ending::Unwitnessed => return None,
        })
    }

    /// For its owner.
    pub fn advice(&self) -> &'static str {
        match self.ending {
            Ending::Completed => "",
            Ending::Exited(126) => {
                "Status 126 means that a program could not be run. Check its rights and its #! line."
            }
            Ending::Exited(127) => "Status 127 means that a program or a library was not found. Its stderr names it.",
            Ending::Exited(139) | Ending::Signal(11) => "The program crashed with a segmentation fault.",
            Ending::Exited(137) | Ending::Signal(9) => "It got SIGKILL, which is often for memory. Read its stderr.",
            Ending::Exited(_) | Ending::Signal(_) | Ending::Unwitnessed => "Read the end of its stderr.",
            Ending::OutOfMemory => "Ask for more memory, or use less.",
            Ending::TimeLimit => "Ask for more time, or split the work.",
            Ending::NotLaunched => {
                "Check that its working folder and the folder for its output exist, then submit it again."
            }
            Ending::Policy => "Follow what the reason says, or ask the site.",
            Ending::Cancelled(_) | Ending::NodeFailed | Ending::Preempted | Ending::Requeued => {
                "Submit it again, unless it is back in the queue."
            }
        }
    }

    /// For pasted output, with what to do next.
    pub fn finding(&self) -> Option<(Finding, String)> {
        let on =
            if self.nodes.is_empty() { String::new() } else { format!(", on {}", super::hostlist::fold(&self.nodes)) };
        let symptom = words::shorten(&(self.clause() + &on), 200);
        let finding = Finding { severity: Severity::Low, ..Finding::new(kind::JOB, self.clause(), symptom) };
        (self.ending != Ending::Completed).then(|| (finding.of_job(&self.job), self.advice().into()))
    }
}
