//! A question to a host, and its answer.

use std::collections::HashSet;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{EntryId, Problem, words};

/// The exit status of a script that finds its account too weak. It is `EX_NOPERM` of sysexits.h.
const NEEDS_ROOT: i32 = 77;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Head,
    /// By the scheduler's name for it.
    Node(String),
}

#[derive(Clone, Debug)]
pub struct Read {
    pub place: Place,
    /// The command line, as the timeline shows it.
    pub command: String,
    /// Shell functions and variables that the command needs.
    pub library: String,
    pub max_bytes: usize,
    /// It starts nothing in the background, so the next such read may use the same shell.
    pub shares_shell: bool,
}

impl Read {
    pub fn at(place: Place, command: impl Into<String>) -> Self {
        Self { place, command: command.into(), library: String::new(), max_bytes: 1 << 20, shares_shell: false }
    }

    pub fn on_head(command: impl Into<String>) -> Self {
        Self::at(Place::Head, command)
    }

    pub fn on_node(node: &str, command: impl Into<String>) -> Self {
        Self::at(Place::Node(node.into()), command)
    }

    pub fn using(mut self, library: &str) -> Self {
        self.library = format!("{}{library}\n", self.library);
        self
    }

    /// For answers that grow with the cluster.
    pub fn large(self) -> Self {
        Self { max_bytes: 128 << 20, ..self }
    }

    /// Enough for an array of 30,000 tasks. Anyone can ask, so it is far less than a sweep gets.
    pub fn about_named_jobs(self) -> Self {
        Self { max_bytes: 8 << 20, ..self }
    }

    pub fn script(&self) -> String {
        format!("{}{}", self.library, self.command)
    }
}

/// Every answer that passes through a reader is kept, whole or not.
#[async_trait]
pub trait Reader: Send + Sync {
    async fn read(&self, read: Read) -> Answer;

    /// What earlier readings have left about these nodes, in their order.
    async fn pasts(&self, nodes: &[String]) -> Vec<super::health::Past> {
        vec![Default::default(); nodes.len()]
    }

    /// Those of these nodes that the last sweep found down or not responding.
    async fn seem_dead(&self, _nodes: &[String]) -> HashSet<String> {
        HashSet::new()
    }

    /// A few nodes in service that the scheduler describes as it does this one.
    async fn peers(&self, _node: &str) -> Vec<String> {
        Vec::new()
    }

    /// The jobs that these nodes have failed lately, beside those of the others.
    async fn failures(&self, _nodes: &[String]) -> super::failures::Beside {
        Default::default()
    }

    /// The id and title of each incident in which one of these nodes had a trouble between these times.
    async fn incidents(&self, _nodes: &[String], _: (super::Time, super::Time)) -> Vec<(super::IncidentId, String)> {
        Vec::new()
    }

    /// Tells how many of its nodes a long probe has asked.
    fn progress(&self, _done: usize, _total: usize) {}
    /// The same, with what they have answered.
    fn so_far(&self, _done: usize, _total: usize, _answers: Vec<super::Block>) {}
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub exit_status: Option<i32>,
    pub trouble: Option<Mishap>,
}

impl Reply {
    pub fn failed(trouble: Mishap, words: impl Into<Vec<u8>>) -> Self {
        Self { stderr: words.into(), trouble: Some(trouble), ..Self::default() }
    }

    /// The end of stderr, where tools put their verdict.
    pub fn last_words(&self) -> String {
        let stderr = words::text(&self.stderr);
        words::shorten(stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(), 300)
    }

    pub fn problem(&self, host: &str) -> Option<Problem> {
        self.trouble.map(|trouble| trouble.explain(host, &self.last_words()))
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub evidence: EntryId,
    pub host: String,
    pub command: String,
    pub reply: Reply,
}

impl Answer {
    /// Fails unless the command ran to its end.
    pub fn ended(&self) -> Result<(), Problem> {
        self.reply.problem(&self.host).map_or(Ok(()), Err)
    }

    /// The output of a command that ran to its end, whatever its exit status.
    pub fn whole(&self) -> Result<String, Problem> {
        self.ended().map(|()| words::text(&self.reply.stdout))
    }

    /// The output of a command that ran to its end and succeeded.
    pub fn text(&self) -> Result<String, Problem> {
        self.succeeded().map(|()| words::text(&self.reply.stdout))
    }

    /// As `text`, without a second copy of an answer that may be very large.
    pub fn into_text(self) -> Result<String, Problem> {
        self.succeeded()?;
        Ok(match String::from_utf8(self.reply.stdout) {
            Ok(text) if memchr::memchr(0, text.as_bytes()).is_none() => text,
            Ok(text) => words::text(text.as_bytes()),
            Err(error) => words::text(error.as_bytes()),
        })
    }

    fn succeeded(&self) -> Result<(), Problem> {
        self.ended()?;
        let next = match self.reply.exit_status {
            Some(0) => return Ok(()),
            Some(127) => {
                "If the command is outside the default PATH, add a `setup` line to the cluster's configuration."
            }
            Some(NEEDS_ROOT) => {
                return Err(Problem::needs_root(format!("This needs root: {}.", self.reply.last_words())));
            }
            _ => "Look at the raw output, then try again.",
        };
        let command = self.command.split(' ').next().unwrap_or_default();
        let said = match self.reply.last_words() {
            said if said.is_empty() => format!("exit status {}", self.reply.exit_status.unwrap_or_default()),
            said => said,
        };
        Err(Problem::new(format!("{command} failed on {}: {}.", self.host, said.trim_end_matches('.')), next).unread())
    }
}

/// Why there is no whole answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Mishap {
    Unreachable,
    HostKey,
    LoginRefused,
    SudoRefused,
    NeedsRoot,
    ShellFailed,
    TimedOut,
    CutOff,
    TooLong,
    UnknownHost,
    ReadOnly,
    DatabaseAway,
}

impl Mishap {
    fn explain(self, host: &str, said: &str) -> Problem {
        let (what, next) = match self {
            Self::Unreachable => (
                format!("{host} cannot be reached over SSH"),
                "Check that it is powered on and on the network, and that sshd runs.",
            ),
            Self::HostKey => (
                format!("The host key of {host} is unknown or has changed"),
                "Verify the key's fingerprint at the host's console. `nodetriage host-keys` adds it to known_hosts.",
            ),
            Self::LoginRefused => (
                format!("{host} refused the SSH login"),
                "Check the cluster's SSH user and that its key is authorised.",
            ),
            Self::SudoRefused => (
                format!("sudo was refused on {host}"),
                "The SSH account needs sudo without a password and without requiretty.",
            ),
            Self::NeedsRoot => return Problem::needs_root(format!("This needs root, so {host} was not contacted.")),
            Self::ShellFailed => (
                format!("The shell on {host} stopped before the command began"),
                "Check the cluster's `setup` line and the account's login files.",
            ),
            Self::TimedOut => (
                format!("The command on {host} hung and was stopped at its deadline"),
                "Look for a hung file system or an overloaded daemon. On a slow cluster, raise `read_timeout`.",
            ),
            Self::CutOff => (format!("The answer from {host} was cut off"), "The link may have dropped. Try again."),
            Self::TooLong => (
                format!("The answer from {host} is over the size limit, so only its start and end were kept"),
                "Look at the raw output.",
            ),
            Self::UnknownHost => (
                format!("{host} is not a node that the scheduler has named, so it was not contacted"),
                "Check the name, or sweep the cluster first.",
            ),
            Self::ReadOnly => {
                ("This cluster is read-only".into(), "Set `allow_changes = true` in its configuration to send changes.")
            }
            Self::DatabaseAway => (
                "The database does not answer, so nothing was sent".into(),
                "The work goes on by itself when it is back.",
            ),
        };
        let said = said.trim_end_matches('.');
        Problem::new(if said.is_empty() { format!("{what}.") } else { format!("{what} ({said}).") }, next)
    }
}
