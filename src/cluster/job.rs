use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Place, Time};

/// The id of one job. It cannot be an option, a range or a pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct JobId(String);

impl JobId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for JobId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let id = id.trim();
        let plain = id.starts_with(|c: char| c.is_ascii_digit())
            && id.len() <= 300
            && id.chars().all(|c| c.is_ascii_alphanumeric() || "._+-@".contains(c));
        if plain { Ok(Self(id.to_owned())) } else { Err(format!("{id:?} is not the id of one job")) }
    }
}

impl TryFrom<String> for JobId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        id.parse()
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Job {
    pub id: JobId,
    /// What the job is called on its nodes, where that is not its id.
    #[serde(default)]
    pub local_id: Option<String>,
    pub owner: String,
    /// The subject of the submitter's grid certificate or token.
    #[serde(default)]
    pub grid_identity: Option<String>,
    pub name: String,
    pub state: JobState,
    /// The state in the scheduler's own words.
    pub flags: String,
    /// Why it waits or is held.
    pub reason: Option<String>,
    pub nodes: Vec<String>,
    pub cores: u32,
    pub submitted: Option<Time>,
    /// `None` while it waits.
    pub started: Option<Time>,
    /// When its time limit ends it.
    pub ends_by: Option<Time>,
    /// Of a held job, where the scheduler tells one hold from the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<JobHold>,
    /// Why ending it would end other jobs too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tie: Option<JobTie>,
    /// It is in the queue of another site, so only its node tells of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub foreign: bool,
    /// It shows as running on a node that does not answer, and the scheduler will never end it by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stranded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JobTie {
    /// It has submitted them, as DAGMan does.
    Workflow,
    /// It is one of several jobs that form a parallel one.
    ParallelPart,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct JobHold {
    pub since: Time,
    /// The scheduler's code and subcode for the cause.
    pub cause: (u64, u64),
}

impl Job {
    /// The scheduler's own word, or ours beside its letters.
    pub fn state_in_words(&self) -> String {
        match self.flags.len() {
            ..=3 => format!("{} ({})", format!("{:?}", self.state).to_lowercase(), self.flags),
            _ => self.flags.clone(),
        }
    }

    /// For a source that tells little of it.
    pub fn bare(id: JobId, owner: &str, state: JobState, flags: &str) -> Self {
        Self {
            id,
            local_id: None,
            owner: owner.into(),
            grid_identity: None,
            name: String::new(),
            state,
            flags: flags.into(),
            reason: None,
            nodes: Vec::new(),
            cores: 0,
            submitted: None,
            started: None,
            ends_by: None,
            hold: None,
            tie: None,
            foreign: false,
            is_stranded: false,
        }
    }

    pub fn is_on_a_node(&self) -> bool {
        self.state.has_processes() && !self.nodes.is_empty()
    }

    /// Tells this start of this job from a restart, and from a later job with the same id.
    pub fn identity(&self) -> String {
        let [submitted, started] = self.stamps();
        format!("job {} submitted {submitted} started {started}", self.id)
    }

    /// Its submission and its start, in seconds. 0 is unknown, or not yet.
    pub fn stamps(&self) -> [String; 2] {
        [self.submitted, self.started].map(|time| time.map_or(0, |time| time.timestamp()).to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum JobState {
    Waiting,
    Held,
    Running,
    Suspended,
    /// Told to end, but its processes are not all gone.
    Ending,
    Ended,
}

impl JobState {
    pub fn has_processes(self) -> bool {
        matches!(self, Self::Running | Self::Suspended | Self::Ending)
    }
}

/// Whether a running job is getting anywhere, worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, Serialize, Deserialize, schemars::JsonSchema,
)]
pub enum JobVerdict {
    #[strum(to_string = "blocked on I/O")]
    #[serde(rename = "blocked on I/O")]
    Blocked,
    #[strum(to_string = "stalled")]
    #[serde(rename = "stalled")]
    Stalled,
    #[strum(to_string = "cannot tell")]
    #[serde(rename = "cannot tell")]
    CannotTell,
    #[strum(to_string = "working")]
    #[serde(rename = "working")]
    Working,
}

/// What a scheduler remembers of a job that has left its queue.
pub struct JobEnd {
    pub id: JobId,
    /// The scheduler failed it because its node went down.
    pub with_its_node: bool,
}

/// A job as a probe saw it.
#[derive(Clone, Debug)]
pub struct JobSeen {
    pub job: Job,
    pub verdict: Option<JobVerdict>,
}

/// What the scheduler's full record adds to a job's row in the queue.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct JobRecord {
    pub id: JobId,
    pub facts: Vec<(String, String)>,
}

/// Where a job writes.
#[derive(Clone, Debug, Default)]
pub struct JobFiles {
    /// Each with the name of its stream.
    pub outputs: Vec<(&'static str, UserPath)>,
    /// A folder on its first node that no other job uses.
    pub sandbox: Option<UserPath>,
}

/// A file or folder that a user controls, and that is therefore read with that user's rights.
#[derive(Clone, Debug, PartialEq)]
pub struct UserPath {
    pub place: Place,
    /// A name, or `UID:GID`.
    pub account: String,
    /// As people are shown it.
    pub path: String,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    ByName,
    /// By a name that may be out of date, so it is no fault if nothing has that name.
    IfThere,
    /// From a process's working folder, which may be on a mount that only it has.
    FromFolderOf {
        pid: u32,
        name: String,
    },
    /// By the name under which a process has it open, which need not be valid text.
    OpenIn {
        pid: u32,
        descriptor: u8,
    },
}

impl UserPath {
    pub fn new(place: Place, account: &str, path: impl Into<String>) -> Self {
        Self { place, account: account.into(), path: path.into(), reach: Reach::ByName }
    }

    pub fn on_node(node: &str, account: &str, path: impl Into<String>) -> Self {
        Self::new(Place::Node(node.into()), account, path)
    }
}
