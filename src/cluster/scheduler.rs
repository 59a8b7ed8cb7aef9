//! What each scheduler supplies, so that the operations they share are written once.

use async_trait::async_trait;

use super::{
    Checks, Claim, Commands, Context, Finding, Job, JobFiles, JobId, JobRecord, Node, Operation, Problem, Snapshot,
    Tasks,
};

/// The whole cluster at one moment.
#[derive(Debug, Default)]
pub struct Survey {
    pub nodes: Vec<Node>,
    pub jobs: Vec<Job>,
    pub findings: Vec<Finding>,
    /// Some queue or the head could not be read, so a finding about them may be missing.
    pub partial: bool,
}

impl Survey {
    /// A first look goes on without a queue that is hidden from its account. A cluster that is changed must show it.
    pub fn with_jobs(self, jobs: Result<Vec<Job>, Problem>, settings: &super::Settings) -> Result<Self, Problem> {
        match jobs {
            Err(problem) if problem.needs_root && !settings.allow_changes => Ok(Self { partial: true, ..self }),
            jobs => Ok(Self { jobs: jobs?, ..self }),
        }
    }
}

/// The evidence for one reason on one node.
#[derive(Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Background {
    /// Each setting of which the node has less: its name, what is configured, and what the node has.
    pub short_of: Vec<(String, String, String)>,
    /// The job on which it failed.
    pub job: Option<JobId>,
    /// The line that says why.
    pub said: Option<String>,
    /// Each with its title.
    pub outputs: Vec<(String, super::EntryId)>,
}

#[derive(Clone, Copy)]
pub enum JobFilter<'a> {
    OnNodes(&'a [String]),
    Ids(&'a [JobId]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum JobAction {
    Cancel,
    Requeue,
    Hold,
    /// Drops a job that will not end from the queue, without its node's consent.
    Force,
    Suspend,
    Continue,
    Release,
}

impl JobAction {
    pub fn destroys(self) -> bool {
        !matches!(self, Self::Suspend | Self::Continue | Self::Release)
    }

    pub fn verb(self) -> String {
        if self == Self::Force { "Force the removal of".into() } else { format!("{self:?}") }
    }
}

#[async_trait]
pub trait Scheduler: Sync {
    fn name(&self) -> &'static str;
    /// The name as people write it.
    fn title(&self) -> &'static str;
    /// The operations that only this scheduler has.
    fn operations(&self) -> &'static [Operation];
    /// The shell functions that its guards and commands call.
    fn library(&self) -> &'static str;
    fn rebooting(&self) -> &dyn super::Rebooting;
    fn accounting(&self) -> &dyn super::Accounting;
    fn dialect(&self) -> &'static super::Dialect;

    /// The output of its commands that `nodetriage read` knows.
    fn formats(&self) -> &'static [super::pasted::Format] {
        &[]
    }

    fn tasks(&self) -> Option<&'static dyn Tasks> {
        None
    }

    /// Where being root is not enough: checks the SSH account's rights, and says what they are.
    async fn rights(&self, _: Context<'_>) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    async fn version(&self, cx: Context<'_>) -> Result<String, Problem>;
    /// Takes a fixed number of commands, however large the cluster.
    async fn survey(&self, cx: Context<'_>) -> Result<Survey, Problem>;
    /// Exactly the named nodes. A name that the scheduler lacks is a problem.
    async fn nodes(&self, cx: Context<'_>, names: &[String]) -> Result<Vec<Node>, Problem>;
    /// All that the node's own state says is wrong with it. The first is why it takes no jobs.
    fn findings(&self, node: &Node, checks: &Checks) -> Vec<Finding>;
    /// Jobs that have not ended. The id of an array stands for all its tasks.
    async fn jobs(&self, cx: Context<'_>, filter: JobFilter<'_>) -> Result<Vec<Job>, Problem>;
    /// Stores the jobs' full records in one batch.
    async fn job_records(&self, cx: Context<'_>, jobs: &[Job]) -> Result<Vec<JobRecord>, Problem>;
    /// One answer for each job, in order.
    async fn job_files(&self, cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>>;
    /// The pids on `node` that the scheduler counts as each job's. Their descendants are the job's too.
    async fn job_pids(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(JobId, u32)>, Problem>;

    /// What it can tell about a node's processes, given the jobs that it has there.
    async fn claims(&self, cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(u32, Claim)>, Problem> {
        Ok(node.live(self.job_pids(cx, node, jobs).await?))
    }

    /// Those of these jobs whose end it still remembers.
    async fn job_ends(&self, _: Context<'_>, _: &[JobId]) -> Result<Vec<super::JobEnd>, Problem> {
        Ok(Vec::new())
    }

    /// Whether all of it takes no jobs until a person resumes it.
    fn stays_out(&self, node: &Node) -> bool {
        node.closed
    }

    /// Whether it goes on listing a node that is down. A node that it lacks has then been removed.
    fn lists_dead_nodes(&self) -> bool {
        true
    }

    /// What it means that it no longer lists this node, if it does not list dead nodes.
    fn vanished(&self, _node: &str, _: &Checks) -> Option<Finding> {
        None
    }

    /// What shows that the trouble for which the scheduler took the node out is not over.
    async fn still_wrong(&self, _: Context<'_>, _: &Node) -> Option<String> {
        None
    }

    /// What the node and the scheduler's own files show about the reason for which it is out of service.
    async fn behind_the_reason(&self, _: Context<'_>, _: &Node) -> Result<Background, Problem> {
        Ok(Background::default())
    }

    /// Whether someone who typed this means that job, and no other.
    fn is_id_of(&self, typed: &str, job: &Job) -> bool {
        job.id.as_str() == typed
    }

    /// The present value of the setting that a temporary change of this kind replaces, written as the register has it.
    fn setting(&self, _kind: &str, _: &Node) -> Option<String> {
        None
    }

    /// What an operator should know of this action here, beyond the loss of the job.
    fn caveat(&self, _: &Job, _: JobAction) -> Option<&'static str> {
        None
    }

    fn drain(&self, node: &Node, reason: &str) -> Result<Commands, Problem>;
    fn resume(&self, node: &Node) -> Result<Commands, Problem>;
    fn change_job(&self, job: &Job, action: JobAction, reason: &str) -> Result<Commands, Problem>;
    /// A command that holds these tasks, or all if there are none, and does no harm to one that runs.
    fn hold_tasks(&self, array: &JobId, tasks: &[u64], reason: &str) -> String;
    fn release_tasks(&self, array: &JobId, tasks: &[u64]) -> String;
}
