use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::{Checks, Node, byline, hostlist, pasted::pattern, words};

/// Kinds of incident. They are part of the API, and runbooks attach to them.
pub mod kind {
    pub const DRAINED: &str = "drained";
    /// Torque's word for drained.
    pub const OFFLINE: &str = "offline";
    pub const NOT_RESPONDING: &str = "not-responding";
    pub const LOW_MEMORY: &str = "low-memory";
    pub const PROLOG_ERROR: &str = "prolog-error";
    pub const KILL_TASK_FAILED: &str = "kill-task-failed";
    pub const HIGH_LOAD: &str = "high-load";
    pub const HELD_JOBS: &str = "held-jobs";
    pub const STUCK_JOBS: &str = "stuck-jobs";
    pub const BLACK_HOLE: &str = "black-hole";
    pub const ORPHAN_SLOT: &str = "orphan-slot";
    pub const SCHEDD_DOWN: &str = "schedd-down";
    pub const ACCESS_NODE: &str = "access-node";
    pub const LOAD_ALARM: &str = "load-alarm";
    pub const SUSPEND_ALARM: &str = "suspend-alarm";
    pub const QUEUE_ERROR: &str = "queue-error";
    /// These two are found on the node itself, by a round or in pasted output.
    pub const HEALTH: &str = "health";
    pub const STORAGE: &str = "storage";
    /// From Alertmanager.
    pub const ALERT: &str = "alert";
    /// These four are found only in pasted output.
    pub const DAEMON_ERROR: &str = "daemon-error";
    pub const BLOCKED_PROCESS: &str = "blocked-process";
    pub const LONG_JOB: &str = "long-job";
    pub const DEFINED_TWICE: &str = "defined-twice";
    /// Opened by a runbook, for the repair that another incident calls for.
    pub const FOLLOW_UP: &str = "follow-up";
    /// The cluster itself could not be read.
    pub const SWEEP_FAILED: &str = "sweep-failed";
    /// Opened by hand.
    pub const NODE: &str = "node";
    pub const JOB: &str = "job";
    /// Planned work, not a fault.
    pub const TASK: &str = "task";

    /// Those which mean that the scheduler starts no job on the node.
    pub const OUT_OF_SERVICE: &[&str] =
        &[DRAINED, OFFLINE, NOT_RESPONDING, LOW_MEMORY, PROLOG_ERROR, KILL_TASK_FAILED, QUEUE_ERROR];

    /// Those on which a runbook can start by itself.
    pub const WITH_RUNBOOKS: &[&str] = &[
        DRAINED,
        OFFLINE,
        NOT_RESPONDING,
        LOW_MEMORY,
        PROLOG_ERROR,
        KILL_TASK_FAILED,
        HIGH_LOAD,
        HELD_JOBS,
        STUCK_JOBS,
        BLACK_HOLE,
        ORPHAN_SLOT,
        SCHEDD_DOWN,
        ACCESS_NODE,
        LOAD_ALARM,
        SUSPEND_ALARM,
        QUEUE_ERROR,
        HEALTH,
        STORAGE,
        ALERT,
        NODE,
        JOB,
    ];

    pub const ALL: [&str; 28] = [
        ACCESS_NODE,
        ALERT,
        BLACK_HOLE,
        BLOCKED_PROCESS,
        DAEMON_ERROR,
        DEFINED_TWICE,
        DRAINED,
        FOLLOW_UP,
        HEALTH,
        HELD_JOBS,
        HIGH_LOAD,
        JOB,
        KILL_TASK_FAILED,
        LOAD_ALARM,
        LONG_JOB,
        LOW_MEMORY,
        NODE,
        NOT_RESPONDING,
        OFFLINE,
        ORPHAN_SLOT,
        PROLOG_ERROR,
        QUEUE_ERROR,
        SCHEDD_DOWN,
        STORAGE,
        STUCK_JOBS,
        SUSPEND_ALARM,
        SWEEP_FAILED,
        TASK,
    ];
}

/// One thing wrong with one node or job. Findings with the same kind and signature share an incident.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: &'static str,
    pub signature: String,
    /// Completes "node01 …" or "node[01-09] …".
    pub symptom: String,
    pub node: Option<String>,
    pub job: Option<String>,
    pub severity: Severity,
    /// How long it must last before it opens an incident.
    pub settle: Duration,
    /// It is a drain whose reason is ours, or of which the scheduler keeps no reason.
    pub may_be_ours: bool,
    /// Why the node was taken out, as the scheduler has it.
    pub reason: Option<String>,
}

/// Who has seen a trouble. Only the same source can see it gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Source {
    Sweep,
    /// A visit to a node that is in service.
    Round,
    Alert,
    Paste,
}

impl Finding {
    /// About the cluster as a whole, until `on` or a job narrows it.
    pub fn new(kind: &'static str, signature: impl Into<String>, symptom: impl Into<String>) -> Self {
        let (signature, symptom) = (signature.into(), symptom.into());
        let (severity, settle) = (Severity::Normal, Duration::ZERO);
        Self { kind, signature, symptom, node: None, job: None, severity, settle, may_be_ours: false, reason: None }
    }

    /// A node that someone has taken out of service. `reason` is `None` where the scheduler keeps none.
    pub fn taken_out(kind: &'static str, node: &Node, reason: Option<&str>, symptom: impl Into<String>) -> Self {
        let signature = Self::general(reason.unwrap_or_default(), node);
        let may_be_ours = reason.is_none_or(|reason| byline::incident_of(reason).is_some());
        Self { may_be_ours, reason: reason.map(Into::into), ..Self::new(kind, signature, symptom) }.on(&node.name)
    }

    /// Health checks put the node's name and what they measured into an otherwise equal reason.
    pub fn general(reason: &str, node: &Node) -> String {
        words::shorten(&pattern!("[0-9]+([.,][0-9]+)*").replace_all(&reason.replace(&node.name, "*"), "#"), 300)
    }

    /// A drain takes no load away. The symptom holds no figure, so that it stays the same from sweep to sweep.
    pub fn high_load(node: &Node, checks: &Checks) -> Option<Self> {
        let symptom = format!("has more load than its {} can carry", words::count(node.cores as usize, "core"));
        node.is_overloaded(checks)
            .then(|| Self::new(kind::HIGH_LOAD, &node.name, symptom).on(&node.name).after(checks.settle_for))
    }

    /// Whether it says that the node's daemon does not answer, so that nothing else about the node is current.
    pub fn is_silence(&self) -> bool {
        self.kind == kind::NOT_RESPONDING
    }

    pub fn on(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub fn of_job(self, job: impl ToString) -> Self {
        Self { job: Some(job.to_string()), ..self }
    }

    pub fn after(self, settle: Duration) -> Self {
        Self { settle, ..self }
    }

    pub fn subject(&self) -> &str {
        self.job.as_deref().or(self.node.as_deref()).unwrap_or(&self.signature)
    }

    /// Stays the same from sweep to sweep.
    pub fn key(&self) -> String {
        format!("{} {}", self.kind, self.subject())
    }

    /// One phrase for a group of findings.
    pub fn describe(findings: &[&Self]) -> String {
        let nodes: Vec<_> = findings.iter().filter_map(|finding| finding.node.clone()).collect();
        let jobs: Vec<_> = findings.iter().filter_map(|finding| finding.job.clone()).collect();
        let symptom = findings.first().map_or("", |first| &first.symptom);
        let alike = findings.iter().all(|finding| finding.symptom == symptom);
        let like = if alike { "" } else { ", and the like" };
        match findings.iter().all(|finding| finding.signature == findings[0].signature) {
            true => format!("{} {symptom}{like}", Self::subjects(&nodes, &jobs)).trim().into(),
            false => Self::various(&nodes, &jobs, findings[0].kind),
        }
    }

    pub fn various(nodes: &[String], jobs: &[String], kind: &str) -> String {
        format!("{} {}, for various reasons", Self::subjects(nodes, jobs), adjective(kind))
    }

    pub fn subjects(nodes: &[String], jobs: &[String]) -> String {
        match (hostlist::fold(nodes), jobs) {
            (_, [job]) => format!("Job {job}"),
            (_, [_, ..]) => words::count(jobs.len(), "job"),
            (names, []) if names.len() > 80 => words::count(nodes.len(), "node"),
            (names, []) => names,
        }
    }
}

/// Completes "node01 is …".
pub fn adjective(kind: &str) -> &'static str {
    match kind {
        kind::DRAINED => "drained",
        kind::OFFLINE => "offline",
        kind::NOT_RESPONDING => "down",
        kind::LOW_MEMORY => "drained for low memory",
        kind::PROLOG_ERROR => "drained after a failed prolog",
        kind::KILL_TASK_FAILED => "drained after a failed kill",
        kind::HIGH_LOAD | kind::LOAD_ALARM | kind::SUSPEND_ALARM => "overloaded",
        kind::STUCK_JOBS => "stuck",
        kind::ALERT => "named by an alert",
        kind::BLACK_HOLE => "failing jobs",
        kind::HELD_JOBS => "held",
        kind::ORPHAN_SLOT => "busy with a job that left the queue",
        kind::ACCESS_NODE => "used for computing",
        kind::QUEUE_ERROR => "in error",
        kind::HEALTH => "unhealthy",
        kind::STORAGE => "in trouble with storage",
        kind::SCHEDD_DOWN => "silent",
        kind::SWEEP_FAILED => "unreadable",
        _ => "in trouble",
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    VariantArray,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    sqlx::Type,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Severity {
    Low,
    #[default]
    Normal,
    High,
}
